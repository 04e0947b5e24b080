import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** The root of the source tree. */
export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** npm installed this tree as a package. It then has its dependencies but no lock file, and may be read-only. */
export const INSTALLED = !existsSync(join(CHECKOUT, "package-lock.json"));

/** Builds, and the locks that guard them. */
export const DIST = INSTALLED
  ? join(cacheFolder(), "installs", createHash("sha256").update(CHECKOUT).digest("hex").slice(0, 12))
  : join(CHECKOUT, "dist");

/**
 * Where one user's programs are kept, for all checkouts and stacks.
 * @param {NodeJS.ProcessEnv} env
 * @returns {string}
 */
export function cacheFolder(env = process.env) {
  return resolve(env.REFLOAT_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "refloat"));
}
