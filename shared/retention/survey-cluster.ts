import type { Catalog } from "../archive/catalog.ts";
import { openBackup } from "../archive/stored-backup.ts";
import { isStoredAt, listAllBackups, listBackups, pointOf } from "../database/backups.ts";
import { locateBackup } from "../database/locate.ts";
import { archiveStorage, identityOf, isArchiving, remoteStorage } from "../database/lookup.ts";
import { messageOf } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { secretReader } from "../kube/secrets.ts";
import { type Drill, drillKind } from "../resources/drill.ts";
import type { PxcBackup } from "../resources/pxc-backup.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import type { ObjectStore, Storage } from "../storage/object-store.ts";
import { withStore } from "../storage/open-store.ts";
import { type Decision, decideRetention } from "./decide.ts";
import type { BackupFacts, Holdings, Stranger } from "./holdings.ts";
import { backupFacts, drillFacts, isOnClaim } from "./object-facts.ts";
import { type PointCache, pointCache, readStrangers, readTimelines } from "./read-storage.ts";
import { listReaders } from "./readers.ts";
import type { Rules } from "./rules.ts";
import { dropped } from "./verdict.ts";

export interface Survey {
  decision: Decision;
  /** What could not be read, and so holds pruning back. */
  problems: string[];
  /** The backups and drills that were judged, as they were then. */
  objects: (PxcBackup | Drill)[];
}

export interface SurveyOptions {
  rules: Rules;
  now: number;
  /** Kinds that are left to another controller. */
  disabledKinds?: readonly string[];
  points?: PointCache;
  /** Names other databases' backups that lead into its archive, even while they hold nothing back. */
  complete?: boolean;
}

/** Reads all that a MySQL cluster has stored, and decides over it. It changes nothing. */
export async function surveyCluster(kube: KubeClient, cluster: PxcCluster, options: SurveyOptions): Promise<Survey> {
  const { rules, now, disabledKinds = [], points = pointCache() } = options;
  const database = identityOf(cluster);
  const { namespace, name } = database;
  const backups = await listBackups(kube, database);
  const readers = await listReaders(kube, namespace);
  const drills = readers.drills.filter(({ spec }) =>
    spec?.pxcCluster ? spec.pxcCluster === name : backups.some(({ metadata }) => metadata.name === spec?.backupName),
  );
  const holdings: Holdings = {
    database,
    backups: backups.map((backup) => ({
      ...backupFacts(backup, cluster, readers),
      unserved: disabledKinds.includes(backup.kind),
    })),
    strangers: [],
    drills: disabledKinds.includes(drillKind.kind) ? [] : drills.map(drillFacts),
    snapshots: [],
    ...(await readArchive(kube, cluster, backups)),
  };

  let decision = decideRetention(holdings, rules, now);
  const problems: string[] = [];
  // An object says Succeeded whatever has become of its data, so look before older copies go on its word.
  const checked = new Set<BackupFacts>();
  for (let relied = reliedOn(decision, checked); relied; relied = reliedOn(decision, checked)) {
    checked.add(relied);
    const absence = await findAbsence(kube, cluster, backups[holdings.backups.indexOf(relied)] as PxcBackup);
    if (!absence) continue;
    problems.push(`Retention does not count on ${relied.kind} ${relied.name}: ${absence}`);
    relied.state = "bad";
    decision = decideRetention(holdings, rules, now);
  }
  // Others' backups can only hold binlogs back, so the namespace and the buckets are searched only when some would go.
  const others: PxcBackup[] = [];
  if (options.complete || dropped(decision.binlogs).length > 0) {
    for (const backup of await listAllBackups(kube, namespace)) {
      const point = backup.spec?.pxcCluster === name ? undefined : pointOf(backup);
      if (!point) continue;
      others.push(backup);
      holdings.strangers.push({ name: backup.status?.destination ?? backup.metadata.name, point });
    }
    decision = decideRetention(holdings, rules, now);
  }
  if (dropped(decision.binlogs).length > 0) {
    const counted = [...backups.filter(({ status }) => status?.state !== "Failed"), ...others];
    const isKnown = (url: string): boolean => counted.some((backup) => isStoredAt(backup, url));
    const found = await searchStorages(kube, cluster, (store) => readStrangers(store, database, isKnown, points));
    holdings.strangers.push(...found.strangers);
    holdings.strangersProblem = found.problem;
    decision = decideRetention(holdings, rules, now);
  }
  for (const problem of [holdings.archiveProblem, holdings.strangersProblem]) if (problem) problems.push(problem);
  return { decision, problems, objects: [...backups, ...drills] };
}

export function useStorage<T>(
  kube: KubeClient,
  namespace: string,
  storage: Storage,
  use: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  return withStore(storage, secretReader(kube, namespace), { impatient: true }, use);
}

/** A backup that a promise rests on and that has not been checked, if another's data is about to go. */
function reliedOn({ backups }: Decision, checked: Set<BackupFacts>): BackupFacts | undefined {
  if (dropped(backups).every(({ subject }) => subject.state === "failed")) return undefined;
  const relied = backups.filter(({ verdict }) => ["LastGood", "PresentHistory", "WindowBase"].includes(verdict.reason));
  return relied.map(({ subject }) => subject).find((subject) => subject.point && !checked.has(subject));
}

async function findAbsence(kube: KubeClient, cluster: PxcCluster, backup: PxcBackup): Promise<string | undefined> {
  if (isOnClaim(backup)) return undefined;
  try {
    const { storage, folder } = locateBackup(backup.status ?? {}, cluster, "status");
    await useStorage(kube, cluster.metadata.namespace, storage, (store) => openBackup(store, folder));
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

async function readArchive(
  kube: KubeClient,
  cluster: PxcCluster,
  backups: PxcBackup[],
): Promise<{ catalog: Catalog; archiveProblem?: string }> {
  if (!cluster.spec?.backup?.pitr?.storageName) return { catalog: new Map() };
  const backedUp = backups.flatMap((backup) => pointOf(backup)?.timeline ?? []);
  try {
    const read = (store: ObjectStore): Promise<Catalog> => readTimelines(store, identityOf(cluster), backedUp);
    return { catalog: await useStorage(kube, cluster.metadata.namespace, archiveStorage(cluster), read) };
  } catch (error) {
    const unused = isArchiving(cluster) ? "" : " If it is no longer used, remove spec.backup.pitr.storageName.";
    const archiveProblem = `No good backup is pruned while the binlog archive cannot be read: ${messageOf(error)}${unused}`;
    return { catalog: new Map(), archiveProblem };
  }
}

async function searchStorages(
  kube: KubeClient,
  cluster: PxcCluster,
  search: (store: ObjectStore) => Promise<Stranger[]>,
): Promise<{ strangers: Stranger[]; problem?: string }> {
  const strangers = new Map<string, Stranger>();
  for (const [name, block] of Object.entries(cluster.spec?.backup?.storages ?? {})) {
    if (block.type === "filesystem") continue;
    try {
      const storage = remoteStorage(cluster, name, "spec.backup.storages");
      for (const found of await useStorage(kube, cluster.metadata.namespace, storage, search))
        strangers.set(found.name, found);
    } catch (error) {
      const why = `No binlog is pruned while storage ${name} cannot be searched for backups that need it`;
      return {
        strangers: [],
        problem: `${why}: ${messageOf(error)} Mend that storage, or remove it from the cluster.`,
      };
    }
  }
  return { strangers: [...strangers.values()] };
}
