import { createHash } from "node:crypto";
import type { Family } from "../../shared/database/database.ts";

export type Dice = ReturnType<typeof diceFor>;

/** The same names always give the same throws. */
export function diceFor(...names: (string | number)[]) {
  let throws = 0;
  const share = () =>
    createHash("sha256")
      .update(`${names.join("/")}#${throws++}`)
      .digest()
      .readUInt32BE() /
    2 ** 32;
  const between = (least: number, most: number) => least + Math.floor(share() * (most - least + 1));
  return {
    /** At least 0, and less than 1. */
    share,
    between,
    chance: (odds: number) => share() < odds,
    pick: <T>(choices: readonly T[]) => choices[between(0, choices.length - 1)] as T,
    weighted<T>(choices: readonly T[], weightOf: (choice: T) => number) {
      let left = share() * choices.reduce((sum, choice) => sum + weightOf(choice), 0);
      return choices.find((choice) => {
        left -= weightOf(choice);
        return left < 0;
      }) as T;
    },
  };
}

/** It has a throw of its own, so that a number means the same on either engine. */
export function engineFor(only: Family | undefined, ...names: (string | number)[]): Family {
  return only ?? diceFor("engine", ...names).pick(["mysql", "postgres"] as const);
}
