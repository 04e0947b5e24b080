import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { StorageCall } from "../faults/rig/storage-proxy.ts";
import { connectsFrom, runningAgents } from "../support/agents.ts";
import { startTwoSites, type TwoSites } from "../support/two-sites.ts";

/** Whether a task's request is the first to get no answer. `earlier` are those before it. */
type Strikes = (call: StorageCall, earlier: StorageCall[]) => boolean;

const isWrite = ({ method }: StorageCall) => method === "PUT";
const isHeadWrite = (call: StorageCall) => isWrite(call) && call.key.endsWith("/head.json");
const isSegmentRead = ({ method, key }: StorageCall) => method === "GET" && /^timelines\/.*\.zst$/.test(key);
/** Each round of archiving ends with a head. */
const afterHeads =
  (count: number, strikes: (call: StorageCall) => boolean): Strikes =>
  (call, earlier) =>
    earlier.filter(isHeadWrite).length === count && strikes(call);
const afterPlan: Strikes = (call, earlier) =>
  earlier.some(isHeadWrite) &&
  !call.key.startsWith("timelines/") &&
  earlier.slice(earlier.findIndex(isHeadWrite)).some(isSegmentRead);

const MOMENTS: [string, string, Strikes][] = [
  ["between the first segment and its head", "stageRestore", afterHeads(0, isHeadWrite)],
  ["while it plans", "stageRestore", afterHeads(1, isSegmentRead)],
  ["during the download", "stageRestore", afterPlan],
  ["as the staged copy's next segment is written", "stageRestore", afterHeads(1, isWrite)],
  ["as the staged copy reads that segment", "stageRestore", afterHeads(2, isSegmentRead)],
  ["at the first write after the stop", "swapData", afterHeads(0, isWrite)],
  ["once the last commits are written", "swapData", afterHeads(1, () => true)],
  ["as the last commits are read", "swapData", afterHeads(1, isSegmentRead)],
];

describe.each([
  ["postgres", "azure"],
  ["mysql", "s3"],
] as const)("%s in %s, with a mirror that lags", (family, first) => {
  let sites: TwoSites;
  beforeAll(async () => {
    sites = await startTwoSites(family, first, { proxied: true });
  });
  afterAll(() => sites?.stop());

  /** Holds the mirror's task up, and returns a restore during which the first site goes down. */
  async function loseSite(action: string, strikes: Strikes, meanwhile?: () => Promise<void>) {
    const { ledger, world, proxy } = sites;
    await sites.refloat("backup db");
    const { at } = await ledger.markSecond();
    await ledger.add(1);
    await sites.mirrored(at);
    await sites.restorable();

    const mirrorTask = () => runningAgents(world.home, "keepMirrors");
    for (const { pid } of mirrorTask()) process.kill(pid, "SIGSTOP");
    onTestFinished(async () => {
      proxy.rules.clear();
      for (const { pid } of mirrorTask()) process.kill(pid, "SIGCONT");
      await ledger.stop();
    });
    const earlier: StorageCall[] = [];
    let isDown = false;
    proxy.rules.add(async (call) => {
      if (!isDown && runningAgents(world.home, action).some(({ pid }) => connectsFrom(pid, call.port))) {
        isDown = strikes(call, earlier);
        earlier.push(call);
        if (isDown) await meanwhile?.();
      }
      return isDown ? { type: "reset" } : undefined;
    });
    return async (to: string) => {
      const { message } = await sites.refloat(`restore db --to "${to}" --yes`);
      expect(message).toContain(`${sites.ownUrl} could not be used`);
    };
  }

  test.for(MOMENTS)(
    "a restore to the end loses no commit if the first site goes down %s",
    async ([, action, strikes]) => {
      const { ledger } = sites;
      const restore = await loseSite(action, strikes);
      ledger.start();
      await ledger.grow();
      await restore("latest");
      await ledger.grow();
      await ledger.stop();
      await ledger.expectEveryCommit();
    },
  );

  test("a restore to a date is exact if the first site goes down during the download", async () => {
    const { ledger } = sites;
    // The plan sees no commit after the date, but the segment that the mirror is then given has some.
    const restore = await loseSite("stageRestore", afterPlan, () => ledger.add());
    await ledger.add();
    const { date, entries } = await ledger.markSecond();
    await restore(date);
    await ledger.expectRewoundTo(entries);
  });
});
