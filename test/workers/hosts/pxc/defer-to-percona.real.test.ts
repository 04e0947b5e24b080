import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import type { Kind } from "../../../../shared/kube/kube-client.ts";
import { ADOPT } from "../../../../shared/resources/annotations.ts";
import { leaseKind, leaseTime } from "../../../../shared/resources/core.ts";
import { backupKind, pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../../../shared/resources/operations/restore.ts";
import { pgUpgradeKind, upgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { leavingToCrunchy } from "../../../../workers/hosts/crunchy/leave-to-crunchy.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";
import { story } from "../../../support/story.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { servicesOf } from "../../operations/upgrade/scene.ts";

let world: World;
let operatorHome: Sandbox;
let theirs: PxcCluster;

const renew = (renewed: number, lease = "08db1feb.percona.com") =>
  world.kube.apply(leaseKind, {
    metadata: operatorHome.id(lease),
    spec: { renewTime: leaseTime(new Date(renewed)) },
  });
const untilEvent = (kind: Kind, name: string, wanted: string) =>
  poll(`the Event ${wanted}`, async () => (await world.events(kind, name)).some(({ reason }) => reason === wanted));

beforeAll(async () => {
  operatorHome = await startSandbox();
  const home = operatorHome.namespace;
  world = await startWorld({ REFLOAT_PERCONA_NAMESPACES: home, REFLOAT_CRUNCHY_NAMESPACES: home });
  await renew(Date.now() + 3_600_000);
});

afterAll(async () => {
  await world?.stop();
  await operatorHome?.stop();
});

const step = story("Refloat leaves other controllers' objects alone");

step(
  "an operator in another namespace keeps its objects unwritten until its Lease lapses, and what it began is not taken up",
  async () => {
    const every = { name: "often", schedule: "@every 1s", storageName: "s3" };
    const spec = { pause: true, pxc: { size: 1 }, backup: { storages: world.storages, schedule: [every] } };
    const cluster = await world.create(pxcClusterKind, "db", spec);
    const labels = { app: "theirs" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "pxc", image: "pxc" }] } };
    await world.create(statefulSetKind, "theirs-pxc", { selector: { matchLabels: labels }, template });
    theirs = await world.create(pxcClusterKind, "theirs", spec);
    const waiting = await world.create(pxcBackupKind, "waiting", { pxcCluster: "db", storageName: "nowhere" });
    const created = await world.create(pxcRestoreKind, "begun", { pxcCluster: "db", backupName: "waiting" });
    const begun = await world.kube.replaceStatus(pxcRestoreKind, { ...created, status: { state: "Restoring" } });
    await world.create(backupPolicyKind, "db", {
      targetRef: { kind: cluster.kind, name: "db" },
      retention: { keep: 1 },
    });
    await world.create(backupKind, "ours", { pxcCluster: "db", storageName: "nowhere" });

    await world.waitFor(backupKind, "ours", ({ status }) => status?.state === "Failed");
    await world.waitFor(backupPolicyKind, "db", ({ status }) => status?.protection);
    await untilEvent(pxcClusterKind, "db", "LeftToPercona");
    await untilEvent(pxcBackupKind, "waiting", "LeftToPercona");
    expect(await world.get(pxcClusterKind, "db")).toEqual(cluster);
    expect(await world.kube.list(pxcBackupKind, { namespace: world.namespace })).toEqual([waiting]);

    await renew(Date.now() - 61_000);
    await world.waitFor(pxcClusterKind, "db", ({ status }) => status?.state === "paused");
    await world.waitFor(pxcBackupKind, "waiting", ({ status }) => status?.state === "Failed");
    await untilEvent(pxcRestoreKind, "begun", "Abandoned");
    expect(await world.get(pxcRestoreKind, "begun")).toEqual(begun);
  },
);

step("a cluster whose StatefulSet is not Refloat's stays unserved without a Lease, until it is adopted", async () => {
  const backups = async (pxcCluster: string) =>
    (await world.kube.list(pxcBackupKind, { namespace: world.namespace })).filter(
      ({ spec }) => spec?.pxcCluster === pxcCluster,
    );
  const asked = await world.create(pxcBackupKind, "asked", { pxcCluster: "theirs", storageName: "nowhere" });
  await untilEvent(pxcBackupKind, "asked", "LeftToPercona");
  await poll("the advice to adopt it", async () =>
    (await world.events(pxcClusterKind, "theirs")).some(({ message }) => message.includes(ADOPT)),
  );
  expect(await world.get(pxcClusterKind, "theirs")).toEqual(theirs);
  expect(await backups("theirs")).toEqual([asked]);

  await world.patch(pxcClusterKind, "theirs", { metadata: { annotations: { [ADOPT]: "true" } } });
  await world.waitFor(pxcClusterKind, "theirs", ({ status }) => status?.state === "paused");
  await world.waitFor(pxcBackupKind, "asked", ({ status }) => status?.state === "Failed");
});

step(
  "a PGUpgrade is left to Crunchy's controller, seen by its Lease or its writes, and an Upgrade is not",
  async () => {
    const lease = "cpk-leader-election-lease";
    await renew(Date.now() + 3_600_000, lease);
    const spec = { postgresClusterName: "hippo", fromPostgresVersion: 14, toPostgresVersion: 18 };
    const left = await world.create(pgUpgradeKind, "left", spec);
    await world.create(upgradeKind, "ours", spec);
    await untilEvent(pgUpgradeKind, "left", "LeftToCrunchy");
    await untilEvent(upgradeKind, "ours", "PGClusterNotFound");
    expect((await world.events(pgUpgradeKind, "left"))[0]?.message).toContain("create an Upgrade of refloat.dev");
    expect(await world.get(pgUpgradeKind, "left")).toEqual(left);

    await world.create(pgUpgradeKind, "written", spec);
    const entry = { manager: "pgupgrade-controller", operation: "Update", apiVersion: pgUpgradeKind.apiVersion };
    const managedFields = [{ ...entry, fieldsType: "FieldsV1", fieldsV1: { "f:status": {} } }];
    const written = await world.patch(pgUpgradeKind, "written", { metadata: { managedFields } });
    await renew(Date.now() - 61_000, lease);
    await untilEvent(pgUpgradeKind, "left", "PGClusterNotFound");
    const reconcile = leavingToCrunchy(async () => expect.fail("Refloat took it up"), servicesOf(world), []);
    await reconcile({ kind: pgUpgradeKind.kind, ...world.id("written") });
    expect(await world.get(pgUpgradeKind, "written")).toEqual(written);
  },
);
