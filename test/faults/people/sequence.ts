import type { Family } from "../../../shared/database/database.ts";
import { diceFor, engineFor } from "../dice.ts";

/** How often each is chosen. */
export const ACTIONS = {
  "back up": 5,
  "restore to latest": 2,
  "restore to a date": 2,
  "restore a backup": 2,
  "restore from another cluster": 1,
  undo: 2,
  "archive off": 1,
  "archive on": 1,
  "archive elsewhere": 1,
  "keep one": 2,
  "keep a window": 1,
  "change the key": 1,
  "reset GTIDs": 1,
  "write unlogged": 1,
  "import a dump": 1,
  "lose the volume": 1,
  "recreate the cluster": 1,
  "import elsewhere": 1,
  release: 1,
  "delete a part": 1,
  "delete a segment": 1,
};

export type ActionName = keyof typeof ACTIONS;

export interface Action {
  name: ActionName;
  /** A client commits a row first. */
  writesFirst: boolean;
  /** From 0 to 1. It chooses among the backups, the dates or the action's variants. */
  choice: number;
}

export interface Sequence {
  seed: number;
  number: number;
  engine: Family;
  /** Each begins with one row and one backup. */
  archiving: boolean;
  actions: Action[];
  /** A drill comes before that backup. */
  drillsFirst: boolean;
  /** The storage's Secret is deleted, and put back, after the action with this index. */
  losesSecretAfter: number;
}

const OF_MYSQL: ActionName[] = ["reset GTIDs", "write unlogged", "import a dump"];
const LENGTH = 8;
/** Each costs CI about a minute. */
const SHORT_RUN = 2;
const NAMES = Object.keys(ACTIONS) as ActionName[];

export function planSequence(seed: number, number: number, only?: Family): Sequence {
  const engine = engineFor(only, "people", seed, number);
  const names = NAMES.filter((name) => engine === "mysql" || !OF_MYSQL.includes(name));
  const dice = diceFor("people", seed, number);
  const actions = Array.from({ length: LENGTH }, () => ({
    name: dice.weighted(names, (name) => ACTIONS[name]),
    writesFirst: dice.chance(0.7),
    choice: dice.share(),
  }));
  return {
    seed,
    number,
    engine,
    archiving: dice.chance(0.8),
    actions,
    drillsFirst: dice.chance(0.5),
    losesSecretAfter: dice.between(0, LENGTH - 1),
  };
}

/** Of the seed's first sequences, one of each engine, which between them have the most kinds of action. */
export function shortSequences(seed: number, only?: Family) {
  const pool = Array.from({ length: 500 }, (_, index) => planSequence(seed, index + 1, only));
  const missing = new Set(NAMES);
  const gain = ({ actions }: Sequence) => new Set(actions.map(({ name }) => name).filter((it) => missing.has(it))).size;
  const chosen: Sequence[] = [];
  while (chosen.length < SHORT_RUN) {
    const left = pool.filter(({ engine }) => only || !chosen.some((one) => one.engine === engine));
    const best = left.reduce((a, b) => (gain(b) > gain(a) ? b : a));
    chosen.push(best);
    for (const { name } of best.actions) missing.delete(name);
  }
  return chosen;
}

export function describeSequence({ engine, archiving, actions }: Sequence) {
  return `${engine}, ${archiving ? "archive on" : "no archive"}: ${actions.map(({ name }) => name).join(", ")}`;
}
