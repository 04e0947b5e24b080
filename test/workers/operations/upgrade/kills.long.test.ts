import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { pgUpgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { runningAgents } from "../../../support/agents.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { LONG_WAIT, type Scene, SHOP, startScene } from "./scene.ts";

const CLOSE_WATCH = { ...LONG_WAIT, intervalMs: 20 };

const SEGMENTS = 3000;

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

/** The pg_upgrade that this agent runs. */
function pgUpgradeOf(agent: number) {
  const children = readFileSync(`/proc/${agent}/task/${agent}/children`, "utf8").split(" ").filter(Boolean);
  return Number(children.find((pid) => readFileSync(`/proc/${pid}/comm`, "utf8") === "pg_upgrade\n"));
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

/** Lets a process run in short turns, and kills it in the first pause in which `condition` holds. */
function killWhen(pid: number, condition: () => boolean) {
  for (process.kill(pid, "SIGSTOP"); !condition(); process.kill(pid, "SIGSTOP")) {
    process.kill(pid, "SIGCONT");
    // Not a timer, so that nothing else in this process lengthens the turn.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
  }
  process.kill(pid, "SIGKILL");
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
    const first = await nextAgent("upgrade");
    const withOldServer = () => {
      const [pgUpgrade, server] = [pgUpgradeOf(first), serverOn(old)];
      return pgUpgrade && server ? { pgUpgrade, server } : undefined;
    };
    const { pgUpgrade, server } = await poll("the old server", withOldServer, CLOSE_WATCH);
    for (const pid of [first, pgUpgrade]) process.kill(pid, "SIGSTOP");
    process.kill(server, "SIGKILL");
    // No server reads segments after a short one, but pg_upgrade links them, which then lasts long enough to be caught.
    const segment = (number: number) => join(old, `${file}.${number}`);
    for (let number = 1; number <= SEGMENTS; number++) writeFileSync(segment(number), "0");
    for (const pid of [pgUpgrade, first]) process.kill(pid, "SIGKILL");

    // Midway through linking.
    const second = await nextAgent("upgrade");
    const linking = await poll("pg_upgrade", () => pgUpgradeOf(second), CLOSE_WATCH);
    process.kill(second, "SIGSTOP");
    killWhen(linking, () => statSync(segment(1)).nlink > 1);
    expect(statSync(segment(SEGMENTS)).nlink).toBe(1);
    process.kill(second, "SIGKILL");

    // After the new server's first start on the linked files.
    const comparing = await nextAgent("upgrade");
    await poll("pg_upgrade", () => pgUpgradeOf(comparing), CLOSE_WATCH);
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
  return opened.filter((fd) => statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false })?.isSocket()).length;
}
