import { messageOf } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import { secretReader } from "../../kube/secrets.ts";
import type { History } from "../../recovery/history.ts";
import { type Decision, decideRetention } from "../../recovery/retention/decide.ts";
import type { BackupFacts, ForeignBackup, RetentionInventory } from "../../recovery/retention/inventory.ts";
import type { Rules } from "../../recovery/retention/rules.ts";
import { dropped } from "../../recovery/retention/verdict.ts";
import type { ArchivePlaces } from "../../repository/archives.ts";
import { DeletionProof } from "../../repository/deletion/proof.ts";
import { claimKind } from "../../resources/core.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { type Drill, drillKind } from "../../resources/operations/drill.ts";
import { databaseNamedBy, isOf } from "../../resources/operations/operation-kinds.ts";
import type { ObjectStore, Storage } from "../../storage/object-store.ts";
import { withStore } from "../../storage/open-store.ts";
import type { Database } from "../database.ts";
import {
  historyOfObjects,
  listRecords,
  objectOf,
  ownBackups,
  placesOf,
  type Records,
  withHistory,
} from "../history/load-history.ts";
import { withStoredBackup } from "../history/open-backup.ts";
import { listBackedUp, refOf } from "../kinds.ts";
import { originsOf } from "../lineage.ts";
import { identityOf, remoteStorage } from "../lookup.ts";
import { isGood, isStoredAt, listAllBackups, listBackups, pointOf } from "../operations/backups.ts";
import { isSafetyBackup, isStored } from "../operations/safety-backups.ts";
import { backupFacts, drillFacts, isOnClaim } from "./object-facts.ts";
import { readBackupLocks, readSegmentLocks } from "./read-locks.ts";
import { type PointCache, pointCache, readForeignBackups } from "./read-storage.ts";
import { listReaders } from "./readers.ts";

export interface Survey {
  decision: Decision;
  /** What could not be read, and so holds pruning back. */
  problems: string[];
  /** The backups and drills that were judged, as they were then. */
  objects: (Backup | Drill)[];
  /** The archives' storages, which the `archive` index of a segment or a timeline's copy refers to. */
  archives: Storage[];
  /** Proof that a kept backup is whole. Without it, nothing that holds data may be deleted. */
  proof?: DeletionProof;
}

export interface SurveyOptions {
  rules: Rules;
  now: number;
  /** Kinds that are left to another controller. */
  disabledKinds?: readonly string[];
  points?: PointCache;
  /** Also list other databases' backups that lead into this archive, even while they hold no binlogs back. */
  complete?: boolean;
}

/** Reads all that a MySQL database has stored, and decides over it. It changes nothing. */
export async function surveyBackups(kube: KubeClient, database: Database, options: SurveyOptions): Promise<Survey> {
  const { rules, now, disabledKinds = [], points = pointCache() } = options;
  const identity = identityOf(database);
  const { namespace } = identity;
  const records = await listRecords(kube, database, "live");
  const all = ownBackups(records);
  const backups = all.filter((backup) => !isSafetyBackup(backup));
  const readers = await listReaders(kube, namespace);
  const drills = readers.drills.filter((drill) =>
    databaseNamedBy(drill)
      ? isOf(drill, refOf(database))
      : backups.some(({ metadata }) => metadata.name === drill.spec?.backupName),
  );
  const { history, places, archiveProblem } = await readPast(kube, records);
  const factsOf = (backup: Backup): BackupFacts => ({
    ...backupFacts(backup, database, readers),
    point: history.backups.find((known) => objectOf(records, known) === backup)?.point,
    unserved: disabledKinds.includes(backup.kind),
  });
  const inventory: RetentionInventory = {
    database: identity,
    backups: backups.map(factsOf),
    safetyBackups: all.filter(isSafetyBackup).map((backup) => ({ ...factsOf(backup), stored: isStored(backup) })),
    foreignBackups: [],
    drills: disabledKinds.includes(drillKind.kind) ? [] : drills.map(drillFacts),
    snapshots: [],
    catalog: history.catalog,
    live: history.live?.id,
    leftBehind: history.leftBehind.map(({ id }) => id),
    archiveProblem,
  };

  let decision = decideRetention(inventory, rules, now);
  if (dropsData(decision)) {
    await markDependents(kube, database, inventory.backups);
    decision = decideRetention(inventory, rules, now);
  }
  const problems: string[] = [];
  const going = new Map(
    dropped([...decision.backups, ...decision.safetyBackups])
      .filter(({ subject }) => !subject.dataStays)
      .map(({ subject }) => [
        all.find((one) => one.kind === subject.kind && one.metadata.name === subject.name) as Backup,
        subject,
      ]),
  );
  const locks = await readBackupLocks(kube, database, [...going.keys()]);
  for (const [backup, facts] of going) facts.lockedUntil = locks.get(backup);
  if (locks.size > 0) decision = decideRetention(inventory, rules, now);
  // A backup says Succeeded even if its data is gone, so those relied on are checked before older ones are deleted.
  const checked = new Set<BackupFacts>();
  let proof: DeletionProof | undefined;
  for (let relied = reliedOn(decision, checked); relied; relied = reliedOn(decision, checked)) {
    checked.add(relied);
    try {
      proof = await proveBackup(kube, database, backups[inventory.backups.indexOf(relied)] as Backup);
    } catch (error) {
      problems.push(`Retention does not count on ${relied.kind} ${relied.name}: ${messageOf(error)}`);
      relied.state = "bad";
      decision = decideRetention(inventory, rules, now);
    }
  }
  // Others' backups can only hold binlogs back, so the namespace and the buckets are searched only when some would go.
  const others: Backup[] = [];
  if (options.complete || dropped(decision.binlogs).length > 0) {
    for (const backup of await listAllBackups(kube, namespace)) {
      const point = isOf(backup, refOf(database)) ? undefined : pointOf(backup);
      if (!point) continue;
      others.push(backup);
      inventory.foreignBackups.push({ name: backup.status?.destination ?? backup.metadata.name, point });
    }
    decision = decideRetention(inventory, rules, now);
  }
  if (dropped(decision.binlogs).length > 0) {
    const counted = [...all.filter(({ status }) => status?.state !== "Failed"), ...others];
    const isKnown = (url: string): boolean => counted.some((backup) => isStoredAt(backup, url));
    const found = await searchStorages(kube, database, (store) => readForeignBackups(store, identity, isKnown, points));
    inventory.foreignBackups.push(...found.foreignBackups);
    inventory.foreignBackupsProblem = found.problem;
    decision = decideRetention(inventory, rules, now);
  }
  const { current = [], former = [] } = places ?? {};
  const archives = [...current, ...former];
  if (dropped(decision.binlogs).length > 0) {
    const ranges = dropped(decision.binlogs).map(({ subject }) => subject);
    inventory.lockedSegments = await readSegmentLocks(kube, namespace, archives, ranges);
    decision = decideRetention(inventory, rules, now);
  }
  for (const problem of [inventory.archiveProblem, inventory.foreignBackupsProblem])
    if (problem) problems.push(problem);
  if (!proof && dropsData(decision))
    problems.push("No data is pruned while no good backup can be read. Take a backup.");
  return { decision, problems, objects: [...all, ...drills], archives, proof };
}

export function useStorage<T>(
  kube: KubeClient,
  namespace: string,
  storage: Storage,
  use: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  return withStore(storage, secretReader(kube, namespace), { impatient: true }, use);
}

function dropsData({ backups, safetyBackups, binlogs }: Decision): boolean {
  const succeeded = dropped(backups).filter(({ subject }) => subject.state !== "failed");
  return succeeded.length + dropped(safetyBackups).length + dropped(binlogs).length > 0;
}

/** The next unchecked backup that retention relies on, if other data is about to be deleted. */
function reliedOn(decision: Decision, checked: Set<BackupFacts>): BackupFacts | undefined {
  if (!dropsData(decision)) return undefined;
  return decision.backups.find(({ needed, subject }) => needed && !checked.has(subject))?.subject;
}

async function proveBackup(kube: KubeClient, database: Database, backup: Backup): Promise<DeletionProof> {
  if (!isOnClaim(backup)) return withStoredBackup(kube, database, backup, DeletionProof.stored);
  const name = backup.status?.destination?.split("/")[1] ?? "";
  return DeletionProof.claimed(await kube.get(claimKind, { namespace: database.metadata.namespace, name }), name);
}

/** A database that was restored from one of these backups has no other base until it has taken its own. */
async function markDependents(kube: KubeClient, { metadata }: Database, backups: BackupFacts[]): Promise<void> {
  for (const other of await listBackedUp(kube, metadata.namespace)) {
    const [origin] = other.metadata.uid === metadata.uid ? [] : originsOf(other);
    const base = origin?.base?.database.name === metadata.name && origin.base.consistentAt;
    const backup = backups.find(({ point }) => point?.consistentAt === base);
    if (!backup) continue;
    const theirs = await listBackups(kube, refOf(other));
    if (!theirs.some((one) => isGood(one) && pointOf(one)?.timeline === origin?.timeline))
      backup.dependent = other.metadata.name;
  }
}

async function readPast(
  kube: KubeClient,
  records: Records,
): Promise<{ history: History; places?: ArchivePlaces; archiveProblem?: string }> {
  const { archive, terms } = records.database;
  let mend = archive.enabled ? "" : ` If it is no longer used, remove ${terms.archive}.storageName.`;
  try {
    return await withHistory(kube, records, { search: true }, async ({ history, archives, ...loaded }) => {
      if (!archives?.problems.length) return { history, places: placesOf(loaded) };
      mend = ` It holds an earlier archive. If it is gone for good, remove it from ${terms.storages}.`;
      throw archives.problems[0];
    });
  } catch (error) {
    const archiveProblem = `No good backup is pruned while the archive cannot be read: ${messageOf(error)}${mend}`;
    return { history: historyOfObjects(records), archiveProblem };
  }
}

async function searchStorages(
  kube: KubeClient,
  database: Database,
  search: (store: ObjectStore) => Promise<ForeignBackup[]>,
): Promise<{ foreignBackups: ForeignBackup[]; problem?: string }> {
  const foreignBackups = new Map<string, ForeignBackup>();
  for (const [name, block] of Object.entries(database.storages)) {
    if (block.type === "filesystem") continue;
    try {
      const storage = remoteStorage(database, name, database.terms.storages);
      for (const found of await useStorage(kube, database.metadata.namespace, storage, search))
        foreignBackups.set(found.name, found);
    } catch (error) {
      const why = `No segment is pruned while storage ${name} cannot be searched for backups that need it`;
      return {
        foreignBackups: [],
        problem: `${why}: ${messageOf(error)} Mend that storage, or remove it from the cluster.`,
      };
    }
  }
  return { foreignBackups: [...foreignBackups.values()] };
}
