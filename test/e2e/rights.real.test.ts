import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect } from "vitest";
import { parse } from "yaml";
import { poll } from "../../infra/stack/poll.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import type { Kind, KubeClient } from "../../shared/kube/kube-client.ts";
import * as marks from "../../shared/resources/annotations.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { hasEnded } from "../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { configMapKind } from "../../shared/resources/workloads.ts";
import { createAccount } from "../support/accounts.ts";
import { keysOf, operationsOn } from "../support/operations.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

/** It is on loopback, and nothing listens there. */
const ELSEWHERE = "http://127.0.0.1:9";

let world: World;
let neighbour: Sandbox;
let onCall: KubeClient;
let backup: Awaited<ReturnType<ReturnType<typeof operationsOn>["backUp"]>>;
let count = 0;

beforeAll(async () => {
  [world, neighbour] = await Promise.all([startWorld(), startSandbox()]);
  const page = readFileSync(new URL("../../docs/security.md", import.meta.url), "utf8");
  const account = await createAccount(world, "on-call");
  await account.grant(parse(/```yaml\n(rules:.*?)```/s.exec(page)?.[1] ?? "").rules);
  onCall = account.connect();
  await Promise.all([world.createMysql("db"), world.createPostgres("hippo")]);
  backup = await operationsOn(world, "db").backUp("s3");
});

afterAll(async () => {
  await world?.stop();
  await neighbour?.stop();
});

const create = (kind: Kind, spec: object, { name = `op-${++count}`, annotations = {} } = {}) =>
  onCall.create(kind, { metadata: { ...world.id(name), annotations }, spec });

/** The message of an operation on `db` that fails. */
async function refused(kind: Kind, spec: object) {
  const { metadata } = await create(kind, { pxcCluster: "db", ...spec });
  const { status } = await world.waitFor(kind as typeof backupKind, metadata.name, hasEnded);
  expect(status?.state).toBe("Failed");
  return JSON.stringify(status);
}

/** Creates an operation with this progress before any worker has seen it. */
async function forge(kind: Kind, spec: object, progress: object) {
  await world.stopWorker();
  const { metadata } = await create(kind, spec);
  const text = JSON.stringify({ uid: metadata.uid, since: new Date().toISOString(), ...progress });
  await onCall.patch(kind, metadata, {
    metadata: { annotations: { [marks.PROGRESS]: text }, finalizers: [marks.CLEANUP_FINALIZER] },
  });
  await world.startWorker();
  return metadata.name;
}

const UPGRADE = { postgresClusterName: "hippo", fromPostgresVersion: 14, toPostgresVersion: 18 };

async function heldFor(name: string) {
  const { status } = await world.waitFor(
    upgradeKind,
    name,
    ({ status }) => findCondition(status?.conditions, "Progressing")?.status === "False",
  );
  return findCondition(status?.conditions, "Progressing");
}

async function remove(name: string) {
  await onCall.delete(upgradeKind, world.id(name));
  await poll(`${name} to go`, async () => !(await world.kube.get(upgradeKind, world.id(name))));
}

const step = story("whoever is on call gets operations, and none of Refloat's other rights");

step("the Role gives no status, Secret or record of progress", async () => {
  const created = await create(drillKind, { pxcCluster: "none" });
  await expect(onCall.replaceStatus(drillKind, { ...created, status: {} })).rejects.toMatchObject({ status: 403 });
  await expect(onCall.get(secretKind, world.id("db-secrets"))).rejects.toMatchObject({ status: 403 });
  await expect(onCall.create(configMapKind, { metadata: world.id("x") })).rejects.toMatchObject({ status: 403 });
});

step("an operation sets only listed, literal variables", async () => {
  const secretKeyRef = { name: "payroll", key: "password" };
  for (const [variable, words] of [
    [{ name: "NODE_OPTIONS", value: "--import=data:text/javascript,1" }, "is NODE_OPTIONS"],
    [{ name: "HTTPS_PROXY", value: ELSEWHERE }, "is HTTPS_PROXY"],
    [{ name: "VERIFY_TLS", valueFrom: { secretKeyRef } }, "must have a plain word"],
    [{ name: "VERIFY_TLS", value: "$(AWS_SECRET_ACCESS_KEY)" }, "must have a plain word"],
  ] as const) {
    const containerOptions = { env: [{ name: "VERIFY_TLS", value: "false" }, variable] };
    const messages = await Promise.all([
      refused(backupKind, { storageName: "s3", containerOptions }),
      refused(restoreKind, { backupName: backup.name, containerOptions }),
    ]);
    for (const message of messages) expect(message).toContain(`spec.containerOptions.env[1] ${words}`);
  }
});

step("forged progress neither erases a held backup nor redirects a new one", async () => {
  await world.patch(pxcBackupKind, backup.name, { metadata: { annotations: { [marks.HOLD]: "audit" } } });
  const held = await keysOf(world.stores.s3, `${backup.folder}/`);
  const { notes } = readProgress(await world.get(pxcBackupKind, backup.name)) ?? {};
  const failure = { step: "copy", reason: "Forged", message: "Forged." };
  const name = await forge(
    backupKind,
    { pxcCluster: "db", storageName: "azure" },
    { step: "discard-parts", failure, notes },
  );

  const { status } = await world.waitFor(backupKind, name, hasEnded);
  expect(status).toMatchObject({ state: "Succeeded", destination: expect.stringMatching(/^azure:/) });
  expect(held).toContain(`${backup.folder}/manifest.json`);
  expect(await keysOf(world.stores.s3, `${backup.folder}/`)).toEqual(held);
});

step("a status that was won without an operation's beginning does not vouch for forged progress", async () => {
  const held = await keysOf(world.stores.s3, `${backup.folder}/`);
  const { notes } = readProgress(await world.get(pxcBackupKind, backup.name)) ?? {};
  const annotations = { [marks.IMPORTED]: "x", [marks.SAFETY_BACKUP]: "{}", [marks.HOLD]: "x" };
  const id = world.id("waiting");
  const metadata = { ...id, annotations, finalizers: [marks.DELETE_FINALIZERS[0]] };
  const { uid } = (await onCall.create(backupKind, { metadata, spec: { pxcCluster: "db" } })).metadata;
  await onCall.delete(backupKind, id);
  await world.waitFor(backupKind, id.name, ({ status }) => status?.error);

  const failure = { step: "copy", reason: "Forged", message: "Forged." };
  const progress = JSON.stringify({ uid, step: "discard-parts", since: new Date().toISOString(), failure, notes });
  const forged = { [marks.IMPORTED]: null, [marks.HOLD]: null, [marks.PROGRESS]: progress };
  await onCall.patch(backupKind, id, { metadata: { annotations: forged } });
  await poll("it to go", async () => !(await world.kube.get(backupKind, id)));
  expect(await keysOf(world.stores.s3, `${backup.folder}/`)).toEqual(held);
});

step("forged progress does not pause another namespace's cluster", async () => {
  const other = await neighbour.create(pxcClusterKind, "db", { pxc: { size: 1 } });
  const into = { ...neighbour.id("db"), uid: other.metadata.uid };
  const notes = { request: { into, backup: { keptBy: into.uid } } };
  const name = await forge(restoreKind, { pxcCluster: "db" }, { step: "stop", notes });

  expect((await world.waitFor(restoreKind, name, hasEnded)).status?.comments).toContain("Neither spec.backupName");
  expect(await neighbour.get(pxcClusterKind, "db")).toEqual(other);
});

step("forged progress does not skip an upgrade's gate", async () => {
  const before = await world.get(postgresClusterKind, "hippo");
  const cluster = { name: "hippo", uid: before.metadata.uid };
  const plan = { cluster, from: 14, to: 18, method: "Link", jobs: 1, driven: true, online: true };
  const name = await forge(upgradeKind, UPGRADE, { step: "stop", notes: { plan } });
  await onCall.patch(upgradeKind, world.id(name), { metadata: { annotations: { [marks.DRIVE]: "true" } } });

  await poll("the hold", async () => (await heldFor(name))?.reason === "PGClusterMissingRequiredAnnotation");
  expect((await world.get(postgresClusterKind, "hippo")).spec).toEqual(before.spec);
  await remove(name);
});

step("a permission is for one object, and is used up", async () => {
  const name = "hippo-18";
  const driven = { name, annotations: { [marks.DRIVE]: "true" } };
  const annotate = (annotations: object) => world.patch(postgresClusterKind, "hippo", { metadata: { annotations } });
  await annotate({ [marks.ALLOW_UPGRADE]: name });
  await create(upgradeKind, UPGRADE, { name });
  expect((await heldFor(name))?.reason).toBe("PGClusterNotShutdown");

  await remove(name);
  await create(upgradeKind, UPGRADE, driven);
  expect((await heldFor(name))?.message).toContain(`permitted another object named ${name}`);

  // It begins, and fails for want of a BackupPolicy.
  await annotate({ [marks.PERMITTED]: null });
  const ended = await world.waitFor(upgradeKind, name, ({ status }) => findCondition(status?.conditions, "Succeeded"));
  expect(findCondition(ended.status?.conditions, "Succeeded")?.message).toContain("permit it again");

  await remove(name);
  await create(upgradeKind, UPGRADE, driven);
  expect((await heldFor(name))?.message).toContain("To permit this upgrade, annotate");
  await remove(name);
});

step("an undo needs a permission, as a dry run too", async () => {
  const spec = { ...UPGRADE, toPostgresVersion: 13, undo: { upgradeName: "old" } };
  const { metadata } = await create(upgradeKind, spec, { annotations: { [marks.DRY_RUN]: "true" } });
  expect((await heldFor(metadata.name))?.reason).toBe("PGClusterMissingRequiredAnnotation");
});

step("a restore mounts only a backup's claim", async () => {
  expect(await refused(restoreKind, { backupSource: { destination: "pvc/datadir-payroll-0" } })).toContain(
    "names the claim datadir-payroll-0, which is not known to be a backup's",
  );
});

step("a storage's Secret goes only to that storage, and a token only where its Secret says", async () => {
  const { destination } = backup.status;
  const s3 = { ...world.storages.s3.s3, endpointUrl: ELSEWHERE };
  const azure = { ...world.storages.azure.azure, endpointUrl: ELSEWHERE };
  const stringData = { AWS_ACCESS_KEY_ID: "id", AWS_SECRET_ACCESS_KEY: "key", AWS_SESSION_TOKEN: "token" };
  await world.kube.create(secretKind, { metadata: world.id("token"), stringData });
  const requests = [
    { backupSource: { destination, s3 } },
    { backupSource: { destination, s3: { ...s3, credentialsSecret: undefined } } },
    { backupSource: { destination, s3: { ...s3, credentialsSecret: "token" } } },
    { backupSource: { destination: "azure://any/db-full", azure } },
    { backupName: backup.name, pitr: { type: "latest", backupSource: { azure } } },
  ];
  for (const message of await Promise.all(requests.map((request) => refused(restoreKind, request))))
    expect(message).toMatch(/backupSource would send .* to http:..127.0.0.1:9, as no storage/);

  const unchecked = { destination, s3: world.storages.s3.s3, verifyTLS: false };
  expect(await refused(restoreKind, { backupSource: unchecked })).toContain("without verifyTLS");

  const { endpointUrl } = world.storages.s3.s3;
  await world.patch(secretKind, "token", {
    metadata: { annotations: { [marks.ENDPOINTS]: `${ELSEWHERE}, ${endpointUrl}/` } },
  });
  const listed = { destination, s3: { ...world.storages.s3.s3, credentialsSecret: "token" } };
  expect(await refused(restoreKind, { backupSource: listed })).toMatch(/credentials/i);
});

step("a drill runs no SQL of its own", async () => {
  const checks = [{ name: "read", sql: "SELECT 1" }];
  expect(await refused(drillKind, { checks })).toContain("Move them to spec.drills.checks");
});
