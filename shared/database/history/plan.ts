import { refuseOtherMajor } from "../../engines/postgres/major-version.ts";
import { Refusal } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import type { KnownBackup } from "../../recovery/history.ts";
import { newestBackup, planRecovery } from "../../recovery/plan.ts";
import { cannotRestore } from "../../recovery/route.ts";
import { type Backup, backupKind } from "../../resources/operations/backup.ts";
import { type Database, logWords } from "../database.ts";
import { pointOf, proofsOf, timeOfBackup } from "../operations/backups.ts";
import { isSafetyBackup, noSafetyReplay, refuseUndoMidway, undoingBackup } from "../operations/safety-backups.ts";
import { contentsAt, runningEventsWarning, showListed, unloggedWarning } from "./contents-at.ts";
import { effectOn } from "./effect.ts";
import { estimateRestore } from "./estimate.ts";
import {
  historyOfObjects,
  type LoadedHistory,
  listRecordsAnywhere,
  objectOf,
  ownBackups,
  type Records,
  withHistory,
} from "./load-history.ts";
import { readSizes, readStored, type Sizes } from "./open-backup.ts";
import { type Choice, describeChoice, type PointPlan, type RestoreTarget, replayTarget } from "./point-plan.ts";

export interface PlanOptions {
  /** Start from this backup, even one that failed a drill. The newest good one that leads to the target otherwise. */
  backupName?: string;
  /** The timeline to follow, where the target lies on several. The newest otherwise. */
  timeline?: string;
  /** The database to restore into, if it is another one. */
  into?: Database;
  /** The restore replaces all of the database's files, so they must be of its version. */
  inPlace?: boolean;
  /** Also list the tables that the database had at that point. */
  withTables?: boolean;
}

/** A plan was refused while only mirrors could be read. */
export class RefusalInOutage extends Refusal {}

const MOST_TABLES = 5000;
const UNUSABLE = ["ManifestMissing", "ManifestDamaged", "PartMissing", "PartDamaged", "BackupNameShared"];

/** Plans a restore to `target`: its backup, what it replays and what it leaves behind. Refuses if none is possible. */
export async function planPoint(
  kube: KubeClient,
  database: Database,
  target: RestoreTarget,
  options: PlanOptions = {},
): Promise<PointPlan> {
  if (target.type === "undo") await refuseUndoMidway(kube, database);
  const records = await listRecordsAnywhere(kube, database);
  const plan = (loaded: LoadedHistory): Promise<PointPlan> => planIn(kube, loaded, target, options);
  try {
    return await (replayTarget(target)
      ? withHistory(kube, records, { withKeys: true }, plan)
      : despiteArchive(kube, records, plan));
  } catch (error) {
    const { log } = records.fallback ?? {};
    if (!log?.outage || !(error instanceof Refusal)) throw log?.withMirrorsDown(error) ?? error;
    throw new RefusalInOutage(error.reason, [error.message, ...log.remarks()].join(" "));
  }
}

/** Plans within a loaded history. If a backup turns out to be unusable, the next one is tried. */
async function planIn(
  kube: KubeClient,
  loaded: LoadedHistory,
  target: RestoreTarget,
  options: PlanOptions,
): Promise<PointPlan> {
  const { database, history, fallback } = loaded;
  const named = target.type === "undo" ? undoingBackup(database, ownBackups(loaded)) : namedBackup(loaded, options);
  const warnings: string[] = [];
  for (let passedOver: Refusal | undefined; ; ) {
    const choice = await choose(loaded, target, named, options.timeline).catch((error) => {
      throw passedOver ?? error;
    });
    const { backup } = choice;
    try {
      await refuseSharedName(kube, backup);
      const { inventory, locked, version, ...sizes } = await readStored(kube, database, backup, fallback);
      const { into, inPlace } = options;
      if (inPlace && version && database.family === "postgres")
        refuseOtherMajor(version, (into ?? database).replicated?.version);
      if (locked) warnings.push(`The restore will be refused until its key is back: ${locked}`);
      const plan = describeChoice(history, choice, target, { sizes, warnings });
      const drill = await lastDrill(ownBackups(loaded), (one) => readSizes(kube, database, one, fallback));
      const estimate = estimateRestore({ rawBytes: sizes.rawBytes, replay: plan.replay, drill });
      const effect =
        into && into.metadata.uid !== database.metadata.uid
          ? await despiteArchive(kube, await listRecordsAnywhere(kube, into), (other) => effectOn(other))
          : await effectOn(loaded, { choice, target });
      const [{ archives }, point] = [loaded, choice.recovery?.target];
      const replay = archives && point && choice.recovery && { archives, route: choice.recovery.route, target: point };
      const contents = await contentsAt(inventory, replay);
      plan.warnings.push(...unloggedWarning(inventory));
      plan.warnings.push(...runningEventsWarning(contents));
      plan.warnings.push(...(fallback?.log.remarks() ?? []));
      const listed = options.withTables && contents.tables && contents.tables.length <= MOST_TABLES;
      return { ...plan, estimate, ...effect, tables: listed ? contents.tables?.map(showListed).sort() : undefined };
    } catch (error) {
      if (!(error instanceof Refusal && UNUSABLE.includes(error.reason)) || named) throw error;
      for (const known of history.backups) if (objectOf(loaded, known) === backup) known.unusable = true;
      warnings.push(`Backup ${backup.metadata.name} was passed over: ${error.message}`);
      passedOver = error;
    }
  }
}

async function choose(
  loaded: LoadedHistory,
  target: RestoreTarget,
  named: Backup | undefined,
  timeline: string | undefined,
): Promise<Choice> {
  const { database, history, archives } = loaded;
  const { name } = database.metadata;
  const asItIs = (backup: Backup): Choice => ({ backup, at: new Date(timeOfBackup(backup)).toISOString() });
  if (!named && history.backups.every(({ unusable }) => unusable)) {
    const { length } = ownBackups(loaded).filter((backup) => !isSafetyBackup(backup));
    const found = length > 0 ? `none of its ${length} has succeeded and is undamaged` : "it has none";
    throw new Refusal("NoGoodBackup", `Cluster ${name} has no backup to restore from: ${found}. Take one.`);
  }
  if (target.type === "backup" || target.type === "undo") {
    const newest = named ? undefined : newestBackup(history);
    if (named || newest) return asItIs(named ?? objectOf(loaded, newest as KnownBackup));
    throw new Refusal("NoGoodBackup", `No backup leads to the data that ${name} has now. Name one, or take one.`);
  }
  if (named && isSafetyBackup(named)) throw noSafetyReplay(named.metadata.name);
  if (!archives) {
    const mend = `Restore a backup as it is, and set ${database.terms.archive} for next time.`;
    throw cannotRestore(
      target,
      "BinlogsNotFound",
      `cluster ${name} does not archive its ${logWords(database).log}. ${mend}`,
    );
  }
  const backup = named && history.backups.find((known) => objectOf(loaded, known) === named);
  const recovery = await planRecovery(history, archives, { target, backup, timeline });
  return { ...asItIs(objectOf(loaded, recovery.backup)), recovery };
}

/** Like `withHistory`, but goes on without an archive that cannot be read. For plans that replay nothing. */
async function despiteArchive<T>(
  kube: KubeClient,
  records: Records,
  use: (loaded: LoadedHistory) => Promise<T>,
): Promise<T> {
  let wasRead = false;
  try {
    return await withHistory(kube, records, { withKeys: true }, (loaded) => {
      wasRead = true;
      return use(loaded);
    });
  } catch (error) {
    if (wasRead) throw error;
    return use({ ...records, history: historyOfObjects(records) });
  }
}

function namedBackup({ database, backups }: Records, { backupName }: PlanOptions): Backup | undefined {
  if (!backupName) return undefined;
  // Where both kinds have a backup of this name, Refloat's own wins, as it does for a Restore.
  const backup = backups.findLast((one) => one.metadata.name === backupName);
  if (!backup) {
    const mend = "Name one of its own, or leave the choice to Refloat.";
    throw new Refusal("BackupNotFound", `Cluster ${database.metadata.name} has no backup "${backupName}". ${mend}`);
  }
  if (pointOf(backup) || isSafetyBackup(backup)) return backup;
  const state = backup.status?.state ?? "not started";
  const problem =
    state === "Succeeded"
      ? "was not made by Refloat, and `refloat import` has not placed it in history"
      : `is ${state}, not Succeeded`;
  throw new Refusal("BackupNotSucceeded", `Backup "${backupName}" ${problem}. Use another backup.`);
}

/** Refuses a Percona backup whose name a Backup also has, since a Restore would take that Backup instead. */
async function refuseSharedName(kube: KubeClient, { kind, metadata }: Backup): Promise<void> {
  if (kind === backupKind.kind || !(await kube.get(backupKind, metadata))) return;
  throw new Refusal(
    "BackupNameShared",
    `${kind} "${metadata.name}" has the name of a ${backupKind.kind}, which a Restore would take instead. Restore it with a PerconaXtraDBClusterRestore.`,
  );
}

async function lastDrill(
  backups: Backup[],
  sizesOf: (backup: Backup) => Promise<Sizes>,
): Promise<{ seconds: number; rawBytes?: number } | undefined> {
  const drills = backups.flatMap((backup) => {
    const { passed, at, recoverySeconds } = proofsOf(backup).drill ?? {};
    return passed && recoverySeconds ? [{ backup, at: Date.parse(at ?? ""), seconds: recoverySeconds }] : [];
  });
  const newest = drills.sort((a, b) => b.at - a.at)[0];
  if (!newest) return undefined;
  // The drill's time still counts when its backup can no longer be read.
  const { rawBytes } = await sizesOf(newest.backup).catch((): Sizes => ({}));
  return { seconds: newest.seconds, rawBytes };
}
