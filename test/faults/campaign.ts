import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../shared/errors.ts";
import type { Plan } from "./plan.ts";
import type { Rig } from "./rig/rig.ts";
import type { StorageName } from "./rig/site.ts";
import { openSite } from "./rig/site.ts";
import { Round } from "./round.ts";
import { type MysqlDatabase, startMysql } from "./rounds/mysql-database.ts";
import { playMysqlRound } from "./rounds/mysql-round.ts";
import { playUpgradeRound } from "./rounds/upgrade.ts";

export interface CampaignOptions {
  /** How many MySQL databases each storage has. One more lane does the upgrades. */
  lanes: number;
  /** From when it returns true, only the rounds before the latest that has begun are still played. */
  isTimeUp(): boolean;
  /** Called while the round's logs are still there. */
  onRound(round: Round, seconds: number): void;
}

/** How far one lane may get ahead of another, which bounds the time to wind up. */
const MOST_AHEAD = 10;

const familyOf = ({ operation, storage }: Plan) => (operation === "upgrade" ? "postgres" : storage);

/** Plays the rounds in lanes, so that their waits overlap. A lane keeps its database until a round breaks a promise. */
export async function runCampaign(rig: Rig, plans: Plan[], { lanes, isTimeUp, onRound }: CampaignOptions) {
  const pending = new Set(plans.keys());
  let latest = -1;

  async function next(family: string) {
    for (; ; await sleep(200)) {
      const [oldest = 0] = pending;
      const index = [...pending].find((at) => familyOf(plans[at] as Plan) === family);
      if (index === undefined || (isTimeUp() && index > latest)) return undefined;
      if (index > oldest + MOST_AHEAD) continue;
      pending.delete(index);
      latest = Math.max(latest, index);
      return plans[index];
    }
  }

  async function play(round: Round, how: () => Promise<void>) {
    const startedAt = Date.now();
    await how().catch((error) => round.broke("truth", messageOf(error)));
    onRound(round, (Date.now() - startedAt) / 1000);
    return round.broken.length === 0;
  }

  async function mysqlLane(storage: StorageName) {
    let database: MysqlDatabase | undefined;
    for (let plan = await next(storage); plan; plan = await next(storage)) {
      const kept: MysqlDatabase = database ?? (await startMysql(rig, `mysql-${plan.round}`, storage));
      const round = new Round(rig, kept.site, plan);
      database = (await play(round, () => playMysqlRound(round, kept))) ? kept : undefined;
      if (!database) await kept.close();
    }
    await database?.close();
  }

  async function postgresLane() {
    for (let plan = await next("postgres"); plan; plan = await next("postgres")) {
      const round = new Round(rig, await openSite(rig, `postgres-${plan.round}`, "postgres", plan.storage), plan);
      await play(round, () => playUpgradeRound(round));
      await round.site.close();
    }
  }

  const storages = Array.from({ length: lanes }, () => ["s3", "azure"] as const).flat();
  await Promise.all([postgresLane(), ...storages.map(mysqlLane)]);
}
