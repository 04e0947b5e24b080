import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Consumer } from "../../shared/queue/consumer.ts";
import { noteFailure } from "../../shared/queue/failures.ts";
import { openQueues, type Queues } from "../../shared/queue/queues.ts";
import { QUEUE_NAMES, type QueueName } from "../../shared/queue/work-key.ts";
import { readSettings } from "../../shared/settings.ts";
import { createAccount } from "../support/accounts.ts";
import { apiClient } from "../support/api-client.ts";
import { launchBrowser, openPage } from "../support/browser.ts";
import { capturedLog } from "../support/captured-log.ts";
import { readScale } from "../support/scaler.ts";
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
const board = (token: string) => apiClient(world.url, token);
async function backupQueue(token: string, status = "latest") {
  const { queues: all } = await board(token).get(`/queues/api/queues?activeQueue=backup&status=${status}`);
  return all.find(({ name }: { name: string }) => name === "backup");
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

test("the scale endpoint counts waiting, active and due jobs, but no later timer and no queue that is switched off", async () => {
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

  const metrics = await (await fetch(`${world.url}/metrics`)).text();
  expect(metrics).toContain('refloat_queue_failing_keys{queue="backup"} 2');
  for (const queue of ["backup", "restore"])
    expect(metrics).toMatch(new RegExp(`wait_seconds\\{queue="${queue}"\\} (?!0\\n)`));
});

test("a caller sees and retries only the keys of objects that they have rights to", async () => {
  const all = await backupQueue(world.token);
  expect(all.counts).toMatchObject({ waiting: 2, delayed: 2, failed: 2 });
  const own = await backupQueue(tokens.viewer);
  expect(own.counts).toMatchObject({ waiting: 1, delayed: 1, failed: 1 });
  expect(own.jobs).toHaveLength(3);
  const { schedulers } = await board(tokens.viewer).get("/queues/api/job-schedulers");
  expect(schedulers).toHaveLength(1);
  expect(JSON.stringify([own, schedulers])).not.toContain("bank");

  const put = async (token: string, path: string) =>
    (await board(token).send("PUT", `/queues/api/queues/backup/${path}`)).status;
  for (const { id, data } of all.jobs) {
    const foreign = data.namespace === "bank";
    expect(await board(tokens.viewer).status(`/queues/api/queues/backup/${id}`)).toBe(foreign ? 404 : 200);
    if (data.name === "waits") continue;
    const path = `${id}/${data.name === "fails" ? "retry" : "promote"}`;
    expect([await put(tokens.viewer, path), await put(tokens.operator, path)]).toEqual(
      foreign ? [404, 404] : [403, 204],
    );
  }
  expect([await put(tokens.operator, "retry/failed"), await put(tokens.operator, "promote")]).toEqual([200, 200]);
  for (const path of ["pause", "empty", "obliterate", "clean/delayed"]) expect(await put(world.token, path)).toBe(403);
  expect((await board(world.token).post("/queues/api/queues/backup/add", { name: "run", data: {} })).status).toBe(403);
  expect(await board(tokens.viewer).status("/queues/api/redis/stats")).toBe(403);

  const waiting = (await queues.queue("backup").getWaiting()).map(({ data }) => `${data.namespace}/${data.name}`);
  expect(waiting.sort()).toEqual([
    "bank/waits",
    ...["fails", "later", "waits"].map((name) => `${world.namespace}/${name}`),
  ]);
});

test("in a browser it shows every queue and a failure's text, and asks no other host", async () => {
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const signedOut = await fetch(`${world.url}/queues`, { headers: { accept: "text/html" }, redirect: "manual" });
  expect(signedOut.headers.get("location")).toBe("/");

  const page = await openPage(browser, `${world.url}/healthz`);
  await page.request.post(`${world.url}/api/v1/session`, { data: { token: tokens.operator } });
  await page.goto(`${world.url}/queues`);
  for (const name of QUEUE_NAMES) await page.getByRole("link", { name }).first().waitFor();
  await page.goto(`${world.url}/queues/queue/backup?status=failed`);
  await page.getByText(MARKUP).first().waitFor();
  expect(await page.locator("img[onerror]").count()).toBe(0);
  const retried = page.waitForResponse(/\/retry/);
  await page.getByRole("button", { name: /^retry all/i }).click();
  await page.getByRole("button", { name: "Confirm" }).click();
  expect((await retried).status()).toBe(200);
});
