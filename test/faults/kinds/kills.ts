import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../../../infra/stack/poll.ts";
import { identify } from "../../../workers/platform/local/process-table.ts";
import { processesIn } from "../../support/processes-in.ts";
import { ENGINES } from "../engines/all.ts";
import type { ApiRule } from "../rig/api-proxy.ts";
import type { StorageRule } from "../rig/storage-proxy.ts";
import { ALWAYS, type Fault, type Scene, signal } from "./fault.ts";

const RESTORE_TASKS = ["stage", "stage", "swap", "swap", "finish"];
const WITH_TASKS = {
  backup: ["copy"],
  restore: RESTORE_TASKS,
  rivals: RESTORE_TASKS,
  verify: ["drill"],
  upgrade: ["rehearse", "snapshot", "ship-wal", "upgrade", "upgrade", "refresh"],
};
/** A copy whose server died is never used, and nor are old files that the new version has opened. */
const COPY_SPOILT = /last replay was interrupted|changed after they were linked/;
/** Past the 3 s of a job's lock, and the second that it takes to notice. */
const FROZEN_MS = 5000;

/** Kills a process that is started again by itself, and waits for that. */
export async function killKept({ rig, hit }: Scene, name: string) {
  const pid = rig.pidOf(name);
  if (signal(pid, "SIGKILL")) hit();
  await poll(`a new ${name}`, () => rig.pidOf(name) !== pid && identify(rig.pidOf(name)));
}

/** Acts when the worker is amid a run of this round: the API server has done what it asked, and it does not know yet. */
async function amidRun({ rig, site, operation, dice }: Scene, act: () => void) {
  let left = dice.between(1, 6);
  const rule: ApiRule = {
    answered({ caller, path }) {
      if (caller === "worker" && path.includes(`/${site.namespace}/`) && --left === 0) act();
      return undefined;
    },
  };
  rig.api.rules.add(rule);
  await operation.find(() => left <= 0).finally(() => rig.api.rules.delete(rule));
  return left <= 0;
}

export const KILLS: Fault[] = [
  {
    name: "worker-killed",
    during: ALWAYS,
    weight: 4,
    isShared: true,
    strike: (scene) =>
      scene.rig.inTurn("worker", async () => {
        let killed: Promise<void> | undefined;
        await amidRun(scene, () => {
          killed = killKept(scene, "worker");
        });
        await killed;
      }),
  },
  {
    name: "worker-frozen",
    during: ALWAYS,
    weight: 3,
    isShared: true,
    strike: (scene) =>
      scene.rig.inTurn("worker", async () => {
        const { rig, operation, dice, hit } = scene;
        const pid = rig.pidOf("worker");
        if (!(await amidRun(scene, () => signal(pid, "SIGSTOP") && hit()))) return;
        const spare = rig.startSpareWorker();
        try {
          await sleep(FROZEN_MS);
          // The further the other worker has come, the staler is what the frozen one goes on with.
          await operation.last(dice.between(0, 6000));
        } finally {
          signal(pid, "SIGCONT");
          await sleep(1500);
          await spare.stop();
        }
      }),
  },
  {
    name: "functions-killed",
    during: ALWAYS,
    weight: 2,
    isShared: true,
    strike: (scene) => scene.rig.inTurn("functions", () => killKept(scene, "functions")),
  },
  {
    name: "agent-killed",
    during: WITH_TASKS,
    weight: 8,
    causes: COPY_SPOILT,
    async strike({ site, operation, hit }) {
      await operation.find(() => {
        const killed = site.agents().filter(({ pid }) => signal(pid, "SIGKILL"));
        for (const { action } of killed) hit(action);
        return killed.length > 0;
      });
    },
  },
  {
    name: "archiver-killed",
    during: { backup: [], restore: ["check", "stage"], prune: [] },
    weight: 2,
    async strike({ site, operation, hit }) {
      if (await operation.find(() => site.agents("archiveBinlogs").some(({ pid }) => signal(pid, "SIGKILL")))) hit();
    },
  },
  {
    name: "upload-killed",
    during: { backup: ["check"], restore: ["check", "stage"] },
    weight: 1,
    causes: COPY_SPOILT,
    async strike({ site, operation, database, hit }) {
      let pieces = 0;
      const rule: StorageRule = ({ query }) => {
        // By the second piece the server holds an open upload.
        if (!(query.has("partNumber") || query.has("blockid")) || ++pieces !== 2) return undefined;
        const agents = [...site.agents("archiveBinlogs"), ...site.agents("stageRestore"), ...site.agents("swapData")];
        for (const { pid, action } of agents) if (signal(pid, "SIGKILL")) hit(action);
        return undefined;
      };
      site.proxy.rules.add(rule);
      try {
        // Only a segment of over 8 MiB goes in pieces.
        const connection = await database?.connect();
        await connection?.query(ENGINES[site.engine].flood);
        connection?.destroy();
      } catch {
        // The database was down.
      }
      await operation.find(() => pieces >= 2);
      site.proxy.rules.delete(rule);
    },
  },
  {
    name: "database-killed",
    during: ALWAYS,
    weight: 5,
    async strike({ site, operation, hit }) {
      const kill = (pid: number | undefined) => pid !== undefined && signal(pid, "SIGKILL");
      if (await operation.find(() => kill(site.serverPid()))) hit();
    },
  },
  {
    name: "private-server-killed",
    during: { backup: ["check"], restore: ["check", "swap"], upgrade: ["rehearse", "upgrade"] },
    weight: 3,
    causes: new RegExp(`${COPY_SPOILT.source}|pg_upgrade|pg_restore|pg_dump|initdb`),
    async strike({ site, operation, dice, hit }) {
      const servers = () =>
        processesIn(join(site.volume, "work")).filter(
          ({ argv, pid }) => /^\S*(mysqld|postgres) .*(--datadir|-D)/.test(argv) && pid !== site.serverPid(),
        );
      if (!(await operation.find(() => servers().length > 0))) return;
      await operation.last(dice.between(0, 1200));
      if (await operation.find(() => servers().some(({ pid }) => signal(pid, "SIGKILL")))) hit();
    },
  },
];
