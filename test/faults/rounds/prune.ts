import { poll } from "../../../infra/stack/poll.ts";
import { previewRetention } from "../../../shared/database/retention/preview.ts";
import { messageOf } from "../../../shared/errors.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { readLatest } from "../checks/copies.ts";
import { mirrored } from "../checks/mirrored.ts";
import { wrongRows } from "../checks/rows.ts";
import { DEADLINE_MS } from "../kinds/fault.ts";
import { DATABASE } from "../rig/site.ts";
import type { StorageRule } from "../rig/storage-proxy.ts";
import type { Round } from "../round.ts";
import { beginWriting, checkLiveRows, targetOf } from "./backup.ts";
import { KEEP_ALL, type LaneDatabase, type ProvenBackup } from "./lane-database.ts";

/** Segments go after the backups, so faults go on until the deleting has paused for this long. */
const LULL_MS = 1500;
const WAIT = { timeoutMs: DEADLINE_MS, intervalMs: 500 };

/** Tightens retention to one backup. What is left must bring back every commit, from either bucket alone. */
export async function pruneRound(round: Round, database: LaneDatabase) {
  const { site, backups } = database;
  const { kube } = round.rig;
  const keep = (count: number) =>
    kube.patch(backupPolicyKind, site.id(DATABASE), { spec: { retention: { keep: count } } });
  const going = backups.splice(0, backups.length - 1).map(({ name }) => name);
  let deletedAt = 0;
  const rule: StorageRule = ({ method }) => {
    if (method !== "DELETE") return;
    deletedAt = Date.now();
    round.operation.enter("erase");
  };
  site.proxy.rules.add(rule);
  await beginWriting(database);
  await round.underFaults(targetOf(database), async () => {
    round.operation.enter("judge");
    await keep(1);
    const areGone = async () => {
      const left = await kube.list(database.engine.backupKind, { namespace: site.namespace });
      return !left.some(({ metadata }) => going.includes(metadata.name)) && Date.now() - deletedAt > LULL_MS;
    };
    await poll(`${going} to be pruned`, areGone, WAIT);
  });
  site.proxy.rules.delete(rule);
  await checkLiveRows(round, database);

  const isDone = async () => {
    const { items, problems } = await previewRetention(kube, database.ref);
    const left = [...problems, ...items.filter(({ keep }) => !keep).map(({ type, name }) => `${type} ${name}`)];
    if (left.length > 0) throw new Error(left.join("; "));
    return true;
  };
  await poll("pruning to end", isDone, { ...WAIT, intervalMs: 1500 });
  await keep(KEEP_ALL);
  await database.archived();
  const { name, folder } = backups[0] as ProvenBackup;
  await mirrored(database);
  for (const place of [site, database.far.direct]) {
    const subject = `${name}, rolled forward from ${place.store.url()} after pruning`;
    const copy = await readLatest(place, folder).catch((error) => round.broke("copy", messageOf(error), subject));
    round.broke("copy", copy ? wrongRows(copy.rows, { first: database.rows }) : false, subject);
  }
}
