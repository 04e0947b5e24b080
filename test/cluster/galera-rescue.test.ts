import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { type Entry, type Ledger, openLedger, rows } from "../support/ledger.ts";
import { holdMember } from "../support/member-lock.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { ASSIGNED_USER, assignUsers } from "./support/assigned-users.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { podKind } from "./support/pods.ts";

// One three-member cluster and one history, in a namespace that enforces `restricted` and assigns its pods' user.
let world: ClusterWorld;
let ledger: Ledger;
let operations: ReturnType<typeof clusterOperations>;
let writer = 0;
const backups: Record<string, string> = {};
let beforeDrop: Awaited<ReturnType<Ledger["markSecond"]>>;
let drop: Awaited<ReturnType<Ledger["markStatement"]>>;

const MEMBERS = [0, 1, 2];
const claim = {
  type: "filesystem",
  volume: { persistentVolumeClaim: { resources: { requests: { storage: "1Gi" } } } },
};

beforeAll(async () => {
  world = await startClusterWorld({ pod: { securityContext: { runAsUser: null, runAsGroup: null } } }, assignUsers);
  const nowhere = { ...world.storages.s3, nodeSelector: { disk: "none" } };
  // The kind by which Refloat knows OpenShift would show in every other test's namespace too.
  await world.createGalera("db", {
    platform: "openshift",
    backup: { ...archivingTo("s3").backup, storages: { claim, nowhere } },
  });
  operations = clusterOperations(world, "db");
  ledger = await openLedger(() => world.connect("db", writer));
});

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const deletePods = (selector: string) => world.kubectl("delete", "pods", `--selector=${selector}`, "--wait=false");
/** Also ends once the restore has, so that a failure shows at once. */
const inStep = (name: string, step: string) =>
  operations.waitFor(pxcRestoreKind, name, (restore) => [step, "end"].includes(readProgress(restore)?.step ?? ""));
const onMember = async (ordinal: number, sql: string) => rows(await world.connect("db", ordinal), sql);
const desynced = async () =>
  Promise.all(MEMBERS.map(async (ordinal) => Number((await onMember(ordinal, "SELECT @@wsrep_desync"))[0][0])));

async function expectOnEveryMember(entries: Entry[]) {
  await world.galeraReady("db");
  for (const ordinal of MEMBERS) {
    const member = await world.connect("db", ordinal);
    await member.query("SET SESSION wsrep_sync_wait = 1");
    expect(await rows(member, "SELECT n, token FROM shop.ledger ORDER BY n")).toEqual(entries);
    expect(await rows(member, "SELECT item FROM shop.orders ORDER BY id")).toEqual([["tea"], ["jam"]]);
    expect(await rows(member, "SHOW STATUS LIKE 'wsrep_cluster_size'")).toEqual([["wsrep_cluster_size", "3"]]);
  }
}

const step = story("three members are backed up under writes, and restored in each way");

step("backs up to S3, Azure and a claim under writes, and resyncs the member that it read", async () => {
  ledger.start();
  await ledger.grow();
  for (const storage of ["s3", "azure", "claim"]) {
    const { name, status } = await operations.backUp(storage);
    backups[storage] = name;
    expect(status.destination).toMatch(storage === "claim" ? `pvc/xb-${name}` : `${storage}://${world.namespace}/db-`);
  }
  expect(await desynced()).toEqual([0, 0, 0]);
});

step("a backup desyncs a member that is not the writer, and succeeds although its pod is deleted", async () => {
  // Holding the lock that backups share lets the test start watching before the copy begins.
  const blocker = await holdMember(join(await world.volumeFolder("datadir-db-pxc-2"), ".refloat"));
  const name = await operations.startBackup("s3");
  await operations.waitFor(pxcBackupKind, name, ({ status }) =>
    status?.progress?.includes("Waiting for another backup"),
  );
  const watcher = await world.connect("db", 2);
  await blocker.release();
  await expect
    .poll(async () => Number((await rows(watcher, "SELECT @@wsrep_desync"))[0][0]), { timeout: 120_000, interval: 10 })
    .toBe(1);
  const [pod] = await world.kube.list(podKind, { namespace: world.namespace, labelSelector: `backup-name=${name}` });
  await world.kube.delete(podKind, pod.metadata);

  await operations.backupEnded(name);
  expect(await desynced()).toEqual([0, 0, 0]);
  backups.s3 = name;
});

step("a backup whose pod cannot be scheduled says so, and fails at its deadline", async () => {
  const name = await operations.startBackup("nowhere", { runningDeadlineSeconds: 5 });
  expect((await operations.backupEnded(name, "Failed")).status?.error).toMatch(/did not start within 5 s.*selector/s);
});

step("the archiver follows the loss of its source to another member, without a gap", async () => {
  await ledger.stop();
  writer = 1;
  ledger.start();
  await ledger.grow();
  await world.kubectl("delete", "pod", "db-pxc-0");
  await ledger.grow();
  await operations.restorableTo(backups.s3, (await ledger.markSecond()).at);
  expect(await world.kubectl("logs", "deployment/db-pitr", "--container=pitr")).toMatch(
    /from db-pxc-0\..*from db-pxc-[12]\./s,
  );

  await world.galeraReady("db");
  await ledger.stop();
  writer = 0;
  ledger.start();
  await ledger.grow();
  beforeDrop = await ledger.markSecond();
  await ledger.grow();
  drop = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.grow();
});

step(
  "skip brings the table back on all members with every commit, although the worker and Valkey pods are deleted",
  async () => {
    const name = await operations.startRestore({ backupName: backups.s3, pitr: { type: "skip", gtid: drop.gtid } });
    await inStep(name, "stage");
    await deletePods("app.kubernetes.io/component=valkey");
    await inStep(name, "swap");
    await deletePods("app.kubernetes.io/component=worker");
    await operations.restoreEnded(name);
    await ledger.grow();
    await ledger.stop();

    await ledger.expectEveryCommit();
    await expectOnEveryMember(await ledger.read());
  },
);

step("latest, from Azure, follows the new timeline", async () => {
  await operations.restore({ backupName: backups.azure, pitr: { type: "latest" } });

  await ledger.expectEveryCommit();
  await expectOnEveryMember(await ledger.read());
});

step("date, from the claim, gives the rows before that second", async () => {
  await operations.restore({ backupName: backups.claim, pitr: { type: "date", date: beforeDrop.date } });

  await expectOnEveryMember(beforeDrop.entries);
  await ledger.expectRewoundTo(beforeDrop.entries);
  expect(statSync(join(await world.volumeFolder("datadir-db-pxc-0"), "ibdata1")).uid).toBe(ASSIGNED_USER);
});

step("transaction stops before a GTID of the newest timeline, although an older one used its number", async () => {
  await ledger.add();
  const second = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.add();
  expect(Number(second.gtid.split("-")[2])).toBeLessThan(Number(drop.gtid.split("-")[2]));

  await operations.restore({ backupName: backups.s3, pitr: { type: "transaction", gtid: second.gtid } });
  await expectOnEveryMember(second.entries);
});

step(
  "restored data that will not start gives the original cluster back, whole, with the edits made meanwhile",
  async () => {
    await ledger.add();
    const entries = await ledger.read();
    const history = await onMember(0, "SHOW STATUS LIKE 'wsrep_cluster_state_uuid'");
    const work = join(await world.volumeFolder("datadir-db-pxc-0"), ".refloat");
    const name = await operations.startRestore({ backupName: backups.s3 });
    await inStep(name, "stop");
    const [restore] = readdirSync(work).filter((entry) => entry.startsWith("restore-"));
    writeFileSync(join(work, restore, "staged", "ibdata1"), "spoilt");
    await world.kube.patch(pxcClusterKind, world.id("db"), { spec: { crVersion: "edited-meanwhile" } });

    const { status } = await operations.restoreEnded(name, "Failed");
    expect(status?.comments).toMatch(/would not start.*rolled back/s);
    await expectOnEveryMember(entries);
    expect(await onMember(0, "SHOW STATUS LIKE 'wsrep_cluster_state_uuid'")).toEqual(history);
    expect((await world.galeraReady("db")).spec?.crVersion).toBe("edited-meanwhile");
  },
);

step("the control pods went through all that inside their limit of 500 MiB", async () => {
  for (const component of ["functions", "worker", "valkey"] as const) {
    for (const { metadata, spec, status } of await world.controlPods(component)) {
      expect(spec.containers).toMatchObject([{ resources: { limits: { memory: "500Mi" } } }]);
      expect(status?.containerStatuses).toMatchObject([{ restartCount: 0 }]);
      console.log(
        component,
        /VmHWM.*/.exec(await world.kubectl("exec", metadata.name, "--", "cat", "/proc/1/status"))?.[0],
      );
    }
  }
});
