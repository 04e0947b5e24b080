// This runs before any library is installed.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, DIST } from "./checkout.mjs";

/** @typedef {Record<string, { version?: string, optional?: boolean }>} Packages */

/**
 * Makes node_modules match package-lock.json.
 * @returns {Promise<void>}
 */
export async function installDependencies() {
  if (upToDate()) return;
  mkdirSync(DIST, { recursive: true });
  const lock = openSync(join(DIST, "npm.flock"), "w");
  try {
    // flock locks the open file that it shares with this process, so the lock outlives it.
    spawnSync("flock", ["0"], { stdio: [lock, 2, 2] });
    if (!upToDate()) await npmCi();
  } finally {
    closeSync(lock);
  }
}

/** @returns {boolean} */
function upToDate() {
  // npm writes this record last, so an interrupted install has none.
  const installed = packagesIn("node_modules/.package-lock.json");
  if (!installed) return false;
  return Object.entries(packagesIn("package-lock.json") ?? {}).every(
    ([path, { version, optional }]) =>
      path === "" || (installed[path] ? installed[path].version === version : optional),
  );
}

/**
 * @param {string} file
 * @returns {Packages | undefined}
 */
function packagesIn(file) {
  try {
    return JSON.parse(readFileSync(join(CHECKOUT, file), "utf8")).packages;
  } catch {
    return undefined;
  }
}

/** @returns {Promise<void>} */
async function npmCi() {
  console.error("Installing npm packages");
  const include = ["--include=dev", "--include=optional"];
  const quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];
  // An npm that runs this as a script hands down its own options.
  const here = ["--global=false", "--dry-run=false"];
  const npm = spawn("npm", ["ci", "--ignore-scripts", ...here, ...include, ...quiet], {
    cwd: CHECKOUT,
    stdio: ["ignore", 2, 2],
  });
  const stop = () => npm.kill("SIGTERM");
  process.on("SIGINT", stop).on("SIGTERM", stop);
  const [status] = await once(npm, "exit").finally(() => process.off("SIGINT", stop).off("SIGTERM", stop));
  if (npm.killed) throw new Error("Stopped while installing npm packages.");
  if (status !== 0) throw new Error("`npm ci` failed. Mend the cause that it printed above, and run this again.");
}
