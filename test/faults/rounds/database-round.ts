import { rmSync } from "node:fs";
import { join } from "node:path";
import { poll } from "../../../infra/stack/poll.ts";
import { isGood } from "../../../shared/database/operations/backups.ts";
import { safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { RETIRED_FOLDER } from "../../../shared/repository/deletion/retire.ts";
import { TIMELINES_FOLDER } from "../../../shared/repository/timeline.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { entriesOf } from "../../../workers/platform/local/layout.ts";
import { guardFile } from "../checks/guard.ts";
import { checkNothingLeft } from "../checks/leftovers.ts";
import { checkMirror, mirrored, roughenMirror } from "../checks/mirrored.ts";
import { DEADLINE_MS } from "../kinds/fault.ts";
import type { StorageRule } from "../rig/storage-proxy.ts";
import type { Round } from "../round.ts";
import { backupRound, ensureBackups, verifyRound } from "./backup.ts";
import type { LaneDatabase } from "./lane-database.ts";
import { pruneRound } from "./prune.ts";
import { restoreRound } from "./restore.ts";

const ROUNDS = {
  backup: { play: backupRound, backups: 0 },
  verify: { play: verifyRound, backups: 1 },
  restore: { play: restoreRound, backups: 1 },
  rivals: { play: restoreRound, backups: 1 },
  prune: { play: pruneRound, backups: 2 },
};

export async function playDatabaseRound(round: Round, database: LaneDatabase) {
  const { play, backups } = ROUNDS[round.plan.operation as keyof typeof ROUNDS];
  const { site, writers } = database;
  const smoothMirror = roughenMirror(round, database);
  await ensureBackups(round, database, backups);
  await mirrored(database);
  database.hasGap = false;
  const stopGuards = [await guardData(round, database), guardBackups(round, database)];
  try {
    await play(round, database);
  } finally {
    await writers.stop();
    for (const stop of stopGuards) await stop();
  }
  await checkBackups(round, database);
  await checkMirror(round, database).finally(smoothMirror);
  const needed = [...new Set(database.backups.flatMap(({ keys }) => keys.map((key) => key.split("/")[0])))];
  const retired = needed.filter((one) => !database.backups.some(({ folder }) => folder === one));
  await checkNothingLeft(round, {
    clusterKind: database.engine.clusterKind,
    folders: [TIMELINES_FOLDER, ...needed, ...retired.map((folder) => `${RETIRED_FOLDER}/${folder}`)],
    said: round.endings.map(({ message }) => message).join(),
  });
  // As the status has asked of its reader.
  const work = join(site.volume, "work");
  for (const name of entriesOf(work)) rmSync(join(work, name), { recursive: true });
}

/** Live data may go only once its safety backup is stored, or has been deleted. */
async function guardData(round: Round, database: LaneDatabase) {
  const { site } = database;
  return guardFile(await database.engine.ledgerFile(database.ask, site), {
    async deleted() {
      const [keys, objects] = await Promise.all([
        site.keys(),
        round.rig.kube.list(backupKind, { namespace: site.namespace }),
      ]);
      const isStored = keys.some((key) => key.endsWith("-safety/manifest.json"));
      const isReleased = objects.some((it) => safetyOf(it) && it.metadata.deletionTimestamp);
      round.broke("copy", !isStored && !isReleased && "The data went with no safety backup.");
    },
  });
}

/** Sees every change to a proven backup before the storage does. */
function guardBackups(round: Round, { site, backups }: LaneDatabase) {
  const rule: StorageRule = ({ method, key }) => {
    const newest = backups.at(-1);
    if (
      method !== "GET" &&
      method !== "HEAD" &&
      newest &&
      (key.startsWith(`${newest.folder}/`) || newest.keys.includes(key))
    )
      round.broke("copy", `Refloat sent ${method} for ${key}, of the last good backup.`);
    return undefined;
  };
  site.proxy.rules.add(rule);
  return () => site.proxy.rules.delete(rule);
}

/** The backups that count as good are exactly those that were proven, each still with all of its objects. */
async function checkBackups(round: Round, { site, backups, engine }: LaneDatabase) {
  const { kube } = round.rig;
  const settled = async () => {
    const all = await kube.list(engine.backupKind, { namespace: site.namespace });
    const going = all.find(({ metadata }) => metadata.deletionTimestamp);
    if (going) throw new Error(`${going.metadata.name} stays: ${going.status?.error}`);
    return all;
  };
  const objects = await poll("deleted backups to go", settled, { timeoutMs: DEADLINE_MS, intervalMs: 500 });
  const keys = new Set(await site.keys());
  for (const { name, keys: proven } of backups) {
    const object = objects.find(({ metadata }) => metadata.name === name);
    round.broke("copy", !object && `${name} is gone, though it was to be kept.`);
    round.broke("truth", object && !isGood(object) && `${name} no longer counts as good, though it restores.`);
    const missing = proven.find((key) => !keys.has(key));
    round.broke("restores", object && missing && `${name} has lost ${missing}.`);
  }
  for (const { metadata, status } of objects.filter((it) => !backups.some(({ name }) => name === it.metadata.name))) {
    round.broke("truth", status?.state !== "Failed" && `${metadata.name} is ${status?.state}, and should be gone.`);
    await kube.delete(engine.backupKind, metadata);
  }
}
