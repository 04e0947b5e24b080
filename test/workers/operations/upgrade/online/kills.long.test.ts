import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../../infra/stack/poll.ts";
import { EMIT_FLUSH } from "../../../../../shared/engines/postgres/wal-records.ts";
import { postgresClusterKind } from "../../../../../shared/resources/crunchy/postgres-cluster.ts";
import { upgradeKind } from "../../../../../shared/resources/operations/upgrade.ts";
import { postgresCluster } from "../../../../../workers/hosts/crunchy/postgres-cluster.ts";
import { upgrade } from "../../../../../workers/operations/upgrade/upgrade.ts";
import { runningAgents } from "../../../../support/agents.ts";
import { startWorld, type World } from "../../../../support/world.ts";
import { LONG_WAIT, servicesOf } from "../scene.ts";
import { type OnlineScene, startOnlineScene } from "./online-scene.ts";
import { startPgBouncer } from "./pgbouncer.ts";

const CLOSE_WATCH = { ...LONG_WAIT, intervalMs: 10 };
const FENCED = "SELECT FROM pg_locks WHERE relation = 'pg_db_role_setting'::regclass AND mode = 'AccessExclusiveLock'";

let world: World;
beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world.stop());

const agent = (action: string) =>
  poll(action, () => runningAgents(world.home, `postgres-${action}`)[0]?.pid, CLOSE_WATCH);
const follower = () => agent("upgrade-online");

/** `harm` starts the upgrade. Clients go through a PgBouncer, which must never stay paused. */
async function survives(
  name: string,
  version: 14 | 18,
  harm: (scene: OnlineScene, online: object) => Promise<unknown>,
) {
  const scene = await startOnlineScene(world, name);
  const pooler = await startPgBouncer(world, scene);
  const writer = await scene.startBookkeeper("postgres", pooler.login);
  await harm(scene, { pgbouncer: pooler.spec });
  const message = await scene.ends(version === 18 ? "PGUpgradeSucceeded" : "PGUpgradeFailed");
  expect(await writer.finish()).toEqual([...new Set([14, version])]);
  await scene.setRunning(false);
  return { message, errors: writer.errors };
}

/** With the worker stopped, takes the upgrade's turns until it is in that step, and none of the database's. */
async function advanceTo(scene: OnlineScene, step: string) {
  const turn = () => upgrade(servicesOf(world))({ kind: upgradeKind.kind, ...world.id(scene.name) });
  await poll(step, async () => (await turn()) && (await scene.step()) === step, CLOSE_WATCH);
}

/** Leaves the task behind its fence, with no worker to stop the old server. */
async function fenceAlone(scene: OnlineScene, online: object) {
  await scene.request({ ...online, hold: true });
  await scene.held();
  await world.stopWorker();
  const watcher = await world.postgres(scene.name);
  await watcher.query("SET application_name = refloat");
  await scene.approve();
  await advanceTo(scene, "fence");
  await poll("the fence", async () => (await watcher.query(FENCED)).rows.length > 0, CLOSE_WATCH);
  return watcher;
}

test("behind PgBouncer, clients see a pause and no error", async () => {
  const { errors } = await survives("pooled", 18, (scene, online) => scene.request(online));
  expect(errors).toEqual([]);
});

test("the rehearsal refuses a PgBouncer that it could not pause", async () => {
  const scene = await startOnlineScene(world, "unpoolable");
  const pooler = await startPgBouncer(world, scene, "session");
  const blockers = async (pgbouncer: object) =>
    (await scene.rehearse({ pgbouncer })).findings
      .filter(({ check }) => check === "PgBouncer")
      .map(({ problem }) => problem);
  expect(await blockers(pooler.spec)).toEqual([expect.stringContaining("by session")]);
  await pooler.stop();
  expect(await blockers(pooler.spec)).toEqual([expect.stringContaining("ECONNREFUSED")]);
  await scene.setRunning(false);
});

test("ends on the new version with the worker killed in each step", async () => {
  await survives("worker-killed", 18, async (scene, online) => {
    await scene.request({ ...online, hold: true });
    const killedIn: string[] = [];
    const newStep = async () => [await scene.step()].find((step) => step && !killedIn.includes(step));
    while (!killedIn.includes("end")) {
      const step = await poll("the next step", newStep, CLOSE_WATCH);
      await world.killWorker();
      if (step === "hold") await scene.approve();
      killedIn.push(step);
    }
    const waiting = [
      "rehearse",
      "follow",
      "hold",
      "snapshot",
      "fence",
      "stop",
      "start",
      "resume-pgbouncer",
      "ship-wal",
      "tidy",
    ];
    expect(killedIn.filter((step) => waiting.includes(step))).toEqual(waiting);
  });
});

test("ends on the new version with the task killed in each stage before the stop", async () => {
  await survives("task-killed", 18, async (scene, online) => {
    await scene.request({ ...online, hold: true });
    const work = join(scene.volume, "work", `upgrade-${(await scene.upgrade()).metadata.uid}`);
    const kill = async (pid: number) => {
      process.kill(pid, "SIGKILL");
      await poll("its end", () => !existsSync(`/proc/${pid}`), CLOSE_WATCH);
    };
    const copying = await follower();
    await poll("the physical copy", () => existsSync(join(work, "copy/base")), CLOSE_WATCH);
    await kill(copying);
    const upgrading = await follower();
    await poll("pg_upgrade", () => existsSync(join(work, "staged/pg_upgrade_output.d")), CLOSE_WATCH);
    await kill(upgrading);
    await scene.held();

    // A task that is killed takes its slots along, with no worker.
    await world.stopWorker();
    await kill(await follower());
    await expect.poll(() => scene.sql("SELECT slot_name FROM pg_replication_slots"), { timeout: 30_000 }).toEqual([]);
    await scene.approve();
    await world.startWorker();
    await kill(await agent("snapshot-base"));
    for (const action of ["resume-pgbouncer", "snapshot-tail", "tidy"]) await kill(await agent(action));
  });
});

test("a task that is killed behind its fence lets the clients in, and begins again", async () => {
  await survives("fence-killed", 18, async (scene, online) => {
    await (await fenceAlone(scene, online)).end();
    process.kill(await follower(), "SIGKILL");
    expect(await scene.version()).toBe(14);
    await world.startWorker();
  });
});

test("a fence that no worker follows up opens by itself, and PgBouncer goes on", async () => {
  const { errors } = await survives("forsaken", 18, async (scene, online) => {
    await (await fenceAlone(scene, online)).end();
    const count = async () => Number((await scene.sql("SELECT count(*) FROM entries"))[0].count);
    const atOpening = await count();
    await poll("another entry", async () => (await count()) > atOpening + 5);
    await world.startWorker();
  });
  expect(errors).toEqual([]);
});

test("a task that is killed after the stop leaves the old version", async () => {
  const { message } = await survives("swap-killed", 14, async (scene, online) => {
    await (await fenceAlone(scene, online)).end();
    await advanceTo(scene, "stop");
    const pid = await follower();
    process.kill(pid, "SIGSTOP");
    await postgresCluster(servicesOf(world))({ kind: postgresClusterKind.kind, ...world.id(scene.name) });
    await poll("the stop", () => !existsSync(join(scene.volume, "pg14/postmaster.pid")), CLOSE_WATCH);
    // It runs in short turns, until it has barred the old folder.
    for (; existsSync(join(scene.volume, "pg14/global/pg_control")); process.kill(pid, "SIGSTOP")) {
      process.kill(pid, "SIGCONT");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
    process.kill(pid, "SIGKILL");
    await world.startWorker();
  });
  expect(message).toContain("back on PostgreSQL 14, from its own files, and is serving");
});

test("a commit that gets past the fence stops the swap", async () => {
  const { message } = await survives("leaky", 14, async (scene, online) => {
    const watcher = await fenceAlone(scene, online);
    await advanceTo(scene, "stop");
    await watcher.query("SELECT enter(gen_random_uuid())");
    await watcher.end();
    await world.startWorker();
  });
  expect(message).toContain("took a write after the copy's last");
});

test("a backup's flush behind the fence does not stop the swap", async () => {
  await survives("flushed", 18, async (scene, online) => {
    const watcher = await fenceAlone(scene, online);
    await advanceTo(scene, "stop");
    await watcher.query(`SELECT ${EMIT_FLUSH}`);
    await watcher.end();
    await world.startWorker();
  });
});

test("a new version that does not start gives way to the old folder", async () => {
  const { message } = await survives("stillborn", 14, async (scene, online) => {
    await (await fenceAlone(scene, online)).end();
    const staged = join(scene.volume, "work", `upgrade-${(await scene.upgrade()).metadata.uid}`, "staged");
    expect(readFileSync(join(staged, "PG_VERSION"), "utf8")).toBe("18\n");
    appendFileSync(join(staged, "pg_hba.conf"), "nonsense\n");
    await world.startWorker();
  });
  expect(message).toMatch(/PostgreSQL 18 does not start.*back on PostgreSQL 14, from its own files/s);
});
