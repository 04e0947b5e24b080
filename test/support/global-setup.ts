import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { TestProject } from "vitest/node";
import { currentBuild, REQUIRE } from "../../infra/bootstrap/build.mjs";
import { createHome, homeAt } from "../../infra/stack/home.ts";
import { prepareState, type ServerAccess } from "../../infra/stack/server-state.ts";
import { applyCrds, type Servers, startServers } from "../../infra/stack/servers.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { programs } from "./programs.ts";
import { smallMysqlBin } from "./small-mysql.ts";

declare module "vitest" {
  interface ProvidedContext {
    servers: ServerAccess;
    /** Whatever runs in a home under this folder is stopped when the test run ends. */
    homes: string;
  }
}

const MEMORY = "/dev/shm";
const ROOM_NEEDED = 6 * 1024 ** 3;

/** Tests get small MySQL servers, and keep their files in memory where there is room. */
export default async function setup(project: TestProject) {
  const { bavail, bsize } = statfsSync(MEMORY);
  const parent = process.env.REFLOAT_TEST_TMPDIR ?? (bavail * bsize >= ROOM_NEEDED ? MEMORY : tmpdir());
  const { folder, teardown } = await provideServers(project, parent, programs.serversBin);
  process.env.REFLOAT_TEST_MYSQL_BIN = await smallMysqlBin(join(folder, "mysql"));
  process.env.NODE_COMPILE_CACHE = join(folder, "compiled");
  return teardown;
}

/** Starts the servers that all files share, or takes those that the file REFLOAT_TEST_SERVERS describes. */
export async function provideServers(project: TestProject, parent: string, serversBin: string) {
  const folder = mkdtempSync(join(parent, "refloat-test-"));
  const homes = join(folder, "homes");
  mkdirSync(homes);
  const cleanUp = await startJanitor(folder);
  let servers: Servers | undefined;
  const teardown = async () => {
    await servers?.stop();
    await cleanUp();
  };
  try {
    const saved = process.env.REFLOAT_TEST_SERVERS;
    servers = saved ? savedServers(saved) : await ownServers(join(homes, "servers"), serversBin);
    await applyCrds(connectKube(servers.access.kubeconfig));
  } catch (error) {
    await teardown();
    throw error;
  }
  project.provide("servers", servers.access);
  project.provide("homes", homes);
  return { folder, teardown };
}

function savedServers(file: string): Servers {
  return { access: JSON.parse(readFileSync(file, "utf8")), stop: async () => {} };
}

async function ownServers(folder: string, serversBin: string) {
  const home = homeAt(folder);
  createHome(home);
  const bundleDir = await currentBuild();
  return startServers({ home, serversBin, bundleDir, state: await prepareState(home), say: console.error });
}

async function startJanitor(folder: string) {
  const outfile = join(folder, "janitor.mjs");
  const entryPoints = [fileURLToPath(new URL("janitor.ts", import.meta.url))];
  await build({ entryPoints, outfile, bundle: true, platform: "node", format: "esm", banner: { js: REQUIRE } });
  const janitor = spawn(process.execPath, [outfile, folder], { detached: true, stdio: ["pipe", "ignore", "inherit"] });
  const ended = once(janitor, "exit");
  return async () => {
    janitor.stdin.end();
    const [status] = await ended;
    if (status !== 0) throw new Error(`Could not clean up ${folder}.`);
  };
}
