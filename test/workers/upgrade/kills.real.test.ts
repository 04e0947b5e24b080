import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../infra/stack/poll.ts";
import { pgUpgradeKind } from "../../../shared/resources/pg-upgrade.ts";
import { runningAgents } from "../../support/agents.ts";
import { startWorld, type World } from "../../support/world.ts";
import { LONG_WAIT, type Scene, SHOP, startScene } from "./scene.ts";

const CLOSE_WATCH = { ...LONG_WAIT, intervalMs: 20 };

const SEGMENTS = 5000;

let world: World;
beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world.stop());

async function survives(name: string, harm: (scene: Scene) => Promise<void>) {
  const scene = await startScene(world, name, "s3");
  await scene.fill();
  const before = await scene.contents();
  const writer = await scene.startWriter();
  await harm(scene);
  await scene.ends("PGUpgradeSucceeded");
  expect((await writer.finish()).versions).toEqual([14, 18]);
  expect(await scene.contents()).toEqual(before);
  expect(scene.folders()).toEqual(["pg18"]);
  await scene.setRunning(false);
}

/** The pg_upgrade that is upgrading this scene's folder, and the agent that runs it. */
function upgradeProcesses(scene: Scene) {
  const read = (pid: string, file: string) =>
    existsSync(`/proc/${pid}`) ? readFileSync(`/proc/${pid}/${file}`, "utf8") : "";
  const argument = `\0--old-datadir=${join(scene.volume, "pg14")}\0`;
  const pid = readdirSync("/proc").find((entry) => /^\d+$/.test(entry) && read(entry, "cmdline").includes(argument));
  return pid ? [Number(/^PPid:\s+(\d+)/m.exec(read(pid, "status"))?.[1]), Number(pid)] : undefined;
}

test("ends correctly with the worker killed in each step and the queues emptied", async () => {
  await survives("worker-killed", async (scene) => {
    await scene.request(18);
    const killedIn: string[] = [];
    const newStep = async () => {
      const step = await scene.step();
      return step && !killedIn.includes(step) ? step : undefined;
    };
    while (!killedIn.includes("end")) {
      const step = await poll("the next step", newStep, CLOSE_WATCH);
      await world.killWorker();
      if (step === "upgrade") await world.emptyRedis();
      killedIn.push(step);
    }
    // Steps that wait for nothing may pass between two looks.
    const waiting = ["rehearse", "snapshot", "ship-wal", "upgrade", "start", "refresh", "tidy"];
    expect(killedIn.filter((step) => waiting.includes(step))).toEqual(waiting);
  });
});

/** Lets a process run in short turns, and kills it with its companions in the first pause in which `condition` holds. */
function killWhen(pid: number, condition: () => boolean, companions: number[] = []) {
  for (process.kill(pid, "SIGSTOP"); !condition(); process.kill(pid, "SIGSTOP")) {
    process.kill(pid, "SIGCONT");
    // Not a timer, so that nothing else in this process lengthens the turn.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
  }
  for (const victim of [...companions, pid]) process.kill(victim, "SIGKILL");
}

function serverOn(folder: string) {
  const [pid, , , , , , , state] = readFileSync(join(folder, "postmaster.pid"), "utf8").split("\n");
  return state?.trim() === "ready" ? Number(pid) : undefined;
}

test("ends correctly with the task killed in the midst of each step", async () => {
  await survives("task-killed", async (scene) => {
    const old = join(scene.volume, "pg14");
    const [{ file }] = await scene.sql("SELECT pg_relation_filepath('items') AS file", SHOP);
    await scene.request(18);
    const work = join(scene.volume, "work", `upgrade-${(await world.get(pgUpgradeKind, scene.name)).metadata.uid}`);
    const killed: number[] = [];
    const nextAgent = async (action: string) => {
      const fresh = () => runningAgents(world.home, `postgres-${action}`).find(({ pid }) => !killed.includes(pid));
      const { pid } = await poll(`a task for ${action}`, fresh, CLOSE_WATCH);
      killed.push(pid);
      return pid;
    };
    const holds = (folder: string) => existsSync(folder) && readdirSync(folder).length > 0;

    killWhen(await nextAgent("rehearse"), () => existsSync(join(work, "staged/postmaster.pid")));
    killWhen(await nextAgent("snapshot-base"), () => holds(join(old, "pg_replslot")));
    killWhen(await nextAgent("snapshot-tail"), () => holds(join(work, "unlogged")));

    // While pg_upgrade runs the old server.
    await nextAgent("upgrade");
    const withOldServer = () => {
      const [processes, server] = [upgradeProcesses(scene), serverOn(old)];
      return processes && server ? [...processes, server] : undefined;
    };
    for (const pid of await poll("the old server", withOldServer, CLOSE_WATCH)) process.kill(pid, "SIGKILL");

    // Midway through linking. Empty segments, as a truncation leaves them, make that last long enough to be caught.
    const linking = await nextAgent("upgrade");
    const [, pgUpgrade = 0] = await poll("pg_upgrade", () => upgradeProcesses(scene), CLOSE_WATCH);
    const segment = (number: number) => join(old, `${file}.${number}`);
    for (let number = 1; number <= SEGMENTS; number++) writeFileSync(segment(number), "");
    killWhen(pgUpgrade, () => statSync(segment(1)).nlink > 1, [linking]);
    expect(statSync(segment(SEGMENTS)).nlink).toBe(1);

    // After the new server's first start on the linked files.
    const comparing = await nextAgent("upgrade");
    await poll("pg_upgrade", () => upgradeProcesses(scene), CLOSE_WATCH);
    const started = () => existsSync(join(work, "old-files.json")) && existsSync(join(work, "staged/postmaster.pid"));
    killWhen(comparing, () => started() && !!serverOn(join(work, "staged")));

    const refreshing = await nextAgent("refresh");
    killWhen(refreshing, () => socketsOf(refreshing) > 0);
    const tidying = await nextAgent("tidy");
    killWhen(tidying, () => !existsSync(old));
    expect(holds(work)).toBe(true);
  });
});

/** Those beyond its standard streams. */
function socketsOf(pid: number) {
  const opened = readdirSync(`/proc/${pid}/fd`).filter((fd) => Number(fd) > 2);
  return opened.filter((fd) => existsSync(`/proc/${pid}/fd/${fd}`) && statSync(`/proc/${pid}/fd/${fd}`).isSocket())
    .length;
}
