import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test } from "vitest";
import { currentBuild } from "../../infra/bootstrap/build.mjs";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { serviceKind } from "../../shared/resources/workloads.ts";
import { openLedger } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { interruptSelftest, inventory, resultsOf } from "../support/selftest.ts";
import { shellIn } from "../support/shell.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { galeraSpec } from "./support/galera-spec.ts";
import { VALKEY_IMAGE } from "./support/images/names.ts";
import { kubeconfigOf, NODE_ADDRESS, S3 } from "./support/node/layout.ts";
import { startPerconaStandIn } from "./support/percona-stand-in.ts";
import { kubectl, node } from "./support/test-node.ts";

const NAME = "cluster1";
const ALL_OK = { start: "ok", backup: "ok", restore: "ok", rejoin: "ok", "clean-up": "ok" };
/** As OpenShift would assign them. */
const ASSIGNED = { runAsUser: 1_000_680_000, runAsGroup: 0 };

let world: ClusterWorld;
let home: string;
let shell: ReturnType<typeof shellIn>;

beforeEach(async () => {
  world = await startClusterWorld({ pod: { securityContext: ASSIGNED } });
  home = mkdtempSync(join(tmpdir(), "refloat-user-"));
  mkdirSync(join(home, "bin"));
  symlinkSync(join(await currentBuild(), "refloat.mjs"), join(home, "bin", "refloat"));
  shell = shellIn(home, { KUBECONFIG: kubeconfigOf(node.dir) });
});
afterEach(async () => {
  await world?.stop();
  rmSync(home, { recursive: true });
});

/** With the namespaces and volumes of any selftest. */
async function everything() {
  const outside = await kubectl("get", "namespaces,persistentvolumes", "--no-headers");
  const store = await world.openStore("s3");
  const own = await inventory(world.kube, world.namespace, [store]).finally(() => store.close());
  return [...own, ...outside.split("\n").filter((line) => line.includes("selftest"))];
}

/** A selftest needs only the database's spec, so a paused one saves its servers. */
async function createPaused(overrides: object = {}) {
  const spec = galeraSpec(NAME, world.storages, { pause: true, ...overrides });
  await world.kube.create(pxcClusterKind, { metadata: world.id(NAME), spec });
  await world.kubectl("wait", `pxc/${NAME}`, "--for=jsonpath={.status.state}=paused", "--timeout=2m");
}

test("beside Percona's operator it passes in a namespace of its own, and leaves the database and its backups as they were", async () => {
  // As in Percona's samples, the storage is a Service's short name.
  const ports = [{ port: S3.port }];
  await world.kube.create(serviceKind, { metadata: world.id("minio"), spec: { ports } });
  await world.kube.create(
    { apiVersion: "v1", kind: "Endpoints", plural: "endpoints" },
    { metadata: world.id("minio"), subsets: [{ addresses: [{ ip: NODE_ADDRESS }], ports }] },
  );
  const s3 = { type: "s3", s3: { ...world.storages.s3.s3, endpointUrl: `http://minio:${S3.port}` } };
  const overrides = { unsafeFlags: { pxcSize: true }, pxc: { size: 1 } };
  const operator = await startPerconaStandIn(world, NAME, galeraSpec(NAME, { s3 }, overrides));
  onTestFinished(() => operator.stop());
  await world.galeraReady(NAME);
  const ledger = await openLedger(() => world.connect(NAME, 0));
  await ledger.add();
  await shell.ok(`refloat backup ${NAME} -n ${world.namespace}`);
  await world.waitFor("its task to go", async () => !(await world.kubectl("get", "pods")).includes("backup"));
  const before = await everything();

  const report = await shell.json(`refloat selftest ${NAME} -n ${world.namespace} --yes`);

  expect(resultsOf(report)).toEqual(ALL_OK);
  expect(report.facts).toMatchObject({
    platform: expect.stringContaining("beside"),
    server: expect.stringContaining("MariaDB"),
  });
  expect(await everything()).toEqual(before);
  await ledger.expectEveryCommit();
  await operator.stop();
});

test("in the database's namespace, Ctrl-C in the middle of the restore removes everything", async () => {
  await createPaused(archivingTo("s3"));
  const before = await everything();

  const { code, report } = await interruptSelftest(shell, world, NAME);

  expect(resultsOf(report)).toEqual({ ...ALL_OK, restore: "failed", rejoin: "skipped" });
  expect([code, report.result]).toEqual([130, "interrupted"]);
  expect(await everything()).toEqual(before);
});

test("on a broken image it fails with the cause, and removes everything", async () => {
  await createPaused({ pxc: { image: VALKEY_IMAGE } });
  const before = await everything();

  const { code, stdout } = await shell.run(`refloat selftest ${NAME} -n ${world.namespace} --yes`);

  expect(stdout).toMatch(
    /^Selftest failed\.\n.*^FAILED +start [^\n]*The image has no MariaDB or Percona.*^ok +clean-up.*^Log of selftest-/ms,
  );
  expect(code).toBe(1);
  expect(await everything()).toEqual(before);
});

test("the report of a server that quotes a secret from its settings does not", async () => {
  const stringData = { "my.cnf": "[mysqld]\nno_such_password=hunter-twenty-two\n" };
  await world.kube.create(secretKind, { metadata: world.id(`${NAME}-pxc`), stringData });
  await createPaused();
  const before = await everything();

  const { code, stdout } = await shell.run(`refloat selftest ${NAME} -n ${world.namespace} --yes`);

  expect(stdout).toContain("no_such_password=[redacted]");
  expect([code, stdout.includes("hunter")]).toEqual([1, false]);
  expect(await everything()).toEqual(before);
});
