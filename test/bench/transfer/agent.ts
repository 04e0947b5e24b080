import { type Mariadb, ROOT_PASSWORD, startMariadb } from "./mariadb.ts";
import type { Place } from "./places.ts";
import { programEnv } from "./programs.ts";
import { startAgent } from "./start-agent.ts";

const database = { namespace: "bench", name: "db", uid: "db" };
const password = { secretName: "users", secretKey: "root" };
const accessTo = (server: Mariadb) => ({ members: [server.address], password });

const around = (place: Place) => ({ env: programEnv, secrets: { ...place.secrets, root: ROOT_PASSWORD } });

export function agentBackup(server: Mariadb, place: Place, folder: string, base?: string) {
  const input = {
    owner: folder,
    database,
    access: accessTo(server),
    storage: place.storage,
    folder,
    base,
    resumable: base !== undefined,
    extraArgs: [],
  };
  return startAgent("takeBackup", input, server.dataDir, around(place)).ended;
}

/** A restore's two tasks, then the server's start. */
export async function agentRestore(place: Place, folder: string, dataDir: string) {
  const backup = { storage: place.storage, folder };
  const input = { owner: folder, into: database, backup, passwords: { root: password }, live: [] };
  const peak = await startAgent("stageRestore", input, dataDir, around(place)).ended;
  await startAgent("swapData", input, dataDir, around(place)).ended;
  return { server: await startMariadb(dataDir), peak };
}

export function startVerify(place: Place, folder: string, dataDir: string) {
  return startAgent("verifyBackup", { backup: { storage: place.storage, folder } }, dataDir, around(place));
}

export function startArchiver(server: Mariadb, place: Place) {
  const input = { database, access: accessTo(server), storage: place.storage, intervalSeconds: 1 };
  return startAgent("archiveBinlogs", input, server.dataDir, around(place));
}
