// An old Node must be able to parse this file, so it imports nothing until the version is checked.

const NEEDS_NODE = `Refloat needs Node 22.15 or newer, and this is ${process.version}.`;

/**
 * Runs `action` once a checkout has its npm packages. A failure ends the process.
 * @param {() => Promise<unknown>} action
 * @returns {Promise<void>}
 */
export async function withPackages(action) {
  try {
    if (!isNodeAtLeast(18, 19)) throw new Error(`${NEEDS_NODE} Get it from https://nodejs.org.`);
    const { INSTALLED } = await import("./checkout.mjs");
    if (!INSTALLED) await (await import("./dependencies.mjs")).installDependencies();
    await action();
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  }
}

/**
 * As `withPackages`, on a Node that has zstd. An older one runs this same command again under the pinned Node.
 * @param {() => Promise<unknown>} action
 * @returns {Promise<void>}
 */
export function withSupportedNode(action) {
  return withPackages(async () => {
    // Node 23 got zstd later than 22 did.
    if (isNodeAtLeast(22, 15) && (isNodeAtLeast(23, 8) || !isNodeAtLeast(23, 0))) return action();
    return (await importBundle("pinned-node.mjs")).rerunOnPinnedNode(NEEDS_NODE);
  });
}

/**
 * Imports a file of the installed package's bundles, or of a build of today's sources.
 * @param {string} name
 * @returns {Promise<any>}
 */
export async function importBundle(name) {
  const { existsSync } = await import("node:fs");
  const { pathToFileURL } = await import("node:url");
  const { INSTALLED, PACKAGED } = await import("./checkout.mjs");
  const folder = INSTALLED ? PACKAGED : await (await import("./build.mjs")).currentBuild();
  if (!existsSync(folder)) {
    throw new Error(
      "This Refloat was installed without its bundles, since npm ran no scripts. Install it again with scripts allowed, or from the file that `npm pack` makes.",
    );
  }
  return import(pathToFileURL(`${folder}/${name}`).href);
}

/**
 * @param {number} major
 * @param {number} minor
 * @returns {boolean}
 */
function isNodeAtLeast(major, minor) {
  const [ownMajor = 0, ownMinor = 0] = process.versions.node.split(".").map(Number);
  return ownMajor > major || (ownMajor === major && ownMinor >= minor);
}
