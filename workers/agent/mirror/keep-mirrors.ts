import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Mirror, rulesOf } from "../../../shared/database/mirrors.ts";
import { kubeTime } from "../../../shared/format.ts";
import { msOf } from "../../../shared/recovery/timeline.ts";
import type { ObjectStore, Spare } from "../../../shared/storage/object-store.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { paceAt } from "../../../shared/storage/pace.ts";
import type { Merging } from "../archive/merge-segments.ts";
import type { Action, AgentContext, LockReport, MirrorReport } from "../protocol/protocol.ts";
import type { Link, MirrorInput } from "./input.ts";
import { Locker, type LockOutcome } from "./locker.ts";
import { ArchiveMirror } from "./mirror-archive.ts";
import { BackupMirror } from "./mirror-backups.ts";
import { NOTHING } from "./mirror-retention.ts";
import { OwnTimelines } from "./own-timelines.ts";
import { Standing } from "./standing.ts";

const REPORT_MS = 500;

/** Repeats a round until the task is stopped. */
type Repeat = (round: () => Promise<unknown[]>, isReady?: () => boolean) => Standing;

/** The task that keeps a database's mirrors and locks up until it is stopped, for one kind of log. It needs no server. */
export function mirroring(merging: Merging): Action<MirrorInput, void> {
  return (input, context) => keepMirrors(input, context, merging);
}

async function keepMirrors(input: MirrorInput, context: AgentContext, merging: Merging): Promise<void> {
  const { signal } = context;
  setMaxListeners(0, signal);
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal }).catch(() => {});
  const loops: Promise<void>[] = [];
  const repeat: Repeat = (round, isReady = () => true) => {
    const standing = new Standing();
    const loop = async (): Promise<void> => {
      while (!signal.aborted && !isReady()) await pause(REPORT_MS);
      for (; !signal.aborted; await pause(input.roundSeconds * 1000)) await standing.run(round);
    };
    loops.push(loop());
    return standing;
  };
  const opened: ObjectStore[] = [];
  const open = async ({ storage }: Spare): Promise<ObjectStore> => {
    // What has been deleted is neither copied nor counted on. A Locker reads the versions by itself.
    const store = await openStore({ ...storage, lock: undefined }, context.readSecret, { brisk: true });
    opened.push(store);
    return store;
  };

  try {
    const sources = await Promise.all(input.sources.map(open));
    const archive = sources[input.sources.findIndex(({ name }) => name === input.archive)];
    const pace = input.bytesPerSecond ? paceAt(input.bytesPerSecond) : undefined;
    const stores = await Promise.all(input.mirrors.map(open));
    const mirrors = input.mirrors.map((mirror, at) =>
      follow(
        mirror,
        { ...input, sources, archive, mirror: stores[at] as ObjectStore, mirrors: stores, merging, pace, signal },
        repeat,
      ),
    );
    const lockerOf = ({ storage: { lock } }: Spare, store: ObjectStore | undefined): Locker[] =>
      lock && store ? [new Locker(store, input.lineage.database, lock)] : [];
    const own = input.sources.flatMap((source, at) => lockerOf(source, sources[at]));
    const locks = own.map((locker) => keepLocked(locker, own, repeat, signal));
    const mirrorLocks = input.mirrors.map((mirror, at) =>
      lockerOf(mirror, stores[at]).map((locker) => keepLocked(locker, [], repeat, signal)),
    );
    for (; !signal.aborted; await pause(REPORT_MS)) {
      const now = Date.now();
      const sites = {
        mirrors: mirrors.map((report, at) => ({ ...report(now), lock: mirrorLocks[at]?.[0]?.(now) })),
        locks: locks.map((report, at) => ({ ...report(now), storage: input.sources[at]?.name ?? "" })),
      };
      context.report({ message: "Keeping the database's mirrors and locks.", sites });
    }
    await Promise.all(loops);
  } finally {
    for (const store of opened) store.close();
  }
}

/** Backups and the archive have a loop each, so that a large backup does not delay the log. Returns how it stands. */
function follow({ name, retention }: Mirror, link: Link, repeat: Repeat): (now: number) => MirrorReport {
  const { database, server } = link.lineage;
  const timelines = new OwnTimelines(database, server ? [server.timeline] : []);
  const backups = new BackupMirror(link, timelines, rulesOf(retention));
  const archive = new ArchiveMirror(link, timelines);
  const ofBackups = repeat(() => backups.round());
  const ofArchive = repeat(
    () => archive.round(backups.unwanted ?? NOTHING, msOf(backups.lastBackup?.manifest.consistentAt)),
    () => backups.unwanted !== undefined,
  );
  const timeOf = (ms: number | undefined): string | undefined => (ms ? kubeTime(new Date(ms)) : undefined);
  return (now) => {
    const { folder, manifest } = backups.lastBackup ?? {};
    return {
      name,
      lastBackup: folder && manifest ? { folder, at: kubeTime(new Date(manifest.consistentAt)) } : undefined,
      lastCommitAt: timeOf(archive.lastCommit),
      backupsBehindSince: timeOf(ofBackups.behindSince(now)),
      archiveBehindSince: timeOf(ofArchive.behindSince(now)),
      trouble: ofArchive.trouble(now) ?? ofBackups.trouble(now),
    };
  };
}

function keepLocked(
  locker: Locker,
  others: Locker[],
  repeat: Repeat,
  signal: AbortSignal,
): (now: number) => LockReport {
  let outcome: LockOutcome | undefined;
  const standing = repeat(async () => {
    outcome = await locker.round(Date.now(), signal, others);
    return [];
  });
  return (now) => ({ isKnown: outcome !== undefined, ...outcome, trouble: standing.trouble(now) });
}
