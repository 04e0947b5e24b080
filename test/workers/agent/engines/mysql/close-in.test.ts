import { expect, test } from "vitest";
import { closeIn } from "../../../../../workers/agent/restore/tail.ts";

/** The seconds of each round, where a second of writes takes `cost` seconds to replay. */
async function roundsAfter(stagingSeconds: number, cost: number) {
  const rounds: number[] = [];
  let clock = 0;
  const round = async () => {
    const seconds = (rounds.at(-1) ?? stagingSeconds) * cost;
    rounds.push(seconds);
    clock += seconds * 1000;
  };
  await closeIn(round, () => clock);
  return rounds;
}

test("an hour of writes is replayed in ever shorter rounds, until one takes seconds", async () => {
  expect(await roundsAfter(3600, 0.125)).toEqual([450, 56.25, 7.03125, 0.87890625]);
});

test("writers that the replay cannot catch do not hold the restore back", async () => {
  expect(await roundsAfter(100, 1)).toEqual([100, 100]);
  expect(await roundsAfter(100, 2)).toEqual([200, 400]);
});
