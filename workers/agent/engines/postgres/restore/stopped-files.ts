import { basename, dirname, join } from "node:path";
import { type WalTimeline, walTimelines } from "../../../../../shared/engines/postgres/history-file.ts";
import { historyFileName, parseLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { readCommit } from "../../../../../shared/engines/postgres/wal-records.ts";
import { WalDamaged } from "../../../../../shared/engines/postgres/wal-scanner.ts";
import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { timelinePrefix } from "../../../../../shared/recovery/timeline-id.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { tablespaceSetting } from "../../../../../shared/repository/snapshot-layout.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import { NewTimeline } from "../../../archive/timeline-end.ts";
import { namesIn, readRecord } from "../../../files/durable-files.ts";
import type { StoppedFiles } from "../../engine.ts";
import { NameBook } from "../archive/name-book.ts";
import { WalWriter } from "../archive/wal-writer.ts";
import { type ControlFile, readControlFile } from "../control-file.ts";
import { dataFolderAt } from "../programs.ts";
import { storedVersion } from "./guard.ts";
import { StoredWal } from "./stored-wal.ts";
import { placesOf } from "./workspace.ts";
/** Beside a staged copy: its next transaction id when it was finished. */
export const FINISHED_RECORD = "finished.json";

async function openFiles(dataDir: string): Promise<{ control: ControlFile; wal: StoredWal; version: number }> {
  const folder = await dataFolderAt(dataDir, (await storedVersion(dataDir)) ?? "");
  const control = await readControlFile(folder);
  return { control, wal: await StoredWal.open(dataDir, control), version: folder.version };
}

/** A restore may be meant to replace files that nothing can read, so those only tell less. */
const unlessBroken = (): undefined => undefined;

async function readTimeline(dataDir: string, database: DatabaseIdentity): Promise<WalTimeline> {
  const { control, wal } = await openFiles(dataDir);
  const number = Math.max(wal.timeline, control.timeline);
  const history = (await readIfPresent(join(wal.folder, historyFileName(number)))) ?? "";
  return walTimelines(timelinePrefix(database), control.systemId, number, history).at(-1) as WalTimeline;
}

async function readEnd(dataDir: string): Promise<GtidSet | undefined> {
  const { control, wal } = await openFiles(dataDir);
  const start = parseLsn(control.checkpoint);
  const end = await wal.scan(start);
  return end > start ? GtidSet.upToLsn(end) : undefined;
}

export const stoppedFiles: StoppedFiles = {
  timeline: (dataDir, database) => readTimeline(dataDir, database).then(({ id }) => id, unlessBroken),
  end: (dataDir) => readEnd(dataDir).catch(unlessBroken),
  // Only a server could tell that a database is empty.
  holdsUserData: async (dataDir) =>
    (await namesIn(join(dataDir, "base"))).length + (await namesIn(join(dataDir, "pg_tblspc"))).length > 0,

  async hasCommits(dataDir) {
    const nextXid = await readRecord<string>(join(dirname(dataDir), FINISHED_RECORD));
    if (nextXid === undefined) return false;
    const { control, wal, version } = await openFiles(dataDir);
    let hasCommit = false;
    await wal.scan(parseLsn(control.redo), (record) => {
      hasCommit ||= readCommit(record, version) !== undefined;
    });
    return hasCommit || control.nextXid !== nextXid;
  },

  async describe(dataDir, _, { superuser = "postgres" }) {
    const spaces = Object.entries(await placesOf(dataDir)).flatMap(([link, location]) =>
      link === "pg_wal" ? [] : [{ oid: basename(link), location }],
    );
    return {
      engine: "postgres",
      version: (await storedVersion(dataDir)) ?? "",
      position: `${(await readEnd(dataDir).catch(unlessBroken)) ?? ""}`,
      settings: { superuser, ...tablespaceSetting(spaces) },
    };
  },

  async drain(store, database, dataDir, { stoppedAt }) {
    const unreadable = (why: string): Refusal => new Refusal("BinlogsUnreadable", why);
    const [{ control, wal, version }, { id, number }] = await Promise.all([
      openFiles(dataDir),
      readTimeline(dataDir, database),
    ]).catch((error) => {
      throw unreadable(`the data folder cannot be read: ${messageOf(error)}`);
    });
    const { systemId, segmentBytes } = control;
    const writer = await WalWriter.resume(
      store,
      { database, id, number, systemId, version, segmentBytes },
      new NameBook(),
    );
    if (writer.stored.isEmpty) throw unreadable(`timeline ${id} has never been archived`);
    if (writer.last && !wal.pathOf(writer.last.start)) writer.last = undefined;
    const end = (await readEnd(dataDir))?.size;
    if (!end || end < writer.stored.size) throw unreadable("its WAL is damaged, or ends before the archive does");
    try {
      for await (const chunk of wal.read(writer.begin({ checksCrc: true }))) await writer.accept(chunk);
    } catch (error) {
      if (error instanceof NewTimeline) throw unreadable(error.message);
      if (!(error instanceof WalDamaged)) throw error;
    }
    await writer.storeSegment();
    const isWhole = writer.stored.size >= end;
    await writer.storeHead(isWhole ? stoppedAt : 0);
    if (!isWhole) throw unreadable(`its WAL after ${writer.stored} is gone or damaged`);
    return { server: id, position: `${writer.stored}` };
  },
};
