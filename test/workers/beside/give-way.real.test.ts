import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../infra/stack/poll.ts";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import { backupPolicyKind } from "../../../shared/resources/backup-policy.ts";
import { leaseKind, leaseTime } from "../../../shared/resources/core.ts";
import { backupKind, pxcBackupKind } from "../../../shared/resources/pxc-backup.ts";
import { pxcClusterKind } from "../../../shared/resources/pxc-cluster.ts";
import { pxcRestoreKind } from "../../../shared/resources/pxc-restore.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { startWorld, type World } from "../../support/world.ts";

let world: World;
let operatorHome: Sandbox;

const renew = (renewed: number) =>
  world.kube.apply(leaseKind, {
    metadata: operatorHome.id("08db1feb.percona.com"),
    spec: { renewTime: leaseTime(new Date(renewed)) },
  });
const untilEvent = (kind: Kind, name: string, wanted: string) =>
  poll(`the Event ${wanted}`, async () => (await world.events(kind, name)).some(({ reason }) => reason === wanted));

beforeAll(async () => {
  operatorHome = await startSandbox();
  world = await startWorld({ REFLOAT_PERCONA_NAMESPACES: operatorHome.namespace });
  await renew(Date.now() + 3_600_000);
});

afterAll(async () => {
  await world?.stop();
  await operatorHome?.stop();
});

test("an operator in another namespace keeps its objects unwritten until its Lease lapses, and what it began is not taken up", async () => {
  const every = { name: "often", schedule: "@every 1s", storageName: "s3" };
  const spec = { pause: true, pxc: { size: 1 }, backup: { storages: world.storages, schedule: [every] } };
  const cluster = await world.create(pxcClusterKind, "db", spec);
  const waiting = await world.create(pxcBackupKind, "waiting", { pxcCluster: "db", storageName: "nowhere" });
  const created = await world.create(pxcRestoreKind, "begun", { pxcCluster: "db", backupName: "waiting" });
  const begun = await world.kube.replaceStatus(pxcRestoreKind, { ...created, status: { state: "Restoring" } });
  await world.create(backupPolicyKind, "db", { targetRef: { kind: cluster.kind, name: "db" }, retention: { keep: 1 } });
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
});
