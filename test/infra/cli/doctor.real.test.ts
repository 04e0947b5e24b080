import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { storageEnv } from "../../../infra/stack/env-file.ts";
import { homeAt } from "../../../infra/stack/home.ts";
import { linkCommands } from "../../../infra/stack/refloat-processes.ts";
import { grantTo } from "../../../shared/api/upgrade-permission.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { upgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { deploymentKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { readPlain } from "../../../workers/hosts/statefulset/plain-stateful-set.ts";
import { lackOfPermission } from "../../../workers/operations/upgrade/gate/permission.ts";
import { keysOf } from "../../support/operations.ts";
import { programs } from "../../support/programs.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { shellIn } from "../../support/shell.ts";

const rbac = (kind: string) => ({ apiVersion: "rbac.authorization.k8s.io/v1", kind, plural: `${kind.toLowerCase()}s` });

let sandbox: Sandbox;
let shell: ReturnType<typeof shellIn>;
let n: string;

beforeAll(async () => {
  sandbox = await startSandbox();
  const { home, servers, redisUrl, namespace, storages, kube } = sandbox;
  linkCommands(homeAt(home), await currentBuild(), programs);
  shell = shellIn(home, { KUBECONFIG: servers.kubeconfig, REFLOAT_REDIS_URL: redisUrl, ...storageEnv(servers) });
  n = `-n ${namespace}`;
  await kube.create(secretKind, {
    metadata: sandbox.id("wrong"),
    stringData: { AWS_ACCESS_KEY_ID: "a", AWS_SECRET_ACCESS_KEY: "b" },
  });
  const s3 = (change: object) => ({ type: "s3", s3: { ...storages.s3.s3, ...change } });
  const broken = { locked: s3({ credentialsSecret: "wrong" }), absent: s3({ bucket: `${namespace}-absent` }) };
  await sandbox.create(pxcClusterKind, "db", { backup: { storages: { ...storages, ...broken } } });
});
afterAll(() => sandbox.stop());

async function doctor(line = `refloat doctor ${n}`) {
  const { code, stdout, stderr } = await shell.run(`${line} -o json`);
  expect(stdout, stderr).not.toBe("");
  const checks = JSON.parse(stdout).items.map(({ name, result, message }) => [name, `${result}: ${message}`]);
  return { code, ...Object.fromEntries(checks) };
}

test("doctor tells working storages from wrong credentials and a missing bucket, and leaves nothing behind", async () => {
  expect(await doctor()).toMatchObject({
    code: 1,
    CRDs: expect.stringMatching(/^ok/),
    Redis: expect.stringMatching(/^ok/),
    "your RBAC": expect.stringMatching(/^ok/),
    "db: storage s3": expect.stringMatching(/^ok: Wrote, read, listed and deleted/),
    "db: storage azure": expect.stringMatching(/^ok/),
    "db: storage locked": expect.stringMatching(/^failed.*in Secret "wrong"/),
    "db: storage absent": expect.stringMatching(/^failed.*does not exist.*Create it/),
  });
  expect(await doctor(`refloat doctor azure://${sandbox.bucket}`)).toMatchObject({ code: 0 });
  const wrongKey = await doctor(`AWS_SECRET_ACCESS_KEY=b refloat doctor s3://${sandbox.bucket}`);
  expect(wrongKey).toMatchObject({ code: 1, bucket: expect.stringContaining("in the environment") });
  expect([...(await keysOf(sandbox.stores.s3)), ...(await keysOf(sandbox.stores.azure))]).toEqual([]);
  const wrongPassword = await doctor(`REFLOAT_REDIS_PASSWORD=wrong refloat doctor ${n}`);
  expect(wrongPassword.Redis).toMatch(/^failed.*WRONGPASS.*REFLOAT_REDIS_PASSWORD/);
});

test("doctor names the right that Refloat's worker lacks, and the pod that is not ready", async () => {
  const { kube, namespace, id } = sandbox;
  const labels = { "app.kubernetes.io/name": "refloat", "app.kubernetes.io/component": "worker" };
  const pod = {
    metadata: { labels },
    spec: { serviceAccountName: "worker", containers: [{ name: "worker", image: "x" }] },
  };
  await sandbox.create(deploymentKind, "worker", { selector: { matchLabels: labels }, template: pod }, { labels });
  const rules = parse(readFileSync("infra/chart/rules/worker.yaml", "utf8")).filter(
    ({ resources }) => !resources.includes("pods/log"),
  );
  await kube.create(rbac("Role"), { metadata: id("worker"), rules });
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "worker" };
  await kube.create(rbac("RoleBinding"), {
    metadata: id("worker"),
    roleRef,
    subjects: [{ kind: "ServiceAccount", name: "worker", namespace }],
  });
  await expect.poll(doctor, { timeout: 60_000 }).toMatchObject({
    "RBAC of the worker": expect.stringContaining("worker may not: get pods/log. Upgrade the Helm release"),
    "Deployment worker": expect.stringMatching(/^failed: No pod is ready/),
  });
});

test("a context's user and namespace apply, and a user without rights is told which are missing", async () => {
  const context = JSON.parse(await shell.ok("kubectl config view --minify -o json")).contexts[0].context;
  await shell.ok(`cp "$KUBECONFIG" config && export KUBECONFIG=config && kubectl create serviceaccount guest ${n} &&
    kubectl config set-credentials guest --token "$(kubectl create token guest ${n})" &&
    kubectl config set-context guest --cluster ${context.cluster} --user guest --namespace ${sandbox.namespace}`);
  const guest = "--kubeconfig config --context guest";
  const found = await doctor(`refloat doctor ${guest}`);
  expect(found["your RBAC"]).toContain(
    `warning: In namespace ${sandbox.namespace} you may not: get perconaxtradbclusters`,
  );
  expect(await shell.run(`refloat backup db ${guest}`)).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("forbidden"),
  });
});

test("upgrade takes a StatefulSet that has a policy, and ties the permission on it to the new object", async () => {
  const labels = { app: "pg" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "pg", image: "x" }] } };
  await sandbox.create(statefulSetKind, "pg", { selector: { matchLabels: labels }, template });
  const upgrade = `refloat upgrade pg ${n} --to 18 --name pg-18 --yes --no-wait`;
  expect(await shell.run(upgrade)).toMatchObject({ code: 3, stderr: expect.stringContaining("no BackupPolicy") });
  await sandbox.create(backupPolicyKind, "pg", { targetRef: { kind: "StatefulSet", name: "pg" } });
  await shell.ok(`${upgrade} --from 14`);
  expect((await sandbox.get(upgradeKind, "pg-18")).spec).toMatchObject({
    fromPostgresVersion: 14,
    toPostgresVersion: 18,
  });
  expect((await sandbox.get(statefulSetKind, "pg")).metadata.annotations).toEqual({
    "refloat.dev/allow-upgrade": "pg-18",
    "refloat.dev/permitted": grantTo(await sandbox.get(upgradeKind, "pg-18")),
  });
  const second = await shell.run(`${upgrade} --from 14 --name another`);
  expect(second).toMatchObject({ code: 3, stderr: expect.stringContaining("pg-18 of pg has not ended") });
});

test("upgrade permits a rehearsal in an image of its own, and nothing else of that name", async () => {
  const labels = { app: "tried" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "pg", image: "x" }] } };
  await sandbox.create(statefulSetKind, "tried", { selector: { matchLabels: labels }, template });
  await sandbox.create(backupPolicyKind, "tried", { targetRef: { kind: "StatefulSet", name: "tried" } });
  const rehearse = `refloat upgrade tried ${n} --from 14 --to 18 --rehearse --no-wait`;
  await shell.ok(rehearse);
  await sandbox.create(upgradeKind, "taken", {
    postgresClusterName: "another",
    fromPostgresVersion: 14,
    toPostgresVersion: 18,
  });
  const untouched = await sandbox.get(statefulSetKind, "tried");
  const refused = await shell.run(`refloat upgrade tried ${n} --from 14 --to 18 --yes --name taken`);
  expect(refused).toMatchObject({ code: 3, stderr: expect.stringContaining("already exists") });
  // The same resourceVersion shows that no permission was there at any moment, for an interruption to leave.
  expect(await sandbox.get(statefulSetKind, "tried")).toEqual(untouched);

  await shell.ok(`${rehearse} --image own --name check`);
  const database = readPlain(await sandbox.get(statefulSetKind, "tried"), []);
  const rehearsal = await sandbox.get(upgradeKind, "check");
  expect(lackOfPermission(rehearsal, database, "it")).toBeUndefined();
  const madeReal = { ...rehearsal, metadata: { ...rehearsal.metadata, annotations: {} } };
  expect(lackOfPermission(madeReal, database, "it")).toContain("permitted another object");
  const second = await shell.run(`${rehearse} --image own`);
  expect(second).toMatchObject({ code: 3, stderr: expect.stringContaining("check of tried has not ended") });
});

test("an operation that is not waited for goes on, with its own exit code", async () => {
  const { code, stderr } = await shell.run(`refloat backup db ${n} --name late --timeout 1s`);
  expect([code, stderr]).toEqual([5, expect.stringContaining(`refloat logs late -f ${n}`)]);
  expect(await shell.ok(`refloat drill db ${n} --name later --no-wait`)).toBe("drill.refloat.dev/later created\n");
  expect(await shell.ok(`refloat status ${n}`)).toMatch(/late +Backup +Pending/);
});
