// Behind the package scripts: `run.mjs build [FOLDER]`, or `run.mjs TOOL ARGS...` for a tool in node_modules.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { CHECKOUT } from "./checkout.mjs";
import { prepareAndRun } from "./prepare.mjs";

const [tool = "", ...args] = process.argv.slice(2);

prepareAndRun(() => {
  if (tool === "postbuild") return build(folderGivenToNpm());
  return tool === "build" ? build(args[0]) : runTool();
});

/**
 * @param {string | undefined} folder
 * @returns {Promise<void>}
 */
async function build(folder) {
  const { bundleInto, currentBuild } = await import("./build.mjs");
  if (folder) await bundleInto(resolve(folder));
  console.log(folder || (await currentBuild()));
}

/**
 * A `build` script with any text breaks `npm install -g` from a git URL, so `postbuild` does its work.
 * npm gives that script no arguments, but shows them in its own process title.
 * @returns {string | undefined}
 */
function folderGivenToNpm() {
  const [title = ""] = readFileSync(`/proc/${process.ppid}/cmdline`, "utf8").split("\0");
  const match = /^npm \S+ (?:post)?build(?: (.+))?$/.exec(title);
  // npm masks what looks like a token.
  if (!match || title.includes("***")) throw new Error("Cannot read npm's arguments. Use: npm run bundle [-- FOLDER]");
  return match[1];
}

/** @returns {Promise<void>} */
async function runTool() {
  const child = spawn(join(CHECKOUT, "node_modules", ".bin", tool), args, { stdio: "inherit" });
  process.on("SIGINT", () => child.kill("SIGINT")).on("SIGTERM", () => child.kill("SIGTERM"));
  const [status] = await once(child, "exit");
  process.exitCode = status === null ? 1 : status;
}
