import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { serveFunctions } from "../../../functions/serve.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import { openQueues, type Queues } from "../../../shared/queue/queues.ts";
import { QUEUE_LABEL, WAKE } from "../../../shared/resources/annotations.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { readSettings } from "../../../shared/settings.ts";
import { createAccount } from "../../support/accounts.ts";
import { apiClient } from "../../support/api-client.ts";
import { capturedLog } from "../../support/captured-log.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";

const [ADMIN_TOKEN, EVENTS_TOKEN] = [randomUUID(), randomUUID()];
const { log } = capturedLog();
let box: Sandbox;
let queues: Queues;
let functions: Awaited<ReturnType<typeof serveFunctions>>;
let watches = 0;

beforeAll(async () => {
  box = await startSandbox();
  await box.create(restoreKind, "before", {});
  const settings = readSettings({
    REFLOAT_REDIS_URL: box.redisUrl,
    REFLOAT_QUEUE_PREFIX: box.namespace,
    WATCH_NAMESPACE: box.namespace,
    REFLOAT_PLATFORM: "kubernetes",
    REFLOAT_EVENTS: "cloudevents",
    REFLOAT_EVENTS_TOKEN: EVENTS_TOKEN,
    REFLOAT_TOKEN: ADMIN_TOKEN,
  });
  queues = await openQueues(settings, log);
  const watch: typeof box.kube.watch = (kind, options) => {
    watches++;
    return box.kube.watch(kind, options);
  };
  functions = await serveFunctions({ settings, log, kube: { ...box.kube, watch }, taskLogs: async () => [] });
  await until(async () => expect((await fetch(`${functions.url}/readyz`)).status).toBe(200));
});

afterAll(async () => {
  await functions?.stop();
  await queues?.close();
  await box?.stop();
});

const waiting = async (queue: "backup" | "restore" | "archive") =>
  (await queues.queue(queue).getWaiting()).map(({ data }) => data.name);
const referenceTo = ({ apiVersion, kind, metadata: { namespace, name } }: KubeObject) => ({
  kind,
  namespace,
  name,
  apiVersion,
});

/** As Knative's ApiServerSource sends it. */
async function send(encoding: string, type: string, data: object, token: string = EVENTS_TOKEN, path = "/events") {
  const attributes = {
    specversion: "1.0",
    id: randomUUID(),
    source: "https://10.96.0.1:443",
    type: `dev.knative.apiserver.${type}`,
  };
  const payload = encoding === "base64" ? { data_base64: btoa(JSON.stringify(data)) } : { data };
  const binary = encoding === "binary";
  const headers = new Headers(binary ? Object.entries(attributes).map(([name, value]) => [`ce-${name}`, value]) : []);
  headers.set("content-type", binary ? "application/json" : "application/cloudevents+json; charset=utf-8");
  if (token) headers.set("authorization", `Bearer ${token}`);
  const body = JSON.stringify(binary ? data : { ...attributes, datacontenttype: "application/json", ...payload });
  return (await fetch(functions.url + path, { method: "POST", headers, body })).status;
}

test("it opens no watch, yet lists what was there before, lists again for an emptied Redis, and serves the API", async () => {
  await until(async () => expect(await waiting("restore")).toEqual(["before"]));
  await box.create(restoreKind, "unannounced", {});
  await box.emptyRedis();
  await until(async () => expect((await waiting("restore")).sort()).toEqual(["before", "unannounced"]));
  expect((await apiClient(functions.url, ADMIN_TOKEN).get("/restores")).total).toBe(2);
  expect(watches).toBe(0);
});

test.each(
  ["binary", "structured", "base64"].flatMap((encoding) => ["resource", "ref"].map((mode) => [encoding, mode])),
)("a %s event in %s mode wakes the object and its cluster", async (encoding, mode) => {
  const name = `${encoding}-${mode}`;
  const backup = await box.create(backupKind, name, { pxcCluster: `of-${name}` });
  expect(await send(encoding, `${mode}.add`, mode === "ref" ? referenceTo(backup) : backup)).toBe(202);
  await until(async () => expect(await waiting("backup")).toContain(name));
  await until(async () => expect(await waiting("archive")).toContain(`of-${name}`));
});

test("a reference to a task's Job wakes its owner, and one to a deleted object wakes that object", async () => {
  const template = { spec: { restartPolicy: "Never", containers: [{ name: "agent", image: "none" }] } };
  const marks = { labels: { [QUEUE_LABEL]: "restore" }, annotations: { [WAKE]: "Restore/owner" } };
  const job = await box.create({ apiVersion: "batch/v1", kind: "Job", plural: "jobs" }, "task", { template }, marks);
  await send("binary", "ref.update", referenceTo(job));
  await send("binary", "ref.delete", { apiVersion: restoreKind.apiVersion, kind: "Restore", ...box.id("gone") });
  await until(async () => expect(await waiting("restore")).toEqual(expect.arrayContaining(["owner", "gone"])));
});

test("a sender needs a token, and a Kubernetes one the right to watch that kind there", async () => {
  const event = { apiVersion: backupKind.apiVersion, kind: "Backup", ...box.id("sent") };
  const source = await createAccount(box, "source");
  const identity = await source.newToken("--audience=refloat");
  expect(await send("binary", "ref.add", event, "")).toBe(401);
  expect(await send("binary", "ref.add", event, await source.newToken("--audience=other"))).toBe(401);
  expect(await send("binary", "ref.add", event, identity)).toBe(403);
  expect(await waiting("backup")).not.toContain("sent");

  await source.grant([{ apiGroups: ["refloat.dev"], resources: ["backups"], verbs: ["watch"] }]);
  const renewed = await source.newToken("--audience=refloat", "--duration=2h");
  expect(await send("binary", "ref.add", event, renewed)).toBe(202);
  expect(await send("binary", "ref.add", event, "", `/events?token=${EVENTS_TOKEN}`)).toBe(202);
  for (const token of [EVENTS_TOKEN, renewed])
    expect(await apiClient(functions.url, token).status("/backups")).toBe(401);
});

test("events of other types, groups and namespaces are dropped, and malformed ones refused", async () => {
  const event = { apiVersion: backupKind.apiVersion, kind: "Backup", ...box.id("stray") };
  expect(await send("binary", "ping", event)).toBe(204);
  expect(await send("binary", "ref.add", { ...event, apiVersion: "velero.io/v1" })).toBe(204);
  expect(await send("binary", "ref.add", { ...event, namespace: "elsewhere" })).toBe(204);
  expect(await send("structured", "resource.add", event)).toBe(400);
  const bare = await fetch(`${functions.url}/events?token=${EVENTS_TOKEN}`, {
    method: "POST",
    body: JSON.stringify(event),
  });
  expect(await bare.text()).toMatch(/specversion/);
  expect(await waiting("backup")).not.toContain("stray");
});
