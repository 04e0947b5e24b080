import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** The root of the source tree, or of the installed package. */
export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** An installed package has bundles and no sources. It may be read-only. */
export const INSTALLED = !existsSync(join(CHECKOUT, "workers"));

/** Builds, and the locks that guard them. */
export const DIST = join(CHECKOUT, "dist");

/** The bundles that `npm pack` ships. */
export const PACKAGED = join(DIST, "package");
