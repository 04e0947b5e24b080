import { poll } from "../../../infra/stack/poll.ts";
import { findObject, listStoredBackups } from "../../../shared/database/stored-backups.ts";
import { messageOf } from "../../../shared/errors.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import { openBackup, readThrough } from "../../../shared/repository/open-backup.ts";
import { readHead } from "../../../shared/repository/timeline.ts";
import { diceFor } from "../dice.ts";
import { DEADLINE_MS, signal } from "../kinds/fault.ts";
import type { Harm, StorageRule } from "../rig/storage-proxy.ts";
import type { Round } from "../round.ts";
import type { LaneDatabase } from "../rounds/lane-database.ts";

const HARMS: Harm[] = [
  { type: "reset" },
  { type: "lose reply" },
  { type: "answer", status: 503, code: "SlowDown" },
  { type: "truncate", at: 0.5 },
];

/** In every round, some writes to the mirror are spoilt, and in most its task is killed at one. Returns the cure. */
export function roughenMirror(round: Round, { far, site }: LaneDatabase) {
  const dice = diceFor(round.plan.seed, round.plan.round, "mirror");
  let [untilKill, harms] = [dice.between(1, 12), 4];
  const rule: StorageRule = ({ method, key }) => {
    if (method === "GET" || method === "HEAD") return undefined;
    if (--untilKill === 0 && site.agents("keepMirrors").some(({ pid }) => signal(pid, "SIGKILL")))
      round.note(`The mirror's task was killed at ${method} ${key}`);
    return dice.chance(0.2) && harms-- > 0 ? dice.pick(HARMS) : undefined;
  };
  far.proxy.rules.add(rule);
  return () => far.proxy.rules.delete(rule);
}

/** Waits until the mirror has the newest backup, and as much of the log as the first site has now. */
export async function mirrored({ far, site, backups, position }: LaneDatabase) {
  const { store } = far.direct;
  const { server } = await position();
  const [newest, head] = [backups.at(-1), await readHead(site.store, server)];
  const hasCaughtUp = async () =>
    (!newest || (await findObject(store, manifestKey(newest.folder)))) &&
    (!head || (await readHead(store, server))?.position.contains(head.position));
  await poll("the mirror to catch up", hasCaughtUp, { timeoutMs: DEADLINE_MS, intervalMs: 500 });
}

/** Whatever has a manifest in the mirror is whole there, after every kill and every deletion. */
export async function checkMirror(round: Round, database: LaneDatabase) {
  const { direct, proven } = database.far;
  await mirrored(database);
  for (const { folder } of await listStoredBackups(direct.store, database.ref)) {
    try {
      const backup = await openBackup(direct.store, folder);
      if (!proven.has(folder)) await readThrough(backup);
      proven.add(folder);
    } catch (error) {
      // The mirror's retention may have taken it meanwhile.
      if (await findObject(direct.store, manifestKey(folder))) round.broke("restores", messageOf(error), "The mirror");
    }
  }
}
