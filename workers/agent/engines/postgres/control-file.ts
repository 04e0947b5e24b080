import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type DataFolder, runTool } from "../../upgrade/site.ts";

export interface ControlFile {
  systemId: string;
  cleanlyShutDown: boolean;
  timeline: number;
  /** The LSN of the latest checkpoint's record, and the one that replay would start from. */
  checkpoint: string;
  redo: string;
  checkpointTime: Date;
  nextXid: string;
  segmentBytes: number;
  checksums: boolean;
  /** The name of this version's folder in a tablespace. */
  versionFolder: string;
  /** The settings that its WAL and files depend on, as its server last ran with them. */
  settings: Record<string, string>;
}

export async function readControlFile(folder: DataFolder): Promise<ControlFile> {
  const text = await runTool(folder, "pg_controldata", [folder.path], { env: { TZ: "UTC" } });
  const field = (name: string): string => {
    const line = text.split("\n").find((candidate) => candidate.startsWith(`${name}:`));
    if (!line) throw new Error(`pg_controldata did not print "${name}" for ${folder.path}`);
    return line.slice(name.length + 1).trim();
  };
  return {
    systemId: field("Database system identifier"),
    cleanlyShutDown: field("Database cluster state") === "shut down",
    timeline: Number(field("Latest checkpoint's TimeLineID")),
    checkpoint: field("Latest checkpoint location"),
    redo: field("Latest checkpoint's REDO location"),
    checkpointTime: new Date(`${field("Time of latest checkpoint")} UTC`),
    nextXid: field("Latest checkpoint's NextXID"),
    segmentBytes: Number(field("Bytes per WAL segment")),
    checksums: field("Data page checksum version") !== "0",
    versionFolder: `PG_${folder.version}_${field("Catalog version number")}`,
    settings: {
      wal_level: field("wal_level setting"),
      wal_log_hints: field("wal_log_hints setting"),
      track_commit_timestamp: field("track_commit_timestamp setting"),
      max_locks_per_transaction: field("max_locks_per_xact setting"),
      max_prepared_transactions: field("max_prepared_xacts setting"),
    },
  };
}

/** The system identifier is the control file's first field in every version, so no program is needed to read it. */
export async function readSystemId(dataDir: string): Promise<string> {
  return (await readFile(join(dataDir, "global/pg_control"))).readBigUInt64LE(0).toString();
}
