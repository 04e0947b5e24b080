import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { connectKube } from "../../../shared/kube/connect.ts";
import { recordEvent } from "../../../shared/kube/events.ts";
import type { Kind, KubeObject } from "../../../shared/kube/kube-client.ts";
import type { Watcher, WatchOptions } from "../../../shared/kube/watch.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { crdKind } from "../../../shared/resources/crds.ts";
import { pxcBackupKind } from "../../../shared/resources/operations/backup.ts";
import { naming } from "../../../shared/resources/operations/database-fields.ts";
import { pxcRestoreKind } from "../../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { capturedLog } from "../../support/captured-log.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { startApiProxy } from "./api-proxy.ts";

const configMapKind: Kind = { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps" };
let box: Sandbox;

beforeAll(async () => {
  box = await startSandbox();
});
afterAll(() => box.stop());

const createMap = (name: string, group: string) =>
  box.kube.create(configMapKind, { metadata: { ...box.id(name), labels: { group } } });

function watch(kube: Watcher, group: string, options: Partial<WatchOptions<KubeObject>> = {}, kind = configMapKind) {
  const { log, warnings } = capturedLog();
  const seen: string[] = [];
  const onObject = (object: KubeObject) => seen.push(object.metadata.name);
  const scope = { namespace: box.namespace, labelSelector: `group=${group}` };
  const running = kube.watch(kind, { ...scope, log, resyncMs: 3_600_000, onObject, ...options });
  onTestFinished(() => running.stop());
  return { running, seen, warnings };
}

const isWatch = (url: URL) => url.searchParams.has("watch");

describe("the client", () => {
  it("lists one database's objects alone, whatever its name holds", async () => {
    const names = ["db", "db,spec.pxcCluster!=x", "a=b\\"];
    for (const [n, pxcCluster] of names.entries()) await box.create(pxcBackupKind, `of-${n}`, { pxcCluster });
    for (const [n, name] of names.entries()) {
      const found = await box.kube.list(pxcBackupKind, naming(box.id(name), "pxc"));
      expect(found.map(({ metadata }) => metadata.name)).toEqual([`of-${n}`]);
    }
    // A field that the CRD cannot select by leaves the choice to the caller.
    expect(await box.kube.list(pxcBackupKind, naming(box.id("db"), "postgres"))).toHaveLength(3);
  });

  it("keeps unknown fields at every level, and refuses a stale write", async () => {
    const spec = {
      future: [1],
      pxc: { size: 3, future: { a: true } },
      backup: { storages: { s: { s3: { future: "x" } } } },
    };
    const created = await box.create(pxcClusterKind, "kept", spec);
    const status = { state: "ready", pxc: { size: 3, future: 1 } };
    await box.kube.replaceStatus(pxcClusterKind, { ...created, status });
    const stored = await box.get(pxcClusterKind, "kept");
    expect([stored.spec, stored.status]).toEqual([spec, status]);

    await expect(box.kube.replaceStatus(pxcClusterKind, created)).rejects.toMatchObject({ status: 409 });
    const preconditions = { resourceVersion: created.metadata.resourceVersion };
    await expect(box.kube.delete(pxcClusterKind, box.id("kept"), { preconditions })).rejects.toMatchObject({
      status: 409,
    });
    await box.kube.delete(pxcClusterKind, box.id("kept"));
    await box.kube.delete(pxcClusterKind, box.id("kept"));
    expect(await box.kube.get(pxcClusterKind, box.id("kept"))).toBeUndefined();
  });

  it("stores a restore with a mistyped target or no spec, so that its status can refuse it", async () => {
    const spec = { pitr: { type: "yesterday", date: "03/01 noon" } };
    expect((await box.create(pxcRestoreKind, "mistyped", spec)).spec).toEqual(spec);
    expect((await box.kube.create(pxcRestoreKind, { metadata: box.id("bare") })).spec).toBeUndefined();
    await expect(box.create(pxcRestoreKind, "typed", { pxcCluster: 1 })).rejects.toThrow(/spec.pxcCluster.*string/);
  });

  it("takes a name that no object can have for a missing object, and never for the whole collection", async () => {
    await createMap("bystander", "names");
    for (const name of ["", ".", "..", "a/b", "100%", "No such?"]) {
      expect(await box.kube.get(configMapKind, box.id(name))).toBeUndefined();
      await box.kube.delete(configMapKind, box.id(name));
    }
    expect(await box.kube.get(configMapKind, box.id("bystander"))).toBeDefined();
  });

  it("uses one connection for many requests, and waits when told to slow down", async () => {
    const proxy = await startApiProxy(box);
    proxy.intercept = (_, response) => proxy.requests.length === 2 && response.writeHead(429).end();
    for (const name of ["a", "b", "c"]) await proxy.kube.apply(configMapKind, { metadata: box.id(name) });
    expect([proxy.requests.length, proxy.connections]).toEqual([4, 1]);
  });

  it("picks up a token that was rotated on disk", async () => {
    const tokenFile = join(box.home, "token");
    writeFileSync(tokenFile, "first");
    const proxy = await startApiProxy(box, { "auth-provider": { name: "tokenFile", config: { tokenFile } } });
    await proxy.kube.get(configMapKind, box.id("a"));
    writeFileSync(tokenFile, "second");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 120_000 });
    onTestFinished(() => void vi.useRealTimers());
    await proxy.kube.get(configMapKind, box.id("a"));
    expect(proxy.requests.map(({ authorization }) => authorization)).toEqual(["Bearer first", "Bearer second"]);
  });

  it("gives up on a server that never ends its answer", async () => {
    const proxy = await startApiProxy(box);
    proxy.intercept = (_, response) => response.write("{");
    await expect(proxy.kube.get(configMapKind, box.id("a"))).rejects.toThrow(/API server at .*no answer within 15 s/);
  });

  it("refuses a kubeconfig that is missing or broken, without quoting it", () => {
    const broken = join(box.home, "broken");
    writeFileSync(broken, "users: [\n token: hunter2\n}");
    expect(() => connectKube(broken)).toThrow(/^Cannot read the kubeconfig(?!.*hunter2).*Set KUBECONFIG/s);
    expect(() => connectKube(join(box.home, "none"))).toThrow(/ENOENT.*Set KUBECONFIG/);
  });

  it("names the Secret or the key that is missing", async () => {
    await box.kube.create(secretKind, { metadata: box.id("s"), stringData: { user: "zoë" } });
    expect(await box.readSecret({ secretName: "s", secretKey: "user" })).toBe("zoë");
    expect(await box.readSecret({ secretName: "none", secretKey: "user", optional: true })).toBeUndefined();
    await expect(box.readSecret({ secretName: "s", secretKey: "pin" })).rejects.toThrow(/"s" .* has no key pin/);
    await expect(box.readSecret({ secretName: "none", secretKey: "pin" })).rejects.toMatchObject({
      reason: "SecretMissing",
      message: expect.stringMatching(/"none" does not exist .* key pin/),
    });
  });

  it("records an Event for an object with the longest name, and only logs one that cannot be written", async () => {
    const { log, warnings } = capturedLog();
    const backup = await box.create(pxcBackupKind, "b".repeat(253), {});
    const note = { type: "Normal", reason: "Started", message: "It began." } as const;
    await recordEvent(box.kube, backup, note, log);
    expect(await box.events(pxcBackupKind, backup.metadata.name)).toMatchObject([note]);
    await recordEvent(box.kube, { ...backup, metadata: { ...backup.metadata, namespace: "none" } }, note, log);
    expect(warnings).toEqual([expect.stringMatching(/^Cannot record an Event/)]);
  });
});

describe("a watch", () => {
  it("lists page by page, then tells of each addition, change and deletion", async () => {
    const names = Array.from({ length: 260 }, (_, index) => `page-${1000 + index}`);
    for (const name of names) await createMap(name, "paged");
    const proxy = await startApiProxy(box);
    const { seen, running } = watch(proxy.kube, "paged");
    await until(() => expect(running.problem()).toBeUndefined());
    expect(seen.splice(0)).toEqual(names);
    expect(proxy.requests.map(({ url }) => url.searchParams.has("continue"))).toEqual([false, true, false]);
    const listed = await box.kube.list(configMapKind, { namespace: box.namespace, labelSelector: "group=paged" });
    expect(listed.map(({ kind, metadata }) => [kind, metadata.name])).toEqual(names.map((name) => ["ConfigMap", name]));

    await createMap("other", "not-watched");
    await createMap("added", "paged");
    await box.patch(configMapKind, "page-1000", { data: { text: "é".repeat(200_000) } });
    await box.kube.delete(configMapKind, box.id("page-1001"));
    await until(() => expect(seen).toEqual(["added", "page-1000", "page-1001"]));
  });

  it("goes on from its position after an outage, which it reports once", async () => {
    await createMap("before", "outage");
    const proxy = await startApiProxy(box);
    const { seen, running, warnings } = watch(proxy.kube, "outage");
    await until(() => expect(running.problem()).toBeUndefined());
    proxy.intercept = (_, response) => response.writeHead(503).end("away");
    proxy.dropConnections();
    await createMap("during", "outage");
    await until(() => expect(proxy.requests.length).toBeGreaterThan(4));
    expect(running.problem()).toBe("ConfigMap: The API server answered 503: away");
    proxy.intercept = () => false;
    await until(() => expect(seen).toEqual(["before", "during"]));
    expect(running.problem()).toBeUndefined();
    expect(warnings.filter((warning) => warning.includes("503"))).toHaveLength(1);
  });

  it("lists again when its position has expired, and tells of what was deleted meanwhile", async () => {
    await createMap("doomed", "expired");
    await createMap("staying", "expired");
    const proxy = await startApiProxy(box);
    const { seen, running } = watch(proxy.kube, "expired");
    await until(() => expect(running.problem()).toBeUndefined());
    proxy.intercept = (_, response) => response.destroy();
    proxy.dropConnections();
    await box.kube.delete(configMapKind, box.id("doomed"));
    seen.length = 0;
    // A young server has forgotten no position yet, so the proxy answers as an old one does.
    proxy.intercept = (_, response) => {
      proxy.intercept = () => false;
      return response.end(
        `${JSON.stringify({ type: "ERROR", object: { code: 410, message: "too old resource version" } })}\n`,
      );
    };
    await until(() => expect(seen).toEqual(["staying", "doomed"]));
  });

  it("hangs up on a silent connection, and goes on from the last bookmark", async () => {
    const proxy = await startApiProxy(box);
    const bookmark = { type: "BOOKMARK", object: { metadata: { resourceVersion: "987654321" } } };
    proxy.intercept = (url, response) => isWatch(url) && response.write(`${JSON.stringify(bookmark)}\n`);
    const { seen, running } = watch(proxy.kube, "silent", { idleMs: 200 });
    await until(() =>
      expect(Object.fromEntries(proxy.requests.at(-1)?.url.searchParams ?? [])).toMatchObject({
        allowWatchBookmarks: "true",
        resourceVersion: "987654321",
      }),
    );
    expect(seen).toEqual([]);
    proxy.intercept = isWatch;
    await until(() => expect(running.problem()).toMatch(/no answer within 0.2 s/));
  });

  it("tells of unchanged objects again, periodically and when asked", async () => {
    await createMap("still", "resync");
    const periodic = watch(box.kube, "resync", { resyncMs: 100 });
    const asked = watch(box.kube, "resync");
    await until(() => expect(periodic.seen.length).toBeGreaterThan(2));
    await until(() => expect(asked.seen).toEqual(["still"]));
    asked.running.resync();
    await until(() => expect(asked.seen).toEqual(["still", "still"]));
    expect([...periodic.warnings, ...asked.warnings]).toEqual([]);
  });

  it("says once that a CRD is missing, and follows its objects when it comes", async () => {
    const group = `${box.namespace}.test`;
    const kind = { apiVersion: `${group}/v1`, kind: "Late", plural: "lates" };
    const proxy = await startApiProxy(box);
    const { seen, running, warnings } = watch(proxy.kube, "late", {}, kind);
    await until(() => expect(proxy.requests.length).toBeGreaterThan(2));
    expect(warnings).toEqual(["The CRD of Late is not installed; waiting for it"]);
    expect(running.problem()).toBeUndefined();
    expect(await box.kube.list(kind)).toEqual([]);

    const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
    const spec = { group, scope: "Namespaced", names: { kind: "Late", plural: "lates" }, versions };
    const crd = await box.kube.create(crdKind, { metadata: { name: `lates.${group}` }, spec });
    onTestFinished(() => box.kube.delete(crdKind, crd.metadata));
    await until(() => box.kube.create(kind, { metadata: { ...box.id("first"), labels: { group: "late" } } }));
    await until(() => expect(seen).toEqual(["first"]));
  });
});
