import { hostname } from "node:os";
import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { readVitals } from "../../shared/api/liveness.ts";
import { Consumer } from "../../shared/queue/consumer.ts";
import { noteFailure } from "../../shared/queue/failures.ts";
import { startHeartbeat } from "../../shared/queue/heartbeat.ts";
import { openQueues, type Queues } from "../../shared/queue/queues.ts";
import { type QueueName, servedQueues } from "../../shared/queue/work-key.ts";
import { DRY_RUN } from "../../shared/resources/annotations.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { readSettings } from "../../shared/settings.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { createAccount } from "../support/accounts.ts";
import { apiClient, scrape } from "../support/api-client.ts";
import { expectAccessible, launchBrowser, openPage } from "../support/browser.ts";
import { capturedLog } from "../support/captured-log.ts";
import { range } from "../support/notes.ts";
import { readScale } from "../support/scaler.ts";
import { story } from "../support/story.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

const MARKUP = '<img src=x onerror="document.title=1">';
const HOUR_MS = 3_600_000;
const { log } = capturedLog();
let world: World;
let queues: Queues;
let tokens: Record<"viewer" | "operator", string>;

const wake = (queue: QueueName, namespace: string, name: string) => ({
  queue,
  key: { kind: "Backup", namespace, name },
});
const api = (token: string) => apiClient(world.url, token);
const backupCounts = async (token: string) =>
  (await api(token).get("/queues")).items.find(({ name }) => name === "backup").counts;

async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** In each of two namespaces: a waiting key, a timer, a failing key and a job scheduler. No worker runs. */
beforeAll(async () => {
  world = await startWorld({ REFLOAT_DISABLED_KINDS: "PGUpgrade,Upgrade" });
  await world.stopWorker();
  queues = await openQueues(readSettings(world.env), log);
  for (const namespace of [world.namespace, "bank"]) {
    await queues.add(wake("backup", namespace, "waits"));
    await queues.addAfter(wake("backup", namespace, "later"), HOUR_MS);
    await noteFailure(queues, wake("backup", namespace, "fails"), MARKUP);
    await queues.setTicks(wake("schedule", namespace, "ticks"), ["@yearly"]);
  }
  const tokenFor = async (name: string, verbs: string[]) => {
    const account = await createAccount(world, name);
    await account.grant([{ apiGroups: ["refloat.dev"], resources: ["backups"], verbs }]);
    return account.token;
  };
  tokens = { viewer: await tokenFor("viewer", ["list"]), operator: await tokenFor("operator", ["list", "patch"]) };
  await until(() => readScale(world));
});

afterAll(async () => {
  await queues?.close();
  await world?.stop();
});

const step = story("without a worker, the queues and the operations are counted, shown and searched");

step(
  "the scale endpoint counts waiting, active and due jobs, but no later timer and no queue that is switched off",
  async () => {
    await queues.add(wake("upgrade", world.namespace, "unserved"));
    await queues.addAfter(wake("restore", world.namespace, "due"), 1);
    await queues.add(wake("drill", world.namespace, "runs"));
    let release = () => {};
    const held = new Promise<void>((resolve) => {
      release = resolve;
    });
    const consumer = new Consumer(queues, "drill", () => held.then(() => ({})), log);
    onTestFinished(() => consumer.stop());
    await until(async () => expect(await readScale(world)).toEqual({ waiting: 2, active: 1, due: 1, jobs: 4 }));
    release();

    const metrics = await scrape(world.url, world.token);
    expect(metrics).toContain('refloat_queue_failing_keys{queue="backup"} 2');
    for (const queue of ["backup", "restore"])
      expect(metrics).toMatch(new RegExp(`wait_seconds\\{queue="${queue}"\\} (?!0\\n)`));
  },
);

step("a caller sees and runs only the keys of objects that they have rights to", async () => {
  expect(await backupCounts(world.token)).toEqual({ waiting: 2, delayed: 2, failing: 2, active: 0 });
  expect(await backupCounts(tokens.viewer)).toEqual({ waiting: 1, delayed: 1, failing: 1, active: 0 });
  for (const [token, mayRun] of [
    [tokens.viewer, false],
    [tokens.operator, true],
  ] as const) {
    const { items } = await api(token).get("/keys?queue=backup&state=failing");
    expect(items).toMatchObject([{ namespace: world.namespace, name: "fails", error: MARKUP, mayRun }]);
  }
  expect(JSON.stringify(await api(tokens.viewer).get("/health"))).not.toContain("bank");

  const run = async (token: string, namespace: string, name: string) =>
    (await api(token).post("/keys/run", { queue: "backup", kind: "Backup", namespace, name })).status;
  for (const name of ["later", "fails"]) {
    expect([await run(tokens.viewer, world.namespace, name), await run(tokens.operator, "bank", name)]).toEqual([
      403, 403,
    ]);
    expect(await run(tokens.operator, world.namespace, name)).toBe(204);
  }
  expect(await run(tokens.operator, world.namespace, "invented")).toBe(404);

  const waiting = (await queues.queue("backup").getWaiting()).map(({ data }) => `${data.namespace}/${data.name}`);
  expect(waiting.sort()).toEqual([
    "bank/waits",
    ...["fails", "later", "waits"].map((name) => `${world.namespace}/${name}`),
  ]);
});

step("no worker is trouble only once something has been due for a while", async () => {
  expect((await readVitals(queues, ["schedule"])).liveness).toMatchObject({ workers: 0, outage: undefined });
  await queues.queue("retention").add("run", wake("retention", "bank", "old").key, { timestamp: Date.now() - 31_000 });
  expect((await readVitals(queues, ["schedule", "retention"])).liveness.outage?.cause).toBe("No worker is running.");
});

step(
  "in a browser it shows the queues, the workers and a failure's text, and offers only what the token may do",
  async () => {
    const browser = await launchBrowser();
    onTestFinished(() => browser.close());
    const page = await openPage(browser, `${world.url}/queues`);
    await signIn(page, tokens.viewer);
    for (const name of servedQueues(readSettings(world.env)))
      await page.getByRole("link", { name, exact: true }).waitFor();
    await page.getByText("No worker is running.").first().waitFor();
    await page.getByRole("link", { name: "backup", exact: true }).click();
    await page.getByText(MARKUP).waitFor();
    expect(await page.locator("img[onerror], td button").count()).toBe(0);

    await page.context().clearCookies();
    await page.getByText("Your session has ended.").waitFor();
    await signIn(page, tokens.operator);
    await page.getByRole("button", { name: "Run now fails" }).click();
    await page.getByText("Queued", { exact: true }).waitFor();
    await expectAccessible(page);
    onTestFinished(startHeartbeat(queues, "worker"));
    await page.getByText(`They run on: ${hostname()}.`).waitFor();
  },
);

step("operations are searched, filtered and paged past 250, apart for two databases of one name", async () => {
  await mapAll(range(1, 260), { limit: 8 }, (n) => world.create(backupKind, `night-${n}`, { pxcCluster: "twin" }));
  const failed = await world.get(backupKind, "night-77");
  await world.kube.replaceStatus(backupKind, { ...failed, status: { state: "Failed", error: "The bucket is full." } });
  await world.create(pxcClusterKind, "twin", {});
  const upgrade = { postgresClusterName: "twin", fromPostgresVersion: 14, toPostgresVersion: 18 };
  await world.create(upgradeKind, "trial", upgrade, { annotations: { [DRY_RUN]: "true" } });
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await openPage(browser, `${world.url}/#/operations`);
  await signIn(page, world.token);
  const names = () => page.locator("td .name").allInnerTexts();
  const shows = (...wanted: string[]) => until(async () => expect(await names()).toEqual(wanted));

  for (let first = 1; first < 251; first += 50) {
    await page.getByText(`${first} to ${first + 49} of 261`).waitFor();
    await page.getByRole("button", { name: "Next" }).click();
  }
  await page.getByText("251 to 261 of 261").waitFor();
  await page.getByLabel("State").selectOption("Failed");
  await shows("night-77");
  await page.getByRole("link", { name: "night-77" }).click();
  await page.getByText("Backup failed").waitFor();
  await page.goBack();
  await shows("night-77");
  await page.getByLabel("State").selectOption("Any state");
  await page.getByLabel("Search the operations").fill("bucket twin");
  await shows("night-77");
  await page.getByLabel("Search the operations").fill("");
  await page.getByLabel("Type").selectOption("Rehearsals");
  await page.getByRole("row", { name: /trial Rehearsal of/ }).waitFor();
  await page.getByLabel("Type").selectOption("Upgrades");
  await page.getByText("No upgrades").waitFor();

  await page.goto(`${world.url}/#/databases/${world.namespace}/twin/operations`);
  await page.getByText("1 to 50 of 260").waitFor();
});
