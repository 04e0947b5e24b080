import { existsSync, mkdirSync, realpathSync, rmSync } from "node:fs";
import { join, sep } from "node:path";
import { bundleInto } from "./build.mjs";
import { CHECKOUT, PACKAGED } from "./checkout.mjs";

/**
 * npm's `prepare` script, which runs before `npm pack` and in the clone that an install from a git URL makes.
 * @returns {Promise<void>}
 */
export async function buildPackage() {
  rmSync(PACKAGED, { recursive: true, force: true });
  await bundleInto(PACKAGED);
  unlinkTemporaryClone();
}

/**
 * For `npm install --global GIT_URL`, npm prepares its temporary clone with a global install as well. That puts a link
 * to the clone where the package is about to be unpacked, and the link is dead once npm deletes the clone.
 * @returns {void}
 */
function unlinkTemporaryClone() {
  const { npm_config_global, npm_config_global_prefix = "" } = process.env;
  if (npm_config_global !== "true" || !CHECKOUT.split(sep).includes("_cacache")) return;
  const target = join(npm_config_global_prefix, "lib", "node_modules", "refloat");
  if (!existsSync(target) || realpathSync(target) !== realpathSync(CHECKOUT)) return;
  rmSync(target);
  mkdirSync(target);
}
