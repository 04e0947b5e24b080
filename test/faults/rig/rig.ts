import { copyFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CHECKOUT } from "../../../infra/bootstrap/checkout.mjs";
import type { StackPrograms } from "../../../infra/programs/stack-programs.ts";
import { createHome, homeAt } from "../../../infra/stack/home.ts";
import { keepRunning } from "../../../infra/stack/kept-process.ts";
import { linkCommands, refloatEnv, refloatProcess } from "../../../infra/stack/refloat-processes.ts";
import { prepareState } from "../../../infra/stack/server-state.ts";
import { applyCrds, startServers } from "../../../infra/stack/servers.ts";
import { connectKube } from "../../../shared/kube/connect.ts";
import { type KubeClient, KubeError } from "../../../shared/kube/kube-client.ts";
import { BACKUP_KINDS } from "../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../shared/resources/operations/drill.ts";
import { RESTORE_KINDS } from "../../../shared/resources/operations/restore.ts";
import { pgUpgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { onMachine } from "../../../workers/hosts/local/local-hosts.ts";
import { stopLocalProcesses } from "../../../workers/platform/local/stop-all.ts";
import { pidIn } from "../../support/processes-in.ts";
import type { Pace } from "../underway.ts";
import { startApiProxy } from "./api-proxy.ts";
import { startMirror } from "./mirror.ts";

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A timer that was set by a clock far ahead is rescued only by the next full listing. */
const RESYNC_SECONDS = "40";
const OUTAGE_MS = 240_000;

/**
 * The servers and Refloat's own processes, which all lanes share. `build` is the folder of the bundles to try.
 * Without `faults`, nothing stands between those and the API server.
 */
export async function startRig(folder: string, build: string, programs: StackPrograms, { faults = true } = {}) {
  const home = homeAt(folder);
  createHome(home);
  const bundleDir = withSkewableClock(build, join(folder, "build"));
  const quiet = () => {};
  const servers = await startServers({
    home,
    serversBin: programs.serversBin,
    bundleDir,
    state: await prepareState(home),
    say: quiet,
  });
  const direct = connectKube(servers.access.kubeconfig);
  await applyCrds(direct);
  const api = await startApiProxy(servers.access.kubeconfig);
  const mirror = startMirror(direct, [...BACKUP_KINDS, ...RESTORE_KINDS, drillKind, pgUpgradeKind]);
  const kube = patient(direct);
  const clockFile = join(folder, "worker.clock");

  linkCommands(home, bundleDir, programs);
  function start(role: "functions" | "worker", name: string = role) {
    const kubeconfig = faults ? api.kubeconfigFor(name) : servers.access.kubeconfig;
    const spec = refloatProcess(home, role, {
      ...refloatEnv(home, { ...servers.access, kubeconfig }, programs),
      ...(faults && { REFLOAT_RESYNC_SECONDS: RESYNC_SECONDS }),
      // Looks at idle databases would otherwise cost more than the operations do.
      REFLOAT_IDLE_SECONDS: "60",
      FAULTS_CLOCK: clockFile,
    });
    const skewed = role === "worker" ? ["--import", join(bundleDir, "skewed-clock.mjs")] : [];
    return keepRunning(home, { ...spec, name, args: [...skewed, ...spec.args] }, quiet);
  }
  const processes = [start("functions"), start("worker")];
  const turns = new Map<string, Promise<unknown>>();

  return {
    home,
    access: servers.access,
    /** It waits out a restart of the API server. */
    kube,
    ...onMachine({ kube, home: home.root, bundleDir, programs }),
    api,
    mirror,
    clockFile,
    pace: new Map() as Pace,
    /** What was done to the shared processes, by any round. */
    diary: [] as string[],
    /** Of a server or one of Refloat's processes. Each is started again whenever it ends. */
    pidOf: (name: string) => pidIn(join(home.pids, name)),
    startSpareWorker: () => start("worker", "spare"),
    /** Lanes take turns at harming one shared thing, so that none heals what another has just done. */
    inTurn<T>(thing: string, harm: () => Promise<T>) {
      const turn = (turns.get(thing) ?? Promise.resolve()).then(harm);
      turns.set(thing, turn.catch(quiet));
      return turn;
    },
    async stop() {
      mirror.stop();
      await Promise.all(processes.map((kept) => kept.stop(0)));
      await stopLocalProcesses(home.root);
      api.close();
      await servers.stop();
    },
  };
}

function withSkewableClock(build: string, copy: string) {
  cpSync(build, copy, { recursive: true });
  copyFileSync(join(CHECKOUT, "test/faults/rig/skewed-clock.mjs"), join(copy, "skewed-clock.mjs"));
  const agent = join(copy, "agent.mjs");
  writeFileSync(agent, `import "./skewed-clock.mjs";\n${readFileSync(agent, "utf8").replace(/^#!.*/, "")}`);
  return copy;
}

function patient(kube: KubeClient): KubeClient {
  // A server that is starting answers 403 until it has loaded its roles.
  const isPassing = (error: unknown) =>
    !(error instanceof KubeError) || error.status >= 500 || [401, 403, 429].includes(error.status);
  const again =
    (method: keyof KubeClient) =>
    async (...args: unknown[]) => {
      for (const [since, first] = [Date.now(), { attempt: true }]; ; first.attempt = false) {
        try {
          return await Reflect.apply(kube[method], kube, args);
        } catch (error) {
          // An earlier attempt created it, and its reply was lost.
          if (method === "create" && !first.attempt && error instanceof KubeError && error.status === 409) return;
          if (!isPassing(error) || Date.now() - since > OUTAGE_MS) throw error;
          await sleep(300);
        }
      }
    };
  return new Proxy(kube, { get: (_, method) => again(method as keyof KubeClient) });
}
