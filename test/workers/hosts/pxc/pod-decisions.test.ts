import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { parseQuantity } from "../../../../shared/kube/quantity.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { CLUSTER_FIELDS, KUBERNETES_FIELDS } from "../../../../shared/resources/percona/served-fields.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { proxySize, specProblems } from "../../../../workers/hosts/pxc/cluster/spec-rules.ts";
import { tunedSettings } from "../../../../workers/hosts/pxc/pods/memory-tuning.ts";
import { PRINT_CREDENTIALS } from "../../../../workers/hosts/pxc/pods/pmm.ts";
import { timed } from "../../../../workers/hosts/pxc/pods/user-parts.ts";
import { proxyFindings } from "../../../../workers/hosts/pxc/proxies/proxy-status.ts";
import { unservedFields } from "../../../../workers/runtime/unserved-fields.ts";

const MIB = 2 ** 20;
const clusterWith = (spec: object, status?: object) =>
  ({ metadata: { name: "db", namespace: "shop" }, spec, status }) as PxcCluster;

test("quantities are read as Kubernetes reads them", () => {
  const read = ["6Gi", "0.1G", "1Ki", "2k", "1500m", "1e3", "1E", 7, "", "1GB", "1.2.3", undefined].map(parseQuantity);
  expect(read).toEqual([6 * 1024 * MIB, 1e8, 1024, 2000, 1.5, 1000, 1e18, 7, ...Array(4).fill(undefined)]);
});

test.each([
  ["200Mi", 100, 151],
  ["1G", 384, 151],
  ["2Gi", 1024, 170],
  ["4Gi", 3072, 341],
  ["30G", 20_480, 2384],
])("a limit of %s gives a buffer pool of %i MiB and %i connections", (limit, pool, connections) => {
  expect(tunedSettings(Number(parseQuantity(limit)))).toEqual({ bufferPool: pool * MIB, connections });
});

test("a user times a probe, but cannot change what it asks", () => {
  const probe = { httpGet: { path: "/ready" }, periodSeconds: 1 };
  const given = { exec: { command: ["true"] }, periodSeconds: 30 };
  expect(timed(probe, given, 15)).toEqual({ ...probe, periodSeconds: 30, initialDelaySeconds: 15 });
});

test.each([
  [{ haproxy: { enabled: true } }, "spec.haproxy.image"],
  [{ proxysql: { enabled: true, image: "p", volumeSpec: { persistentVolumeClaim: {} } } }, "requests.storage"],
  [{ backup: { pitr: { enabled: true, storageName: "constructor" } } }, "spec.backup.pitr.storageName"],
  [{ backup: { storages: { a: {} }, schedule: [{ storageName: "a" }, { storageName: "b" }] } }, "schedule[1]"],
])("%j has one problem, in %s", (spec, field) => {
  expect(specProblems(clusterWith(spec)).map(({ message }) => message)).toEqual([expect.stringContaining(field)]);
});

test("one proxy becomes two, unless the user allows it", () => {
  const sizes = [{}, { unsafeFlags: { proxySize: true } }, { allowUnsafeConfigurations: true }].map((flags) =>
    proxySize(clusterWith({ ...flags, haproxy: { size: 1 } }), "haproxy"),
  );
  expect(sizes).toEqual([2, 1, 1]);
});

test("the host moves to a new proxy once a pod is ready", () => {
  const statefulSet = { spec: { template: { spec: { containers: [] } } } } as unknown as StatefulSet;
  const found = (host: string, ready: number) =>
    proxyFindings(clusterWith({}, { host, pxc: { version: "1" } }), "haproxy", {
      ...{ statefulSet, membersHost: "db-pxc.shop" },
      pods: { ready, problems: ["No image."] },
    });
  expect(found("db-pxc.shop", 0)).toMatchObject({ status: { host: "db-pxc.shop" }, pending: ["No image."] });
  expect(found("db-pxc.shop", 1).status?.host).toBe("db-haproxy.shop");
  expect(found("db-haproxy.shop", 0).status?.host).toBe("db-haproxy.shop");
});

test("a block that is switched off raises no warning about its fields", () => {
  const served = Object.keys({ ...CLUSTER_FIELDS, ...KUBERNETES_FIELDS });
  const unserved = (enabled: boolean) => unservedFields({ pmm: { enabled, runtimeClassName: "kata" } }, served);
  expect([unserved(false), unserved(true)]).toEqual([[], ["spec.pmm.runtimeClassName"]]);
});

test("PMM's credentials file holds the password as it is", () => {
  const password = "a\"b\\c'%s $HOME &\té😀\r\n";
  const text = execFileSync("sh", ["-c", PRINT_CREDENTIALS], { env: { ...process.env, DB_PASSWORD: password } });
  expect(JSON.parse(text.toString())).toEqual({ username: "monitor", password });
});
