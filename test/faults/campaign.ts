import { setTimeout as sleep } from "node:timers/promises";
import type { Family } from "../../shared/database/database.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Plan } from "./plan.ts";
import type { Rig } from "./rig/rig.ts";
import { openSite, type StorageName } from "./rig/site.ts";
import { Round } from "./round.ts";
import { playDatabaseRound } from "./rounds/database-round.ts";
import { type LaneDatabase, startDatabase } from "./rounds/lane-database.ts";
import { playUpgradeRound } from "./rounds/upgrade.ts";

export interface CampaignOptions {
  /** How many databases each storage has, and one of each engine at least. One more lane does the upgrades. */
  lanes: number;
  /** From when it returns true, only the rounds before the latest that has begun are still played. */
  isTimeUp(): boolean;
  /** Called while the round's logs are still there. */
  onRound(round: Round, seconds: number): void;
}

/** How far one lane may get ahead of another, which bounds the time to wind up. */
const MOST_AHEAD = 10;

const familyOf = ({ engine, operation, storage }: Plan) =>
  operation === "upgrade" ? operation : `${engine} ${storage}`;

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

  async function databaseLane(engine: Family, storage: StorageName) {
    let database: LaneDatabase | undefined;
    for (let plan = await next(`${engine} ${storage}`); plan; plan = await next(`${engine} ${storage}`)) {
      const kept: LaneDatabase = database ?? (await startDatabase(rig, `${engine}-${plan.round}`, engine, storage));
      const round = new Round(rig, kept.site, plan);
      database = (await play(round, () => playDatabaseRound(round, kept))) ? kept : undefined;
      if (!database) await kept.close();
    }
    await database?.close();
  }

  async function upgradeLane() {
    for (let plan = await next("upgrade"); plan; plan = await next("upgrade")) {
      const round = new Round(rig, await openSite(rig, `upgrade-${plan.round}`, "postgres", plan.storage), plan);
      await play(round, () => playUpgradeRound(round));
      await round.site.close();
    }
  }

  const engines = [...new Set(plans.filter(({ operation }) => operation !== "upgrade").map(({ engine }) => engine))];
  const each = Array.from({ length: Math.ceil(lanes / (engines.length || 1)) }, () => engines).flat();
  await Promise.all([
    upgradeLane(),
    ...each.flatMap((engine) => [databaseLane(engine, "s3"), databaseLane(engine, "azure")]),
  ]);
}
