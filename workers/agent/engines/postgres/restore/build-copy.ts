import { appendFile, link, readFile, rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { unloggedWarning } from "../../../../../shared/database/history/contents-at.ts";
import { ARCHIVE_SLOT } from "../../../../../shared/engines/postgres/archive-slot.ts";
import { markLine, walTimelines } from "../../../../../shared/engines/postgres/history-file.ts";
import { formatLsn, historyFileName, parseLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { showRelation } from "../../../../../shared/engines/postgres/relation-name.ts";
import { readRareEvent } from "../../../../../shared/engines/postgres/wal-records.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { lastRange } from "../../../../../shared/recovery/route.ts";
import { isToTheEnd } from "../../../../../shared/recovery/target.ts";
import type { Inventory } from "../../../../../shared/repository/inventory.ts";
import { pointSchema } from "../../../../../shared/repository/manifest-schema.ts";
import { tablespacesIn, UNLOGGED_FOLDER } from "../../../../../shared/repository/snapshot-layout.ts";
import type { BackupFacts } from "../../../../../shared/repository/stored-backup.ts";
import { unlessMissing } from "../../../../../shared/storage/files.ts";
import { exists, namesIn, remove, writeRecord } from "../../../files/durable-files.ts";
import { freeBytes } from "../../../files/free-space.ts";
import { moveFilesOver } from "../../../files/move-over.ts";
import { type Room, withinRoom } from "../../../files/room.ts";
import { unpackInto } from "../../../files/tar.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { isOpen } from "../../../restore/checked.ts";
import { download } from "../../../restore/download.ts";
import { serverAtEnd } from "../../../restore/live-end.ts";
import type { Checked, Purpose, Replay, RestoreInput } from "../../../restore/request.ts";
import type { StagedCopy } from "../../../restore/workspace.ts";
import { type DataFolder, ownFailure } from "../../../upgrade/site.ts";
import type { EngineContext } from "../../engine.ts";
import { readControlFile } from "../control-file.ts";
import { dataFolderAt } from "../programs.ts";
import type { Endpoint } from "../session.ts";
import { unloggedFiles } from "../unlogged-files.ts";
import { asSuperuser } from "./copy-server.ts";
import { type Recovery, recover, type Standing } from "./recover.ts";
import { FINISHED_RECORD } from "./stopped-files.ts";
import { replayStart, StoredWal } from "./stored-wal.ts";
import { keepApart, takeOver } from "./take-over.ts";
import { applyPatch, defused, type Patch } from "./wal-spool.ts";
import type { PostgresWorkspace } from "./workspace.ts";

/** A replay must not fill a volume that the live server writes to. */
const RESERVE_BYTES = 64 * 1024 * 1024;
const NOT_KEPT = ["postmaster.pid", "postmaster.opts", "standby.signal", "recovery.signal", "tablespace_map"];

export function buildCopy(
  workspace: PostgresWorkspace,
  purpose: Purpose,
  checked: Checked,
  task: EngineContext,
): Promise<StagedCopy> {
  return withinRoom(roomOf(workspace), task, async (context) => {
    const { backup, replay } = checked;
    const { facts } = backup;
    const folder = await dataFolderAt(workspace.staged, facts.version);
    const fromLive = await workspace.spreadOut(workspace.staged, tablespacesIn(facts), (redirect) =>
      download(
        workspace,
        backup,
        purpose,
        { redirect, extract: (bytes) => unpackInto(workspace.staged, bytes, redirect) },
        context,
      ),
    );
    for (const name of NOT_KEPT) await remove(join(folder.path, name));
    const dropped = new Set<string>();
    const from = await readOwnWal(folder, facts, dropped);
    const open = replay && isOpen(replay, purpose);
    const copy: StagedCopy = {
      timeline: replay ? lastRange(replay.route).timeline.id : facts.timeline,
      position: formatLsn(from.lsn),
      omitted: "",
      skipped: "",
      settings: withStanding({ ...facts.settings, version: facts.version }, from),
      server: serverAtEnd(facts, replay),
      base: pointSchema.parse(facts),
      fromLive,
      open,
      remarks: facts.safety ? [] : unloggedWarning(backup.inventory),
    };
    const waits = purpose.mayFollow && open && isToTheEnd(replay.target);
    const putBack = facts.safety ? await keepUnlogged(workspace, folder) : undefined;
    const built = await (waits
      ? advance(workspace, copy, { replay, dropped }, context)
      : promote(workspace, copy, purpose, { replay, dropped }, context));
    await putBack?.();
    const remarks = await settleSnapshotUnlogged(workspace, !built.unfinished && built.position === copy.position);
    await checkTables(folder, backup.inventory, dropped);
    return { ...built, remarks: [...(built.remarks ?? []), ...remarks] };
  });
}

export function rollOn(
  workspace: PostgresWorkspace,
  copy: StagedCopy,
  _: RestoreInput,
  replay: Replay,
  task: EngineContext,
): Promise<StagedCopy> {
  return withinRoom(roomOf(workspace), task, (context) => advance(workspace, copy, { replay }, context));
}

export function finishCopy(
  workspace: PostgresWorkspace,
  copy: StagedCopy,
  purpose: Purpose,
  context: EngineContext,
): Promise<StagedCopy> {
  return promote(workspace, copy, purpose, {}, context);
}

type More = Pick<Recovery, "replay" | "dropped">;

async function advance(
  workspace: PostgresWorkspace,
  copy: StagedCopy,
  more: More,
  context: AgentContext,
): Promise<StagedCopy> {
  const folder = await dataFolderAt(workspace.staged, copy.settings.version ?? "");
  const standing = await recover(workspace, { ...more, folder, from: standingOf(copy) }, context);
  await workspace.flushStaged();
  return {
    ...copy,
    position: formatLsn(standing.lsn),
    settings: withStanding(copy.settings, standing),
    unfinished: true,
  };
}

/** Ends the recovery, which begins a timeline. */
async function promote(
  workspace: PostgresWorkspace,
  copy: StagedCopy,
  purpose: Purpose,
  more: More,
  context: AgentContext,
): Promise<StagedCopy> {
  const folder = await dataFolderAt(workspace.staged, copy.settings.version ?? "");
  const remarks = [...(copy.remarks ?? [])];
  const promoted = async (endpoint: Endpoint): Promise<void> => {
    const server = await asSuperuser(endpoint, [copy.settings.superuser, purpose.replicated?.user]);
    remarks.push(...(await takeOver(server, purpose, await workspace.readHome(), context.readSecret)));
  };
  context.report({ message: "Starting a private server on the staged copy." });
  const standing = await recover(workspace, { ...more, folder, from: standingOf(copy), promoted }, context);
  const { timeline, nextXid } = await readControlFile(folder);
  const historyFile = join(folder.path, "pg_wal", historyFileName(timeline));
  const begin = walTimelines("", "", timeline, await readFile(historyFile, "utf8")).at(-1)?.begin ?? 0;
  // PostgreSQL takes WAL that it cannot read for the end, and says nothing.
  if (begin !== standing.lsn) {
    const why = `PostgreSQL ended its replay at ${formatLsn(begin)}, short of ${formatLsn(standing.lsn)}: the WAL there is damaged, or is not this backup's.`;
    throw new Refusal("ReplayFailed", `${why} Restore to an earlier point, or from another backup.`);
  }
  if (purpose.replicated) await appendFile(historyFile, markLine(purpose.replicated.timeline));
  await dropOldWal(folder, timeline);
  if (purpose.clone || !purpose.replicated) await keepApart(folder.path);
  await workspace.placeTablespaces(standing.tablespaces);
  await writeRecord(join(workspace.root, FINISHED_RECORD), nextXid);
  await workspace.flushStaged();
  return { ...copy, position: formatLsn(standing.lsn), remarks, unfinished: undefined };
}

/** Reads the WAL that came with the files. A stopped server's ends where it ends, and a backup's must reach its position. */
async function readOwnWal(folder: DataFolder, facts: BackupFacts, dropped: Set<string>): Promise<Standing> {
  const broken = (why: string): Refusal =>
    new Refusal(
      "CopyWillNotStart",
      `The backup's files are not whole: ${why}. Use another backup, and take a new one.`,
    );
  const control = await readControlFile(folder).catch((error) => Promise.reject(broken(ownFailure(error).message)));
  const wal = await StoredWal.open(folder.path, control);
  const start = await replayStart(folder.path, control);
  const tablespaces = tablespacesIn(facts);
  const patches: Patch[] = [];
  const lsn = await wal.scan(start, (record) => {
    const event = readRareEvent(record, folder.version);
    if (event?.kind === "commit") for (const file of event.dropped) dropped.add(file);
    if (event?.kind !== "createTablespace" || !event.location) return;
    tablespaces[event.oid] = event.location;
    patches.push(...defused(record, event.locationAt, control.segmentBytes));
  });
  for (const patch of patches) await applyPatch(wal.pathOf(patch[0]) as string, patch, control.segmentBytes);
  if (lsn === start || lsn < GtidSet.parse(facts.position).size) throw broken(`their WAL ends at ${formatLsn(lsn)}`);
  return { lsn, timeline: Math.max(wal.timeline, control.timeline), tablespaces };
}

/** Any recovery empties unlogged tables, and those of a server that was shut down cleanly are whole. */
async function keepUnlogged(workspace: PostgresWorkspace, folder: DataFolder): Promise<() => Promise<void>> {
  const kept: [original: string, link: string][] = [];
  if (!(await readControlFile(folder)).cleanlyShutDown) return async () => {};
  const spaces = (await namesIn(join(folder.path, "pg_tblspc"))).map((oid) => join(folder.path, "pg_tblspc", oid));
  for (const root of [join(folder.path, "base"), ...spaces]) {
    for (const file of await unloggedFiles(root)) {
      // No name of this form is a relation's, so the server leaves it alone.
      const pair: [string, string] = [join(root, file), join(root, dirname(file), `kept-${basename(file)}`)];
      await link(...pair);
      kept.push(pair);
    }
  }
  return async () => {
    for (const [original, copy] of kept) {
      await rename(copy, original);
      await remove(copy);
    }
    await workspace.flushStaged();
  };
}

/** An upgrade's snapshot brings the files of its unlogged tables, which fit only its own end. Returns what to remark. */
async function settleSnapshotUnlogged(workspace: PostgresWorkspace, isAtItsEnd: boolean): Promise<string[]> {
  const kept = join(workspace.staged, UNLOGGED_FOLDER);
  if (!(await exists(kept))) return [];
  if (isAtItsEnd) await moveFilesOver(kept, workspace.staged);
  await remove(kept);
  await workspace.flushStaged();
  return isAtItsEnd ? [] : ["Unlogged tables are empty."];
}

/** Throws unless the copy has each table that its backup should, but for those that the replay has dropped. */
async function checkTables(
  { path: dataDir }: DataFolder,
  inventory: Inventory | undefined,
  dropped: Set<string>,
): Promise<void> {
  const missing: string[] = [];
  for (const { path, ...name } of inventory?.tables ?? []) {
    const [database = "", file] = path?.split("/").slice(-2) ?? [];
    if (path && !dropped.has(database) && !dropped.has(`${database}/${file}`) && !(await exists(join(dataDir, path))))
      missing.push(showRelation(name));
  }
  if (missing.length > 0)
    throw new Refusal(
      "TableMissing",
      `The restored copy lacks tables that the database had: ${firstFew(missing)}. Use another backup, and take a new one.`,
    );
}

/** Another tool's archive has its own copies of the old timeline's files, and would refuse ones that differ. */
async function dropOldWal({ path }: DataFolder, timeline: number): Promise<void> {
  const isOld = (name: string): boolean =>
    /^[0-9A-F]{24}/.test(name) && Number.parseInt(name.slice(0, 8), 16) < timeline;
  const needsOld = (await namesIn(join(path, "pg_replslot"))).some((name) => name !== ARCHIVE_SLOT);
  for (const folder of [join(path, "pg_wal"), join(path, "pg_wal", "archive_status")])
    for (const name of await namesIn(folder))
      if (name.includes(".partial") || (isOld(name) && !needsOld)) await remove(join(folder, name));
}

function standingOf({ position, settings }: StagedCopy): Standing {
  return {
    lsn: parseLsn(position),
    timeline: Number(settings.timeline_number),
    tablespaces: tablespacesIn({ settings }),
  };
}

function withStanding(settings: Record<string, string>, { timeline, tablespaces }: Standing): Record<string, string> {
  return { ...settings, timeline_number: `${timeline}`, tablespaces: JSON.stringify(tablespaces) };
}

function roomOf(workspace: PostgresWorkspace): Room {
  return {
    async spareBytes() {
      const folders = [workspace.root, ...(await workspace.stagedFolders())];
      const free = await Promise.all(folders.map((folder) => unlessMissing(freeBytes(folder))));
      return Math.min(...free.filter((bytes) => bytes !== undefined)) - RESERVE_BYTES;
    },
    refusal: (problem) =>
      new Refusal("NoSpace", `A volume of the database ${problem}. Enlarge it or free some space, then try again.`),
  };
}
