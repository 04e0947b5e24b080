import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { pino } from "pino";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { eventKind } from "../../../../shared/resources/core.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { upgradeOptions, VERSION_CHECK } from "../../../../workers/hosts/pxc/versions/upgrade-options.ts";
import type { Seams } from "../../../../workers/runtime/run.ts";
import { Run } from "../../../../workers/runtime/run.ts";
import { type LocalRig, startLocalRig } from "../../platform/local/local-rig.ts";

const offer = (...versions: string[]) =>
  Object.fromEntries(versions.map((version) => [version, { imagePath: `image:${version}`, status: "recommended" }]));
const answerWith = (pxc: object) =>
  JSON.stringify({
    versions: [{ matrix: { pxc, haproxy: offer("2.8.5"), proxysql: offer("2.5.5"), pmm: offer("2.44.0", "3.1.0") } }],
  });

let rig: LocalRig;
let count = 0;
let asked: string[];
let answer: { status: number; body: string };
const service = createServer((request, response) => {
  asked.push(String(request.url));
  response.writeHead(answer.status, { location: "/elsewhere" }).end(answer.body);
});

beforeAll(async () => {
  rig = await startLocalRig();
  await once(service.listen(0, "127.0.0.1"), "listening");
});
beforeEach(() => {
  asked = [];
  answer = { status: 200, body: answerWith(offer("8.0.41-32.1")) };
});
afterAll(() => {
  service.close();
  return rig?.stop();
});

/** Every cluster here names the mock as its service. */
async function clusterWith(options: object, { due = true, state = "ready", more = {} } = {}) {
  const { kube } = rig.host;
  const id = { namespace: rig.namespace, name: `db${++count}` };
  const versionServiceEndpoint = `http://127.0.0.1:${(service.address() as AddressInfo).port}/versions`;
  const created = await kube.create(pxcClusterKind, {
    metadata: { ...id, annotations: due ? { [VERSION_CHECK]: "2020-01-01T00:00:00Z" } : {} },
    spec: {
      crVersion: "1.14.0",
      upgradeOptions: { schedule: "@yearly", ...options, versionServiceEndpoint },
      pxc: { image: "old", size: 3 },
      haproxy: { enabled: true, image: "old" },
      proxysql: { enabled: false, image: "old" },
      pmm: { enabled: true, image: "registry:5000/pmm:2.41.1" },
      ...more,
    },
  });
  const status = { state, pxc: { version: "8.0.36-28.1" } };
  const services = { kube, ...({} as Seams), log: pino({ level: "silent" }), enqueue: async () => {} };
  const run = new Run(services, pxcClusterKind, await kube.replaceStatus(pxcClusterKind, { ...created, status }));
  const view = { members: [], wanted: 3, host: "", secretName: "" };
  return {
    tend: () => upgradeOptions.tend?.({ run, view, held: false, claim: async () => undefined }),
    read: async () => (await kube.get(pxcClusterKind, id)) ?? expect.unreachable(),
    async events() {
      const events = await kube.list(eventKind, { ...id, fieldSelector: `involvedObject.name=${id.name}` });
      return events.map(({ message }) => message).join("\n");
    },
  };
}

test.each([undefined, "disabled", "Never"])("asks nobody when apply is %s", async (apply) => {
  const cluster = await clusterWith({ apply });
  expect(await cluster.tend()).toEqual({});
  expect(asked).toEqual([]);
});

test("asks once a tick, and sets the images of the components that are on", async () => {
  const cluster = await clusterWith({ apply: "8.0-Recommended" });
  await cluster.tend();
  const changed = await cluster.read();
  expect((await cluster.tend())?.recheckMs).toBeGreaterThan(0);

  expect(asked).toEqual(["/versions/v1/pxc-operator/1.14.0/8.0-recommended?databaseVersion=8.0.36-28.1"]);
  expect(changed.spec).toMatchObject({
    pxc: { image: "image:8.0.41-32.1", size: 3 },
    haproxy: { image: "image:2.8.5" },
    proxysql: { image: "old" },
    pmm: { image: "image:2.44.0" },
  });
  expect(await cluster.read()).toEqual(changed);
});

test("waits for its first tick, and for a roll-out to end", async () => {
  for (const given of [{ due: false }, { state: "initializing" }]) {
    const cluster = await clusterWith({ apply: "latest" }, given);
    await cluster.tend();
    await cluster.tend();
    expect((await cluster.read()).metadata.annotations).toHaveProperty([VERSION_CHECK]);
  }
  expect(asked).toEqual([]);
});

test.each([
  ["recommended", "old"],
  ["8.0.35-27.1", "image:8.0.35-27.1"],
])("with apply %s, an older version leaves the image %s", async (apply, image) => {
  answer.body = answerWith(offer("8.0.35-27.1"));
  const cluster = await clusterWith({ apply });
  await cluster.tend();
  expect((await cluster.read()).spec?.pxc?.image).toBe(image);
});

test.each([
  ["status 500", { status: 500 }],
  ["status 302", { status: 302 }],
  ["no list of versions", { body: "<html>" }],
  ["no list of versions", { body: answerWith({ "8.0.41": { imagePath: "two words" } }) }],
  ["more than 1 MiB", { body: " ".repeat(2 * 1024 * 1024) }],
  ["offers 2 database versions", { body: answerWith(offer("8.0.40", "8.0.41")) }],
])("changes nothing and warns of %s (%#)", async (cause, change) => {
  answer = { ...answer, ...change };
  const cluster = await clusterWith({ apply: "latest" });
  await cluster.tend();
  await cluster.tend();
  expect(await cluster.events()).toContain(cause);
  expect([(await cluster.read()).metadata.generation, asked.length]).toEqual([1, 1]);
});

test.each([
  ["spec.upgradeOptions.schedule", { schedule: "" }, {}],
  ["spec.upgradeOptions.apply", { apply: "8.0 or newer" }, {}],
  ["spec.updateStrategy", {}, { updateStrategy: "OnDelete" }],
])("names %s when it stands in the way", async (field, options, more) => {
  const cluster = await clusterWith({ apply: "latest", ...options }, { more });
  expect(await cluster.tend()).toMatchObject({ warnings: [{ message: expect.stringContaining(field) }] });
  expect(asked).toEqual([]);
});
