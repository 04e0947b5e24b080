import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { TestProject } from "vitest/node";
import { REQUIRE } from "../../infra/bootstrap/build.mjs";
import { createHome, homeAt } from "../../infra/stack/home.ts";
import { prepareState, type ServerAccess } from "../../infra/stack/server-state.ts";
import { applyCrds, type Servers, startServers } from "../../infra/stack/servers.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { programs } from "./programs.ts";

declare module "vitest" {
  interface ProvidedContext {
    servers: ServerAccess;
    /** Whatever runs in a home under this folder is stopped when the test run ends. */
    homes: string;
  }
}

/** Starts the servers that all real tests share, or takes those that the file REFLOAT_TEST_SERVERS describes. */
export default async function setup(project: TestProject, serversBin = programs.serversBin) {
  const folder = mkdtempSync(join(tmpdir(), "refloat-test-"));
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
  return teardown;
}

function savedServers(file: string): Servers {
  return { access: JSON.parse(readFileSync(file, "utf8")), stop: async () => {} };
}

async function ownServers(folder: string, serversBin: string) {
  const home = homeAt(folder);
  createHome(home);
  return startServers({ home, serversBin, state: await prepareState(home), say: console.error });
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
