import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { StorageCall } from "../faults/rig/storage-proxy.ts";
import { loseSite, type Strikes } from "../support/lose-site.ts";
import { PATIENTLY, startTwoSites, type TwoSites } from "../support/two-sites.ts";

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

  /** The command line refuses a date that the archive has not passed. */
  async function planned(date: string) {
    const plan = () => sites.shell.run(`refloat restore db -n ${sites.world.namespace} --to "${date}" --dry-run`);
    await expect.poll(plan, PATIENTLY).toMatchObject({ code: 0 });
  }

  async function restore(to: string) {
    const { message } = await sites.refloat(`restore db --to "${to}" --yes`);
    expect(message).toContain(`${sites.ownUrl} could not be used`);
  }

  test.for(MOMENTS)(
    "a restore to the end loses no commit if the first site goes down %s",
    async ([, action, strikes]) => {
      const { ledger } = sites;
      await loseSite(sites, action, strikes);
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
    await loseSite(sites, "stageRestore", afterPlan, () => ledger.add());
    await ledger.add();
    const { date, entries } = await ledger.markSecond();
    await planned(date);
    await restore(date);
    await ledger.expectRewoundTo(entries);
  });

  test("a preview shows a second that the mirror lacks", async () => {
    const { ledger, shell, world } = sites;
    await loseSite(sites, "servePreview", () => true);
    await ledger.add();
    const { date, entries } = await ledger.markSecond();
    await ledger.add();
    await planned(date);
    const query = "SELECT n, token FROM shop.ledger ORDER BY n";
    const shown = await shell.ok(`echo "${query}" | refloat sql db -n ${world.namespace} --at "${date}"`);
    expect(shown).toBe(entries.map((entry) => `${entry.join("\t")}\n`).join(""));
  });

  test("a refusal names the mirror, if that goes down with commits that the first site has not been given", async () => {
    const { ledger, shell, world, proxy, mirrorProxy } = sites;
    await loseSite(sites, "stageRestore", () => true, ledger.add);
    await restore("latest");
    mirrorProxy.rules.add(() => ({ type: "reset" }));
    proxy.rules.clear();
    const { code, stderr } = await shell.run(`refloat restore db -n ${world.namespace} --to latest --yes`);
    expect({ code, stderr }).toEqual({
      code: 3,
      stderr: expect.stringContaining(`What is missing may be in mirror far (${sites.mirrorUrl})`),
    });
    mirrorProxy.rules.clear();
    await sites.refloat("restore db --to latest --yes");
    await ledger.expectEveryCommit();
  });
});
