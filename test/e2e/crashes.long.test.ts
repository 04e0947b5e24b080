import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { OPERATION } from "../../shared/resources/annotations.ts";
import { leaseKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { killAgents, runningAgents } from "../support/agents.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backupName: string;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  await ledger.add();
});

afterAll(() => world?.stop());

const volume = (path: string) => join(world.home, "volumes", world.namespace, "mysql/db", path);

/**
 * Kills the worker each time the operation shows a new step or state, and watches its agents throughout.
 * `Starting` is too short to catch, so the caller holds the operation there until `release`.
 */
async function underFire(
  kind: Kind<KubeObject & { status?: { state?: string } }>,
  name: string,
  emptyRedisIn: string,
  release: () => Promise<unknown>,
) {
  let released: Promise<unknown> | undefined;
  const seen = new Set<string>();
  const pids = new Map<string, Set<number>>();
  const watch = setInterval(() => {
    for (const { action, pid } of runningAgents(world.home)) pids.set(action, new Set(pids.get(action)).add(pid));
  }, 100);
  await poll(
    `${name} to end`,
    async () => {
      const object = await world.get(kind, name);
      const [state = "", step] = [object.status?.state, readProgress(object)?.step];
      if (state === "Succeeded" || state === "Failed") return true;
      if (!step || seen.has(`${step}/${state}`)) return false;
      seen.add(`${step}/${state}`);
      await world.killWorker();
      if (state === "Starting") released ??= release();
      await released;
      if (step === emptyRedisIn) await world.emptyRedis();
      return false;
    },
    { intervalMs: 10, timeoutMs: 580_000 },
  ).finally(() => clearInterval(watch));
  const states = new Set([...seen].map((entry) => entry.split("/")[1]));
  return { states: [...states], runs: Object.fromEntries([...pids].map(([action, { size }]) => [action, size])) };
}

const step = story("operations end rightly through crashes of the worker, their tasks and the database");

step("a backup succeeds although its worker is killed in every state and Valkey is emptied", async () => {
  const markBusy = (by: string | null) =>
    world.patch(pxcClusterKind, "db", { metadata: { annotations: { [OPERATION]: by } } });
  await markBusy("Maintenance/window");
  backupName = await operations.startBackup("s3");
  const { states, runs } = await underFire(pxcBackupKind, backupName, "copy", () => markBusy(null));

  await operations.backupEnded(backupName);
  expect(states).toEqual(expect.arrayContaining(["Starting", "Running"]));
  expect(runs).toEqual({ takeBackup: 1 });
});

step("so does a restore, with each task run once and no Lease left", async () => {
  await ledger.add();
  const drop = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.add();
  const lease = await world.create(leaseKind, "refloat-perconaxtradbcluster-db", { holderIdentity: "someone" });
  const name = await operations.startRestore({ backupName, pitr: { type: "transaction", gtid: drop.gtid } });
  const { states, runs } = await underFire(pxcRestoreKind, name, "stage", () =>
    world.kube.delete(leaseKind, lease.metadata),
  );

  await operations.restoreEnded(name);
  await ledger.expectRewoundTo(drop.entries);
  expect(states).toEqual(expect.arrayContaining(["Starting", "Restoring", "Stopping Cluster", "Starting Cluster"]));
  expect(runs).toMatchObject({ stageRestore: 1, swapData: 1 });
  expect(await world.kube.list(leaseKind, { namespace: world.namespace })).toEqual([]);
  expect(readdirSync(volume("work"))).toEqual([]);
});

step("a stage task that is killed is run again, and restored data that will not start is rolled back", async () => {
  await ledger.add();
  const name = await operations.startRestore({ backupName });
  await poll("the stage task", async () => readdirSync(volume("work")).length > 0 && killAgents(world.home) > 0);
  await world.waitFor(pxcClusterKind, "db", ({ spec }) => spec?.pause, { intervalMs: 20 });
  await world.stopWorker();
  // The swap may or may not have begun, so the file is spoilt wherever the restored copy is by then.
  await poll("the tasks to end", async () => runningAgents(world.home).length === 0);
  const staged = volume(`work/${readdirSync(volume("work"))[0]}/staged`);
  writeFileSync(join(readdirSync(staged).length > 0 ? staged : volume("data"), "mysql.ibd"), "spoilt");
  // As a GitOps tool would, this also clears the pause while the files are being moved.
  await world.patch(pxcClusterKind, "db", { spec: { crVersion: "edited-meanwhile", pause: false } });
  await world.startWorker();

  const { status } = await operations.restoreEnded(name, "Failed");
  expect(status?.comments).toMatch(/would not start.*rolled back/s);
  await ledger.expectEveryCommit();
  expect((await world.get(pxcClusterKind, "db")).spec).toMatchObject({ pause: false, crVersion: "edited-meanwhile" });
  expect(readdirSync(volume("work"))).toEqual([]);
});

step("a database too broken to start comes back with the commits that were only in its binlog files", async () => {
  await ledger.add();
  await operations.restorableTo(backupName, (await ledger.markSecond()).at);
  const [[pidFile]] = await ledger.sql("SELECT @@pid_file");
  const archivers = runningAgents(world.home, "archiveBinlogs");
  expect(archivers).toHaveLength(1);
  process.kill(archivers[0].pid, "SIGSTOP");
  await ledger.add();
  rmSync(volume("data/mysql.ibd"));
  process.kill(Number(readFileSync(pidFile, "utf8")), "SIGKILL");
  process.kill(archivers[0].pid, "SIGKILL");

  await operations.restore({ backupName, pitr: { type: "latest" } });
  await ledger.expectEveryCommit();
});
