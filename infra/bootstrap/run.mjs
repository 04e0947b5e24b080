// Behind the package scripts: `run.mjs bundle [FOLDER]`, `run.mjs package`, or `run.mjs TOOL ARGS...` for a tool in node_modules.
import { join, resolve } from "node:path";
import { CHECKOUT } from "./checkout.mjs";
import { withPackages, withSupportedNode } from "./prepare.mjs";

const [tool = "", ...args] = process.argv.slice(2);

if (tool === "bundle") withPackages(() => bundle(args[0]));
else if (tool === "package") withPackages(async () => (await import("./package.mjs")).buildPackage());
// Of the tools, only Vitest runs Refloat's code.
else if (tool === "vitest") withSupportedNode(runTool);
else withPackages(runTool);

/**
 * @param {string | undefined} folder
 * @returns {Promise<void>}
 */
async function bundle(folder) {
  const { bundleInto, currentBuild } = await import("./build.mjs");
  if (folder) await bundleInto(resolve(folder));
  console.log(folder || (await currentBuild()));
}

/** @returns {Promise<void>} */
async function runTool() {
  const { runInForeground } = await import("./foreground.mjs");
  process.exitCode = await runInForeground(join(CHECKOUT, "node_modules", ".bin", tool), args);
}
