import { pointOf } from "../../../shared/database/operations/backups.ts";
import { messageOf } from "../../../shared/errors.ts";
import { objectsOf } from "../../../shared/repository/backup-objects.ts";
import { manifestKey, readManifest } from "../../../shared/repository/manifest.ts";
import { BACKUP_TYPE, DELETE_FINALIZERS } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../shared/resources/operations/drill.ts";
import { targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import { readBackup } from "../checks/copies.ts";
import { wrongRows } from "../checks/rows.ts";
import type { Target } from "../kinds/fault.ts";
import type { Round } from "../round.ts";
import type { LaneDatabase, ProvenBackup } from "./lane-database.ts";

export function backupRound(round: Round, database: LaneDatabase) {
  return backUp(round, database, `backup-${round.plan.round}`, true);
}

/** Takes, without faults of its own, the backups that a round needs and no earlier one has left. */
export async function ensureBackups(round: Round, database: LaneDatabase, count: number) {
  const { backups } = database;
  const isShort = () => backups.length < count || (count > 0 && !backups.at(-1)?.leadsToPresent);
  for (let number = 1; isShort(); number++) {
    database.hasGap = false;
    // After a purge, the archive must have gone on before a backup can count on it.
    await database.archived();
    await backUp(round, database, `before-${round.plan.round}-${number}`, false);
    if (round.broken.length > 0) throw new Error("The round could not be prepared.");
  }
}

export async function verifyRound(round: Round, database: LaneDatabase) {
  const [name, source] = [`verify-${round.plan.round}`, database.backups.at(-1) as ProvenBackup];
  await beginWriting(database);
  const ending = await round.underFaults(
    { ...targetOf(database, source), object: { kind: drillKind, name } },
    async () => {
      const spec = { backupName: source.name, mode: "Verify" };
      return (await round.start(drillKind, name, spec, { onStep: (...at) => round.operation.enter(...at) })).ended();
    },
  );
  round.judge(ending);
  await checkLiveRows(round, database);
  await round.rig.kube.delete(drillKind, database.site.id(name));
}

export function targetOf(database: LaneDatabase, source?: ProvenBackup): Target {
  const forget = () => void database.backups.splice(database.backups.indexOf(source as ProvenBackup), 1);
  const isShared = (key: string) => database.backups.some((other) => other !== source && other.keys.includes(key));
  return { writers: database.writers, database, source: source && { ...source, forget, isShared } };
}

export async function beginWriting({ writers }: LaneDatabase) {
  writers.commits.length = 0;
  writers.start();
  await writers.grow();
}

/** The database takes writes, and holds what it held before and every commit since. */
export async function checkLiveRows(round: Round, database: LaneDatabase) {
  await database.writers.grow(1);
  await database.writers.stop();
  const rows = await database.read();
  round.broke("copy", wrongRows(rows, { first: database.rows, later: database.writers.commits }), "The live database");
  database.rows = rows;
}

async function backUp(round: Round, database: LaneDatabase, name: string, withFaults: boolean) {
  const { site, writers, rows: first } = database;
  await beginWriting(database);
  const createdAt = Date.now();
  const take = async () => {
    const spec = { ...targeting(database.ref), storageName: "main" };
    const type = round.plan.round % 4 === 0 ? "Full" : "Incremental";
    const metadata = { finalizers: [DELETE_FINALIZERS[0]], annotations: { [BACKUP_TYPE]: type } };
    const onStep = (step: string, isFailing: boolean) => withFaults && round.operation.enter(step, isFailing);
    return (await round.start(database.engine.backupKind, name, spec, { metadata, onStep })).ended();
  };
  const target = { ...targetOf(database), object: { kind: database.engine.backupKind, name } };
  const ending = await (withFaults ? round.underFaults(target, take) : take());
  round.judge(ending);
  await checkLiveRows(round, database);
  const backup = await round.rig.kube.get(database.engine.backupKind, site.id(name));
  if (ending.state !== "Succeeded" || !backup || backup.metadata.deletionTimestamp) return;

  const folder = (ending.object as Backup).status?.destination?.split("/").at(-1) ?? "";
  const copy = await readBackup(site, folder).catch((error) => round.broke("restores", messageOf(error), name));
  if (!copy) return;
  const isRequired = ({ acknowledged }: { acknowledged: { at: number } }) => acknowledged.at < createdAt;
  round.broke("restores", wrongRows(copy.rows, { first, later: writers.commits, isRequired }), name);
  round.broke("restores", wrongRows(database.rows.slice(0, copy.rows.length), { first: copy.rows }), name);
  const [said, held] = [pointOf(backup)?.position, copy.position];
  round.broke("truth", said !== held && `it is said to be at ${said}, and is at ${held}`, name);
  round.proved++;
  const needed = await Array.fromAsync(objectsOf(site.store, folder, await readManifest(site.store, folder)));
  const keys = [manifestKey(folder), ...needed.map(({ key }) => key)];
  database.backups.push({ name, folder, rows: copy.rows, keys, leadsToPresent: !database.hasGap });
}
