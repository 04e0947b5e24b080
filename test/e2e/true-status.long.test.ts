import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect } from "vitest";
import { parseKey } from "../../shared/crypto/keyring.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { startValkey, type Valkey } from "../shared/queue/valkey.ts";
import { type FaultProxy, startFaultProxy } from "../shared/storage/fault-proxy.ts";
import { apiClient, scrape } from "../support/api-client.ts";
import { expectAccessible, launchBrowser, openPage } from "../support/browser.ts";
import { openNotes } from "../support/notes.ts";
import { operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

const WAITING = { timeoutMs: 180_000, intervalMs: 1000 };

let world: World;
let valkey: Valkey;
let browser: Browser;
let proxy: FaultProxy;
let db: Awaited<ReturnType<typeof openNotes>>;
let operations: ReturnType<typeof operationsOn>;

const api = () => apiClient(world.url, world.token);
const view = () => api().get(`/databases/${world.namespace}/db`);
const metrics = () => scrape(world.url, world.token);
const see = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor({ timeout: 180_000 });
const schedule = (text: string) =>
  world.patch(backupPolicyKind, "db", {
    spec: { schedules: [{ name: "nightly", schedule: text, storageName: "s3" }] },
  });
const isGreen = () => until(async () => expect(await db.refloat("status --check")).toMatchObject({ code: 0 }), WAITING);

async function open(route = "") {
  const page = await openPage(browser, `${world.url}/#/${route}`);
  await page.getByLabel("Token").fill(world.token);
  await page.keyboard.press("Enter");
  return page;
}

/** What `refloat status --check` prints, as it fails. */
async function failedCheck() {
  const { code, stdout } = await db.refloat("status --check");
  expect(code, stdout).toBe(1);
  return stdout;
}

async function keysOf(prefix: string) {
  return (await Array.fromAsync(world.stores.s3.list(prefix))).map(({ key }) => key);
}

// The command line goes by the watcher's Lease here, as it does on a cluster.
beforeAll(async () => {
  [valkey, browser] = await Promise.all([startValkey(), launchBrowser()]);
  world = await startWorld((namespace) => ({ REFLOAT_REDIS_URL: valkey.url, REFLOAT_LEADER_NAMESPACE: namespace }));
  proxy = await startFaultProxy(world.storages.s3.s3.endpointUrl);
  db = await openNotes(world, "db", { archive: false });
  operations = operationsOn(world, "db");
  await db.create();
  await world.create(backupPolicyKind, "db", { targetRef: { kind: pxcClusterKind.kind, name: "db" } });
  await schedule("0 0 29 2 *");
});
afterAll(async () => {
  await Promise.all([browser?.close(), world?.stop()]);
  proxy?.close();
  await valkey?.stop();
});

const step = story("a database is green only while it would restore");
let folder: string;
let backupName: string;

step("a drill before the first backup says when it failed and what clears it, and a backup does", async () => {
  await world.create(drillKind, "early", { pxcCluster: "db" });
  expect(await db.protectedAs("DrillFailed")).toMatch(
    /has no backup .* That was at \d{4}-.* UTC, and it stands until a backup succeeds/,
  );

  ({ folder, name: backupName } = await operations.backUp("s3"));

  expect(await db.protectedAs("BackedUp")).toContain("No drill has run.");
  await isGreen();
});

step("a storage's Secret that is deleted or wrong is named, whole and once", async () => {
  const { data } = await world.get(secretKind, "s3-credentials");
  await world.kube.delete(secretKind, world.id("s3-credentials"));
  expect(await db.protectedAs("StorageUnusable")).toMatch(/would not restore: Secret "s3-credentials" does not exist/);
  expect(await failedCheck()).toContain('Secret "s3-credentials"');
  expect((await db.refloat("doctor db")).stdout).toMatch(/FAILED +db: restore .*Secret "s3-credentials"/);

  await world.kube.create(secretKind, {
    metadata: world.id("s3-credentials"),
    data: { ...data, AWS_SECRET_ACCESS_KEY: btoa("wrong") },
  });
  const page = await open();
  const cause = page.getByRole("row").getByText(/would not restore: The credentials were refused/);
  await cause.waitFor();
  expect(await cause.evaluate((text) => text.scrollHeight <= text.clientHeight)).toBe(true);
  await page.getByRole("link", { name: "db", exact: true }).click();
  await page.getByRole("navigation", { name: "Database", exact: true }).waitFor();
  expect((await page.locator("main").innerText()).match(/would not restore/g)).toHaveLength(1);

  await world.patch(secretKind, "s3-credentials", { data });
  await db.protectedAs("BackedUp");
});

step("damage that only a restore can find ends the protection as that restore fails", async () => {
  const [part] = await keysOf(`${folder}/part-`);
  const bytes = Buffer.from(await world.stores.s3.get(part));
  bytes[bytes.length >> 1] ^= 1;
  await world.stores.s3.put(part, bytes);

  expect(await operations.refused({ backupName })).toContain("is damaged");

  expect(await db.protectedAs("BackupDamaged")).toMatch(
    /found backup .* damaged: .*stands until a new backup is taken/,
  );
  await world.stores.s3.delete(await keysOf(`${folder}/`));
  ({ folder } = await operations.backUp("s3"));
  await db.protectedAs("BackedUp");
});

step("the loss of the only backup's objects is noticed with no word from anyone", async () => {
  await world.stores.s3.delete(await keysOf(`${folder}/`));

  expect(await db.protectedAs("BackupMissing")).toContain("manifest.json does not exist");
  expect(await failedCheck()).toContain("would not restore");
  const { backups } = await api().get(`/databases/${world.namespace}/db/history`);
  expect(backups.map(({ state, good }) => `${state} ${good}`)).toEqual(["Succeeded false", "Succeeded false"]);
});

step("an archive whose storage hangs is not up to date", async () => {
  const slow = { type: "s3", s3: { ...world.storages.s3.s3, endpointUrl: proxy.endpointUrl } };
  await db.patch({
    spec: { backup: { storages: { slow }, pitr: { enabled: true, storageName: "slow", timeBetweenUploads: 1 } } },
  });
  await operations.backUp("s3");
  await db.protectedAs("Restorable");
  const page = await open();
  await see(page, "Up to date");

  proxy.inject(Array(10_000).fill("silence"));
  await db.add(1, 2, 3);

  await page.getByRole("row", { name: /Unknown.*archive cannot be read/ }).waitFor();
  expect(await page.getByText("Up to date").count()).toBe(0);
  expect(await failedCheck()).not.toMatch(/ 0s /);
  await until(async () => expect(await metrics()).not.toMatch(/^refloat_archive_lag_seconds\{.* 0$/m));
  proxy.pending.length = 0;
  await isGreen();
});

step(
  "the window loses its start with the oldest backup, and a key or a segment between two others counts",
  async () => {
    const windowStart = async () => Date.parse((await view()).protection.restorableFrom);
    const before = await windowStart();
    await operations.backUp("azure");
    await world.stores.s3.delete((await keysOf("db-")).filter((key) => key.includes("-full/")));
    // The start also moves for a moment while the archive catches up with the new backup.
    await until(async () => {
      const { backups } = await api().get(`/databases/${world.namespace}/db/history`);
      expect(backups.map(({ good }) => good)).toEqual([true, false, false, false]);
      expect(await windowStart()).toBeGreaterThan(before);
    }, WAITING);

    const stringData = { a: "aa".repeat(32), b: "bb".repeat(32) };
    await world.kube.create(secretKind, { metadata: world.id("keys"), stringData });
    const segments = async () => (await keysOf("timelines/")).filter((key) => key.includes("/segments/"));
    let n = 10;
    for (const key of ["a", "b", "a"] as const) {
      await world.patch(backupPolicyKind, "db", {
        spec: { encryption: { secretName: "keys", key }, retention: { compact: false } },
      });
      await until(async () => {
        await db.add(++n);
        expect((await world.stores.s3.get((await segments()).at(-1))).toString()).toContain(
          parseKey(stringData[key])?.id,
        );
      }, WAITING);
    }
    await world.patch(secretKind, "keys", { data: { b: null } });
    expect(await db.protectedAs("BackupMissing")).toContain(parseKey(stringData.b)?.id);
    await world.patch(secretKind, "keys", { stringData });

    const middle = (await segments()).at(-2);
    const bytes = await world.stores.s3.get(middle);
    await world.stores.s3.put(middle, Buffer.alloc(0));
    expect(await db.protectedAs("BackupDamaged")).toContain("it is empty");
    await world.stores.s3.put(middle, bytes);
    await db.protectedAs("Restorable");

    // A later backup protects the live data without that key, but the window no longer reaches back past it.
    const keyLostAt = Date.now();
    await operations.backUp("azure");
    await world.patch(secretKind, "keys", { data: { b: null } });
    await until(async () => {
      const { protection } = await view();
      expect(protection).toMatchObject({
        status: "True",
        message: expect.stringContaining(parseKey(stringData.b)?.id),
      });
      expect(await windowStart()).toBeGreaterThanOrEqual(keyLostAt);
      const { timelines } = await api().get(`/databases/${world.namespace}/db/history`);
      expect(timelines.at(-1).ranges.filter(({ from }) => Date.parse(from) < keyLostAt)).toEqual([]);
    }, WAITING);
    await world.patch(secretKind, "keys", { stringData });
  },
);

step("a Backup whose key keeps throwing shows the error", async () => {
  const admission = (kind: string, plural: string) => ({ apiVersion: "admissionregistration.k8s.io/v1", kind, plural });
  const policyKind = admission("ValidatingAdmissionPolicy", "validatingadmissionpolicies");
  const bindingKind = admission("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
  const metadata = { name: world.namespace };
  const resourceRules = [
    { apiGroups: ["refloat.dev"], apiVersions: ["*"], operations: ["UPDATE"], resources: ["backups"] },
  ];
  const validations = [{ expression: `request.namespace != "${world.namespace}"`, message: "Backups are frozen here" }];
  await world.kube.create(policyKind, { metadata, spec: { matchConstraints: { resourceRules }, validations } });
  await world.kube.create(bindingKind, {
    metadata,
    spec: { policyName: world.namespace, validationActions: ["Deny"] },
  });
  await world.create(backupKind, "probe", { pxcCluster: "absent" });
  await until(() =>
    expect(world.patch(backupKind, "probe", { metadata: { labels: { at: `${Date.now()}` } } })).rejects.toThrow(
      "frozen",
    ),
  );

  await world.create(backupKind, "stuck", { pxcCluster: "db", storageName: "s3" });

  const page = await open(`backups/${world.namespace}/stuck`);
  await page
    .getByRole("status")
    .getByText(/Retrying after a fault: .*Backups are frozen here/)
    .waitFor();
  await until(async () =>
    expect((await db.refloat("status")).stdout).toMatch(/stuck .*Retrying after a fault: its Events/),
  );
  expect((await db.refloat("logs stuck")).stdout).toContain("Backups are frozen here");
  for (const name of ["stuck", "probe"]) await world.kube.delete(backupKind, world.id(name));
  for (const kind of [bindingKind, policyKind]) await world.kube.delete(kind, { namespace: "", ...metadata });
});

step("without a worker, every reader says since when it was not checked, and that a tick was missed", async () => {
  await schedule("@every 10s");
  await world.waitFor(
    backupPolicyKind,
    "db",
    ({ status }) => status?.protection?.schedules[0]?.schedule === "@every 10s",
  );
  await world.stopWorker();

  const page = await open();
  const said = /No worker is running\. Not checked since \d{4}-.* UTC\. Schedule nightly has missed a run/;
  await page.getByRole("row", { name: said }).waitFor({ timeout: 180_000 });
  expect(await page.getByRole("row", { name: said }).innerText()).toMatch(/Unknown.*Unknown.*Backup was due/s);
  await see(page, "Refloat is not doing its work");
  await see(page, /Oldest waiting key: \d+ (s|min)/);
  await expectAccessible(page);
  expect(await view()).toMatchObject({ health: "unknown", protection: { status: "Unknown", reason: "NotChecked" } });
  expect(await failedCheck()).toMatch(/No worker is running\. Not checked since .*missed a run/);
  expect((await db.refloat("doctor db")).stdout).toMatch(/FAILED +db: status +No worker is running/);
  expect(await metrics()).toMatch(/^refloat_database_unchecked\{.* 1$/m);
  expect(await metrics()).not.toMatch(/^refloat_database_protected\{/m);

  await schedule("0 0 29 2 *");
  await world.startWorker();
  await isGreen();
});

step("without Redis the dashboard answers, and says so on every page", async () => {
  await valkey.kill();

  const page = await open();
  await page.getByRole("row", { name: /Unknown.*Redis is away/ }).waitFor();
  for (const name of ["Operations", "Queues"]) {
    await page.getByRole("link", { name, exact: true }).click();
    await page.getByRole("heading", { name }).waitFor();
    await page.getByRole("alert").filter({ hasText: "Redis is away, so no work is done." }).waitFor();
  }
  await page
    .getByRole("alert")
    .filter({ hasText: /Cannot load the queues.*Cannot reach Redis/ })
    .waitFor();
  await until(async () => expect(await failedCheck()).toContain("Redis is away"));

  await valkey.start();
  await see(page, "1 worker");
  await isGreen();
});
