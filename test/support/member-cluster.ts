import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { currentBuild } from "../../infra/bootstrap/build.mjs";
import { findLogin, requireDatabase } from "../../infra/connect/database-login.ts";
import { createHome, homeAt } from "../../infra/stack/home.ts";
import { keepRunning } from "../../infra/stack/kept-process.ts";
import { stopLeftovers } from "../../infra/stack/leftovers.ts";
import { linkCommands, refloatEnv, refloatProcess } from "../../infra/stack/refloat-processes.ts";
import { writeServerFiles } from "../../infra/stack/server-files.ts";
import { etcd, kubeApiserver } from "../../infra/stack/server-specs.ts";
import { accessTo, prepareState } from "../../infra/stack/server-state.ts";
import { applyCrds } from "../../infra/stack/servers.ts";
import type { Family } from "../../shared/database/database.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { namespaceKind, secretKind } from "../../shared/resources/core.ts";
import { onMachine } from "../../workers/hosts/local/local-hosts.ts";
import { registerMember } from "./bindings.ts";
import { pidIn } from "./processes-in.ts";
import { programs } from "./programs.ts";
import { newHomeFolder, type Sandbox } from "./sandbox.ts";

export type MemberCluster = Awaited<ReturnType<typeof startMemberCluster>>;

/** An API server of its own, registered in the hub. It shares only the hub's buckets and Valkey. */
export async function startMemberCluster(hub: Sandbox, suffix: string, { withRefloat = true } = {}) {
  const name = await registerMember(hub, suffix);
  const home = homeAt(newHomeFolder(name));
  createHome(home);
  const state = await prepareState(home);
  await writeServerFiles(home, programs.serversBin, state);
  const access = { ...accessTo(home, state), redisUrl: hub.redisUrl };
  const bundleDir = await currentBuild();
  const kube = connectKube(access.kubeconfig);
  const setting = { folder: home.servers, serversBin: programs.serversBin, bundleDir, state };
  const store = keepRunning(home, etcd(setting), console.error);
  const server = keepRunning(home, kubeApiserver(setting), console.error);
  const running = [server, store];
  await server.ready(() => kube.get(namespaceKind, { namespace: "", name: "default" }));
  await hub.kube.create(secretKind, {
    metadata: { namespace: `karmada-es-${name}`, name: "refloat-member" },
    stringData: { kubeconfig: readFileSync(access.kubeconfig, "utf8") },
  });

  const { hosts } = onMachine({ kube, home: home.root, bundleDir, programs });
  if (withRefloat) {
    await applyCrds(kube);
    linkCommands(home, bundleDir, programs);
    const env = { ...refloatEnv(home, access, programs), REFLOAT_QUEUE_PREFIX: name };
    for (const part of ["functions", "worker"] as const)
      running.push(keepRunning(home, refloatProcess(home, part, env), console.error));
  }
  const signal = (which: NodeJS.Signals) => process.kill(pidIn(join(home.pids, "kube-apiserver")), which);

  return {
    name,
    kube,
    home: home.root,
    /** Throws unless that database answers now. */
    login: async (database: string, engine: Family) =>
      findLogin(kube, hosts, await requireDatabase(kube, hub.id(database), engine)),
    /** Its API server takes connections but answers nothing, as behind a broken network. */
    hang: () => signal("SIGSTOP"),
    resume: () => signal("SIGCONT"),
    async stop() {
      await Promise.all(running.map((one) => one.stop(0)));
      await stopLeftovers(home);
      rmSync(home.root, { recursive: true, force: true });
    },
  };
}
