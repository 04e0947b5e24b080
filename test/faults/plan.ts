import type { Family } from "../../shared/database/database.ts";
import { diceFor, engineFor } from "./dice.ts";
import { EVERY_FAULT, FAULTS } from "./kinds/all.ts";
import type { Fault } from "./kinds/fault.ts";
import { SITE_DOWN } from "./kinds/lost-site.ts";
import type { StorageName } from "./rig/site.ts";
import { type Moment, type OperationName, STEPS } from "./underway.ts";

export type Point = "backup" | "latest" | "date" | "transaction" | "skip" | "point";

export interface Plan {
  seed: number;
  round: number;
  engine: Family;
  operation: OperationName;
  storage: StorageName;
  /** Where a restore goes to. */
  point: Point;
  faults: { kind: Fault; moment: Moment }[];
}

const WEIGHTS: Record<OperationName, number> = {
  backup: 28,
  restore: 30,
  rivals: 4,
  prune: 15,
  upgrade: 15,
  verify: 8,
};
const POINTS: Point[] = ["backup", "latest", "latest", "date", "transaction", "skip"];

/** A round depends on its seed and number alone, so a long run can be made in stretches, and any round again. */
export function planRound(seed: number, round: number, only?: Family): Plan {
  const dice = diceFor(seed, round);
  // The kinds take turns as the first fault, so that a short run has each of them.
  const first = FAULTS[(seed + round) % FAULTS.length] as Fault;
  const operation = dice.weighted(Object.keys(first.during) as OperationName[], (name) => WEIGHTS[name]);
  const kinds = [first];
  for (let more = dice.between(0, 2); more > 0; more--) {
    const left = FAULTS.filter((kind) => operation in kind.during && !kinds.includes(kind));
    kinds.push(dice.weighted(left, ({ weight }) => weight));
  }
  if (operation === "restore" && diceFor(seed, round, SITE_DOWN.name, "planned").chance(0.25)) kinds.push(SITE_DOWN);
  const momentOf = ({ during }: Fault): Moment => {
    const steps = during[operation] ?? [];
    return { step: dice.pick(steps.length > 0 ? steps : STEPS[operation].struck), share: dice.share() };
  };
  const engine = operation === "upgrade" ? "postgres" : engineFor(only, seed, round);
  const [storage, point] = [dice.pick(["s3", "azure"] as const), dice.pick(POINTS)];
  return {
    seed,
    round,
    engine,
    operation,
    storage,
    // PostgreSQL cannot skip a transaction, and has restore points.
    point: engine === "postgres" && point === "skip" ? "point" : point,
    faults: kinds.map((kind) => ({ kind, moment: momentOf(kind) })),
  };
}

/** A few of the seed's first rounds that between them have every kind of fault and every operation. */
export function shortRun(seed: number, only?: Family): Plan[] {
  const candidates = Array.from({ length: 2 * FAULTS.length }, (_, index) => planRound(seed, index + 1, only));
  const wanted = new Set<string>([...EVERY_FAULT.map(({ name }) => name), ...Object.keys(WEIGHTS)]);
  const gainOf = ({ operation, faults }: Plan) =>
    [operation, ...faults.map(({ kind }) => kind.name)].filter((name) => wanted.has(name));
  const chosen: Plan[] = [];
  for (;;) {
    const best = candidates.reduce((a, b) => (gainOf(b).length > gainOf(a).length ? b : a));
    if (gainOf(best).length === 0) return chosen.sort((a, b) => a.round - b.round);
    for (const name of gainOf(best)) wanted.delete(name);
    chosen.push(best);
  }
}

export function describePlan({ engine, operation, point, storage, faults }: Plan) {
  const what = operation === "restore" ? `restore to ${point}` : operation;
  return `${engine} ${what} on ${storage}: ${faults.map(({ kind, moment }) => `${kind.name} in ${moment.step}`).join(", ")}`;
}
