import { regularStorage } from "../../../shared/api/new-operations.ts";
import type { Database } from "../../../shared/database/database.ts";
import { listRecords } from "../../../shared/database/history/load-history.ts";
import { getDatabase, namedDatabase, refOf } from "../../../shared/database/kinds.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";
import { bucketUrlOf } from "../../../shared/database/mirrors.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { configuredReplaySettings } from "../../../shared/engines/mysql/replay-settings.ts";
import { Refusal } from "../../../shared/errors.ts";
import { isToTheEnd } from "../../../shared/recovery/target.ts";
import { newTimeline, timelinePrefix } from "../../../shared/recovery/timeline-id.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import type { Access, LiveArchive, RestoreInput } from "../../agent/protocol/tasks.ts";
import type { Host } from "../../hosts/host.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, archiveAtAnySite, archiveSource, podOptions } from "../../hosts/task-input.ts";
import type { Task } from "../../platform/platform.ts";
import { notedDatabase, type RestoreRun } from "./notes.ts";

export async function targetDatabase(run: RestoreRun): Promise<Database> {
  const { into } = run.noted("request");
  const database = await getDatabase(run.services.kube, notedDatabase(run.noted("request")));
  if (database?.metadata.uid === (run.notes.successor ?? into.uid)) return database;
  throw new Refusal(
    "ClusterDeleted",
    `Cluster ${into.name} was deleted during the restore. Create it, and the restore, again.`,
  );
}

/** Makes a step's one change to the database, and never again, so that users' later edits survive. */
export async function changeOnce(run: RestoreRun, change: (host: Host) => Promise<Database>): Promise<Database> {
  const database = await targetDatabase(run);
  const { step } = run.progress;
  const patched = run.notes.patched ?? [];
  if (patched.includes(step)) return database;
  // A write with this run's resourceVersion fences off a worker that was frozen and replaced.
  await run.patchMetadata({});
  const changed = await change(hostOf(run.services, database));
  await run.note({ patched: [...patched, step] });
  return changed;
}

/** Where a task of this restore runs. */
export function besideMember(
  run: RestoreRun,
  database: Database,
  member = 0,
): Pick<Task, "database" | "member" | "instance" | "pod"> {
  const { spec } = run.object;
  const { storageName = "", containerOptions } = run.noted("request");
  const pod = podOptions(database, database.storages[storageName], containerOptions);
  return {
    database,
    member,
    instance: run.notes.names?.[member],
    pod: { ...pod, resources: spec?.resources ?? pod.resources },
  };
}

/** Plans a stage or swap task: on the first member, with the backup's claim if the backup is on one. */
export async function planDataTask(
  run: RestoreRun,
): Promise<Pick<Task, "database" | "member" | "instance" | "pod" | "claimName"> & { input: RestoreInput }> {
  const { kube } = run.services;
  const { uid, namespace } = run.object.metadata;
  const { into, backup, clone } = run.noted("request");
  const database = await targetDatabase(run);
  const { pitr, live, serving, source, target } = await replayInput(run, database);
  const safety = await safetyStorage(run, database);
  const input = {
    owner: uid,
    into,
    backup,
    pitr,
    passwords: database.passwords,
    clone,
    replicated: database.replicated && {
      user: database.replicated.user,
      version: database.replicated.version,
      timeline: newTimeline(timelinePrefix(into), uid),
    },
    canStore: safety !== undefined,
    safetyUrl: safety && bucketUrlOf(database, safety),
    archiveOff: !database.archive.enabled,
    ownArchive: await ownArchive(run, database),
    live,
    serving,
    source,
    target,
    oldTimeline: run.notes.oldTimeline,
    drained: Object.values(run.notes.drained ?? {}),
  };
  await checkSecrets(kube, namespace, input);
  return {
    ...besideMember(run, database),
    claimName: "storage" in backup ? claimOf(backup.storage) : undefined,
    input,
  };
}

/** The request with the databases' history as it is now, since a restore may have waited for another. */
export async function replayInput(
  run: RestoreRun,
  database: Database,
): Promise<Pick<RestoreInput, "pitr" | "live" | "serving" | "source" | "target">> {
  const { kube } = run.services;
  const { into, pitr, plannedOn, sourceCluster: name, sourceKind } = run.noted("request");
  const origin =
    name && pitr ? await getDatabase(kube, namedDatabase({ namespace: into.namespace, name }, sourceKind)) : undefined;
  const live: LiveArchive[] = [];
  const serving: Access[] = [];
  let target: Access | undefined;
  let source: Access | undefined;
  for (const one of origin ? [database, origin] : [database]) {
    const view = await hostOf(run.services, one).members();
    const access = accessTo(
      view,
      view.members.filter(({ ready }) => ready),
    );
    if (access.members.length === 0) continue;
    if (one === database) target = access;
    const mustCatchUp = pitr !== undefined && isToTheEnd(pitr.target);
    if (mustCatchUp && one !== database && view.members.some(({ ready }) => ready)) source = access;
    else if (mustCatchUp) serving.push(access);
    const storage = await ownArchive(run, one).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
    });
    if (storage) live.push({ ...archiveSource(one, access), storage, off: !one.archive.enabled });
  }
  if (!pitr) return { live, target };
  const { sources } = await listRecords(kube, database);
  const lineage = lineageOf(database, origin ? [origin, ...sources] : sources);
  return {
    pitr: { ...pitr, plannedOn, lineage, settings: configuredReplaySettings(database, origin) },
    live,
    serving,
    source,
    target,
  };
}

/**
 * The archive for the database's last transactions. Refuses one that is on but unusable. One that is off is used
 * only for `latest` and `skip`, since Percona's manual has users turn it off before a restore.
 */
export async function ownArchive(run: RestoreRun, database: Database): Promise<Storage | undefined> {
  const { pitr, tables } = run.noted("request");
  const isNeeded = pitr && !tables && isToTheEnd(pitr.target) && database.archive.storageName;
  if (!database.archive.enabled && !isNeeded) return undefined;
  try {
    const { kube } = run.services;
    const storage = await archiveAtAnySite(kube, database);
    await checkSecrets(kube, database.metadata.namespace, storage);
    return storage;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (!database.archive.enabled) return undefined;
    const why = `Cluster ${database.metadata.name} cannot archive its last transactions: ${error.message}`;
    throw new Refusal(
      error.reason,
      `${why} To leave them to the safety backup alone, turn ${database.terms.archive}.enabled off.`,
    );
  }
}

/** The storage for safety backups: a bucket if the database has one, preferably the one that its backups go to. */
export async function safetyStorage(run: RestoreRun, database: Database): Promise<string | undefined> {
  const storages = database.storages;
  const { sourceCluster, storageName } = run.noted("request");
  const policy = await findPolicy(run.services.kube, refOf(database));
  // Another database's storage may be listed in this one's spec only to be read from.
  const lastUsed = sourceCluster ? undefined : storageName;
  const names = [regularStorage(database, policy), lastUsed, ...Object.keys(storages)].filter(
    (name) => name !== undefined && Object.hasOwn(storages, name),
  );
  return names.find((name) => name && storages[name]?.type !== "filesystem") ?? names[0];
}
