import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { markLine, type WalTimeline, walTimelines } from "../../../../shared/engines/postgres/history-file.ts";
import { formatLsn, historyFileName } from "../../../../shared/engines/postgres/lsn.ts";
import type { TimelineOrigin } from "../../../../shared/recovery/origin.ts";
import { readControlFile } from "../../engines/postgres/control-file.ts";
import { type PrivateServerOptions, withPrivateServer } from "../../engines/postgres/private-server.ts";
import { type DataFolder, runTool } from "../site.ts";

/** The id of a timeline that is to begin, and what each of its database's ids begins with. */
export interface NextTimeline {
  id: string;
  prefix: string;
}

export type SnapshotFork = Pick<TimelineOrigin, "timeline" | "parent" | "forkedAt">;

/** To the end of the folder's own WAL, whatever an earlier recovery has left in its configuration. */
const TO_THE_END = {
  restore_command: "false",
  recovery_target: "",
  recovery_target_lsn: "",
  recovery_target_name: "",
  recovery_target_time: "",
  recovery_target_xid: "",
  recovery_target_timeline: "current",
  recovery_end_command: "",
  archive_cleanup_command: "",
  hot_standby: "off",
};

/**
 * Replays a snapshot's WAL. With `next` it ends on a new timeline, as a restore does: the old one has been left since,
 * and a history in which it served twice would send a restore to the wrong data.
 */
export async function replaySnapshot(
  folder: DataFolder,
  options: Pick<PrivateServerOptions, "login" | "signal">,
  next?: NextTimeline,
): Promise<SnapshotFork | undefined> {
  // Such a server has no archive, and PostgreSQL refuses to recover it onto a new timeline.
  const isMinimal = async (): Promise<boolean> =>
    (await runTool(folder, "postgres", ["-C", "wal_level", "-D", folder.path])).trim() === "minimal";
  if (!next || (await isMinimal())) return withPrivateServer(folder, options, async () => undefined);
  await withPrivateServer(
    folder,
    { ...options, settings: await askForRecovery(folder), recovers: true },
    async () => {},
  );
  const { systemId, timeline } = await readControlFile(folder);
  const file = join(folder.path, "pg_wal", historyFileName(timeline));
  const history = walTimelines(next.prefix, systemId, timeline, await readFile(file, "utf8"));
  const [parent, own] = history.slice(-2) as [WalTimeline, WalTimeline];
  await appendFile(file, markLine(next.id));
  return { timeline: next.id, parent: parent.id, forkedAt: formatLsn(own.begin) };
}

/** Returns the settings to start with. Before 12, those of a recovery have a file of their own. */
async function askForRecovery({ path, version }: DataFolder): Promise<Record<string, string>> {
  if (version >= 12) {
    await writeFile(join(path, "recovery.signal"), "");
    return TO_THE_END;
  }
  await writeFile(join(path, "recovery.conf"), "restore_command = 'false'\n");
  return { hot_standby: "off" };
}
