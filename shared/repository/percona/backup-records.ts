import { createHash } from "node:crypto";
import { Refusal } from "../../errors.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import type { BackupFacts } from "../stored-backup.ts";
import { chunkDamaged } from "./chunk-index.ts";

/** The texts that XtraBackup and Percona's operator leave in and beside a backup. */
export interface BackupRecords {
  /** xtrabackup_info */
  info: string;
  /** backup-my.cnf */
  options?: string;
  sstInfo?: string;
  galeraInfo?: string;
}

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/;
const BACKUP_NAME = /^(.+)-\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d-full$/;

/** Percona's folder names no namespace and no uid, so the database's identity is its name alone. */
export function factsFrom(records: BackupRecords, folder: string, url: string): BackupFacts {
  const { info, options = "", sstInfo = "", galeraInfo = "" } = records;
  const unusable = (problem: string): Refusal => chunkDamaged(`The xtrabackup_info of ${url}`, problem);
  const version = valueIn(info, "server_version");
  // The record names no zone. Percona's pods run in UTC.
  const endedAt = Date.parse(`${valueIn(info, "end_time").replace(" ", "T")}Z`);
  if (!version || Number.isNaN(endedAt)) throw unusable("it lacks server_version or end_time");
  if (["incremental", "partial"].some((name) => valueIn(info, name) === "Y"))
    throw new Refusal("NotAFullBackup", `${url} is an incremental or partial backup. Use a full one.`);
  if (valueIn(sstInfo, "transition-key")) {
    const mend = "Restore it with Percona's operator.";
    throw new Refusal(
      "EncryptedData",
      `${url} holds data that is encrypted at rest, and a restore has no keys. ${mend}`,
    );
  }
  let position: GtidSet;
  try {
    position = recordedPosition(info);
  } catch (error) {
    throw unusable(`its GTID position cannot be read (${(error as Error).message})`);
  }
  const names = [valueIn(sstInfo, "galera-gtid"), galeraInfo, valueIn(options, "server_uuid")];
  const settings = ["innodb_page_size", "innodb_data_file_path"].map((name) => [name, valueIn(options, name)]);
  return {
    database: { namespace: "", name: BACKUP_NAME.exec(folder)?.[1] ?? "", uid: "" },
    engine: version.includes("MariaDB") ? "mariadb" : "xtrabackup",
    version,
    container: "xbstream",
    timeline: names.map((text) => UUID.exec(text)?.[0]).find((uuid) => /[1-9a-f]/.test(uuid ?? "")) ?? uuidFor(info),
    position: position.toString(),
    consistentAt: new Date(endedAt + 1000).toISOString(),
    settings: Object.fromEntries(settings.filter(([, value]) => value)),
  };
}

/** A server that has never written a GTID leaves that part of `binlog_pos` out. */
export function recordedPosition(info: string): GtidSet {
  return GtidSet.parsePosition(/GTID of the last change '([^']*)'/.exec(info)?.[1] ?? "");
}

function valueIn(text: string, name: string): string {
  return new RegExp(`^${name} ?=(.*)$`, "m").exec(text)?.[1]?.trim() ?? "";
}

/** Makes up a timeline's UUID for a backup that names none. */
function uuidFor(text: string): string {
  const hex = createHash("sha256").update(text).digest("hex");
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}
