import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { AGENT_ENV, secretEnvName } from "../../../workers/agent/protocol/protocol.ts";
import { watchAgentMemory } from "../agent-memory.ts";
import { type Mariadb, ROOT_PASSWORD, startMariadb } from "./mariadb.ts";
import type { Place } from "./places.ts";
import { programEnv } from "./programs.ts";

const agent = join(await currentBuild(), "agent.mjs");
const database = { namespace: "bench", name: "db", uid: "db" };
const password = { secretName: "users", secretKey: "root" };
const accessTo = (server: Mariadb) => ({ members: [server.address], password });

/** Starts the bundled agent as a platform does. `ended` gives its peak memory in MiB. */
function startAgent(action: string, input: object, dataDir: string, place: Place) {
  const secrets: Record<string, string> = { ...place.secrets, root: ROOT_PASSWORD };
  const env = {
    ...programEnv,
    ...Object.fromEntries(secretRefsIn(input).map((ref) => [secretEnvName(ref), secrets[ref.secretKey]])),
    [AGENT_ENV.task]: JSON.stringify({ action, input }),
    [AGENT_ENV.dataDir]: dataDir,
    [AGENT_ENV.workDir]: `${dataDir}-work`,
  };
  const child = spawn(process.execPath, [agent], { env, stdio: ["ignore", "pipe", "inherit"] });
  const memory = watchAgentMemory(Number(child.pid));
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    output += text;
  });
  const ended = once(child, "close").then(([status]) => {
    const peak = memory.stop();
    if (status !== 0) throw new Error(`${action} failed:\n${output}`);
    return peak;
  });
  return { ended, stop: () => child.kill("SIGTERM") };
}

export function agentBackup(server: Mariadb, place: Place, folder: string) {
  const input = { owner: folder, database, access: accessTo(server), storage: place.storage, folder, extraArgs: [] };
  return startAgent("takeBackup", input, server.dataDir, place).ended;
}

/** A restore's two tasks, then the server's start. */
export async function agentRestore(place: Place, folder: string, dataDir: string) {
  const backup = { storage: place.storage, folder };
  const input = { owner: folder, into: database, backup, passwords: { root: password }, live: [] };
  const peak = await startAgent("stageRestore", input, dataDir, place).ended;
  await startAgent("swapData", input, dataDir, place).ended;
  return { server: await startMariadb(dataDir), peak };
}

export function startArchiver(server: Mariadb, place: Place) {
  const input = { database, access: accessTo(server), storage: place.storage, intervalSeconds: 1 };
  return startAgent("archiveBinlogs", input, server.dataDir, place);
}
