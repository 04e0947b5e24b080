import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { UNSAFE_PITR } from "../../shared/resources/annotations.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { loseSite } from "../support/lose-site.ts";
import { PATIENTLY, startTwoSites, type TwoSites } from "../support/two-sites.ts";

/** Less than a restore's headroom, so that the copy fits only in place of the old data. */
const SPARE_BYTES = 190 * 1024 ** 2;

let sites: TwoSites;
beforeAll(async () => {
  sites = await startTwoSites("postgres", "azure", { proxied: true, ownDisk: true });
});
afterEach(() => sites.disk.enlarge());
afterAll(() => sites?.stop());

/** Starts a restore to the end, with commits that the mirror lacks. The first site goes down as `action` begins. */
async function restoreWithoutRoom(name: string, action: string, annotations = {}) {
  const { world, ledger, disk } = sites;
  const backupName = await loseSite(sites, action, () => true);
  const mirrored = await ledger.read();
  await ledger.add();
  await disk.shrink(SPARE_BYTES);
  const spec = { targetRef: { kind: "PostgresCluster", name: "db" }, backupName, pitr: { type: "latest" } };
  await world.kube.create(restoreKind, { metadata: { ...world.id(name), annotations }, spec });
  const status = async () => JSON.stringify((await world.get(restoreKind, name)).status);
  const says = (words: string) => expect.poll(status, { ...PATIENTLY, timeout: 240_000 }).toContain(words);
  return { says, mirrored };
}

test("the database serves until the storage for its safety backup answers", async () => {
  const { says } = await restoreWithoutRoom("waits", "stageRestore");
  await says(`must first be stored in ${sites.ownUrl}. The database keeps serving`);
  await sites.ledger.add();
  sites.proxy.rules.clear();
  await says('"state":"Succeeded"');
  await sites.ledger.expectEveryCommit();
});

test("a site that goes down with the last commits fails the restore, and the old data comes back with it", async () => {
  const { says } = await restoreWithoutRoom("fails", "swapData");
  await says("Gave up after");
  sites.proxy.rules.clear();
  await says('"state":"Failed"');
  await says(`${sites.ownUrl} could not be used`);
  await sites.ledger.expectEveryCommit();
});

test("where the loss is accepted, the result names it", async () => {
  const { says, mirrored } = await restoreWithoutRoom("accepts", "swapData", { [UNSAFE_PITR]: "true" });
  await says('"state":"Succeeded"');
  await says("which the archive lacks and this data is without");
  await sites.ledger.expectRewoundTo(mirrored);
});
