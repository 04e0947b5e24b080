import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import type { Database } from "../../../../shared/database/database.ts";
import type { Wake } from "../../../../shared/queue/work-key.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { onMachine } from "../../../../workers/hosts/local/local-hosts.ts";
import { processFolder, volumeFolder } from "../../../../workers/platform/local/layout.ts";
import { identify, signalProcess } from "../../../../workers/platform/local/process-table.ts";
import { inspectProcess, startProcess, stopProcess } from "../../../../workers/platform/local/processes.ts";
import { stopLocalProcesses } from "../../../../workers/platform/local/stop-all.ts";
import { watchLocalProcesses } from "../../../../workers/platform/local/watch-processes.ts";
import type { Platform, Task } from "../../../../workers/platform/platform.ts";
import { eventually, type LocalRig, startLocalRig } from "./local-rig.ts";

let rig: LocalRig;
let platform: Platform;
let namespace: string;

beforeAll(async () => {
  rig = await startLocalRig();
  namespace = rig.namespace;
  platform = onMachine(rig.host).platform;
});
afterAll(() => rig?.stop());

function taskOf(name: string, action: string, input: unknown = {}, family = "mysql"): Task {
  return {
    namespace,
    name,
    owner: { apiVersion: "v1", kind: "Owner", name, uid: `uid-${name}` },
    wake: { queue: "backup", key: { kind: "Owner", namespace, name } },
    database: { family, metadata: { namespace, name: "db" } } as Database,
    member: 0,
    action,
    input,
  };
}

function ended(task: Task) {
  return eventually(async () => {
    const status = await platform.tasks.status(task);
    expect(["succeeded", "failed"]).toContain(status.state);
    return status;
  });
}

function pidsOf(name: string): Record<"agent" | "supervisor" | "escaped", number> {
  return JSON.parse(readFileSync(join(rig.host.home, name), "utf8"));
}

async function linger(name: string) {
  const task = taskOf(name, "linger", { pidFile: join(rig.host.home, name) });
  await platform.tasks.start(task);
  await eventually(async () =>
    expect(await platform.tasks.status(task)).toEqual({ state: "running", progress: { message: "Lingering for 0" } }),
  );
  return { task, pids: pidsOf(name) };
}

const survivors = (pids: Record<string, number>) => Object.values(pids).filter(identify);

function putSecret(name: string, value: string) {
  const data = { key: Buffer.from(value).toString("base64") };
  return rig.host.kube.apply(secretKind, { metadata: { namespace, name }, data });
}

test("runs a task once, however many workers start it", async () => {
  const file = join(rig.host.home, "runs");
  const task = taskOf("once", "count", { file });
  expect(await platform.tasks.status(task)).toEqual({ state: "missing" });
  await Promise.all([1, 2, 3, 4].map(() => onMachine(rig.host).platform.tasks.start(task)));
  expect(await ended(task)).toEqual({ state: "succeeded", result: null });
  await platform.tasks.start(task);
  await ended(task);
  expect(readFileSync(file, "utf8")).toBe("ran\n");
});

test("hands the administrator's list of hosts to a task that has a storage", async () => {
  vi.stubEnv("REFLOAT_ENDPOINT_HOSTS", "127.0.0.1");
  const task = taskOf("hosts", "describe", { storage: { type: "azure", bucket: "b" } });
  await platform.tasks.start(task);
  expect(await ended(task)).toMatchObject({ result: { env: { REFLOAT_ENDPOINT_HOSTS: "127.0.0.1" } } });
});

test("gives the agent its secret and its folders, and nothing of the worker's environment", async () => {
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "the worker's own");
  await putSecret("token", "s3cr3t\n'é");
  const task = taskOf("env", "describe", { secret: { secretName: "token", secretKey: "key" } }, "postgres");
  await platform.tasks.start(task);
  const { result } = (await ended(task)) as { result: { env: object; uid: number; secret: string } };
  const volume = volumeFolder(rig.host.home, "postgres", { namespace, name: "db" });
  const { mysqlBin, postgresBin } = rig.host.programs;
  expect(result.secret).toBe("s3cr3t\n'é");
  expect(result.uid).not.toBe(0);
  expect(result.env).toEqual({
    PATH: expect.stringContaining(`${mysqlBin}:/usr`),
    HOME: volume,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
    REFLOAT_TASK: expect.not.stringContaining("s3cr3t"),
    REFLOAT_DATA_DIR: volume,
    REFLOAT_WORK_DIR: join(volume, "work"),
    REFLOAT_POSTGRES_BIN: postgresBin,
    REFLOAT_FAMILY: "postgres",
  });
});

test("refuses a claim or a missing Secret before anything starts, and passes on the agent's refusal", async () => {
  const task = taskOf("refused", "refuse");
  await expect(platform.tasks.start({ ...task, claimName: "disk" })).rejects.toThrow('cannot mount the claim "disk"');
  const input = { secretName: "absent", secretKey: "key" };
  await expect(platform.tasks.start({ ...task, input })).rejects.toMatchObject({ reason: "SecretMissing" });
  expect(await platform.tasks.status(task)).toEqual({ state: "missing" });
  await platform.tasks.start(task);
  expect(await ended(task)).toEqual({
    state: "failed",
    reason: "NoSuchBackup",
    message: "There is no such backup.",
    lasting: true,
  });
});

test.each([
  ["agent", "was killed by SIGKILL"],
  ["supervisor", "lost its supervisor"],
] as const)("a killed %s wakes the owner, fails the task and leaves no process", async (victim, how) => {
  const { task, pids } = await linger(`kill-${victim}`);
  const wakes: Wake[] = [];
  const stopWatching = watchLocalProcesses(rig.host.home)((wake) => wakes.push(wake));
  await eventually(() => expect(wakes).toContainEqual(task.wake));
  wakes.length = 0;
  process.kill(pids[victim], "SIGKILL");
  await eventually(() => expect(wakes).toContainEqual(task.wake));
  stopWatching();
  const status = await ended(task);
  expect(survivors(pids)).toEqual([]);
  expect(status).toMatchObject({
    state: "failed",
    lasting: false,
    message: expect.stringMatching(`${how}.*a stray line`),
  });
});

test("removes one owner's tasks, and stopping the stack fails the others without blame", async () => {
  const [mine, other] = [await linger("mine"), await linger("other")];
  await eventually(async () => expect(await platform.tasks.removeAll(namespace, mine.task.owner.uid)).toBe(true));
  expect(survivors(mine.pids)).toEqual([]);
  expect(await platform.tasks.status(mine.task)).toEqual({ state: "missing" });
  expect(survivors(other.pids)).toHaveLength(3);

  await stopLocalProcesses(rig.host.home);
  expect(survivors(other.pids)).toEqual([]);
  expect(await platform.tasks.status(other.task)).toMatchObject({ state: "failed", lasting: false });
});

test("bounds a log and still finds the result", async () => {
  const task = taskOf("flood", "flood");
  await platform.tasks.start(task);
  expect(await ended(task)).toEqual({ state: "succeeded", result: "done" });
  const folder = processFolder(rig.host.home, "task", task);
  expect(readdirSync(folder).reduce((sum, file) => sum + statSync(join(folder, file)).size, 0)).toBeLessThan(600_000);
});

test("kills a command that ignores the request to stop, and never signals a reused pid", async () => {
  const task = taskOf("stubborn", "");
  const folder = processFolder(rig.host.home, "task", task);
  const script = "process.on('SIGTERM', () => {}); setInterval(() => {}, 1000); console.log('deaf')";
  await startProcess(
    rig.host.bundleDir,
    folder,
    {
      command: [process.execPath, "-e", script],
      cwd: "/",
      stopSignal: "SIGTERM",
      graceMs: 200,
      readyText: "deaf",
      wake: task.wake,
    },
    {},
  );
  await eventually(async () => expect((await inspectProcess(folder))?.announcedReady).toBe(true));
  const child = (await inspectProcess(folder))?.child;
  const kill = vi.spyOn(process, "kill");
  signalProcess({ pid: Number(child?.pid), started: "an earlier boot/1" }, "SIGKILL");
  expect(kill).not.toHaveBeenCalled();
  kill.mockRestore();
  await eventually(async () => expect(await stopProcess(folder)).toBe(true));
  expect((await inspectProcess(folder))?.lastExit?.how).toBe("was killed by SIGKILL");
});

test("restarts an archiver that dies, replaces it when its secret changes, and stores no secret", async () => {
  await putSecret("archive", "first-secret");
  const secret = { secretName: "archive", secretKey: "key" };
  const task = taskOf("archiver", "linger", { pidFile: join(rig.host.home, "archiver"), secret });
  const runsAnew = (length: number, before?: ReturnType<typeof pidsOf>) =>
    eventually(async () => {
      expect(await platform.archivers.ensure(task)).toEqual({
        state: "running",
        progress: { message: `Lingering for ${length}` },
      });
      expect(pidsOf("archiver").agent).not.toBe(before?.agent);
      expect(survivors(before ?? {}).filter((pid) => pid !== pidsOf("archiver").supervisor)).toEqual([]);
      return pidsOf("archiver");
    });

  let pids = await runsAnew(12);
  for (const victim of ["agent", "supervisor"] as const) {
    process.kill(pids[victim], "SIGKILL");
    pids = await runsAnew(12, pids);
  }
  const folder = processFolder(rig.host.home, "archiver", task);
  expect((await inspectProcess(folder))?.crashes).toBe(2);
  for (const file of readdirSync(folder))
    expect(readFileSync(join(folder, file), "utf8")).not.toContain("first-secret");

  await putSecret("archive", "second");
  pids = await runsAnew(6, pids);
  await eventually(async () => expect(await platform.archivers.remove(task)).toBe(true));
  expect(survivors(pids)).toEqual([]);
});
