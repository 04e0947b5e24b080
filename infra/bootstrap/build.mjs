import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, DIST } from "./checkout.mjs";
import { withLock } from "./lock.mjs";

const SOURCE_FOLDERS = ["functions", "workers", "shared", "infra"];
const BUILDS = join(DIST, "builds");

// Bundled CommonJS packages call `require` for Node's own modules.
export const REQUIRE = `import { createRequire as createBundleRequire } from "node:module"; const require = createBundleRequire(import.meta.url);`;

/** @type {import("esbuild").BuildOptions} */
const DASHBOARD = {
  absWorkingDir: join(CHECKOUT, "functions/dashboard/app"),
  entryPoints: ["index.html", "icon.svg", "styles/app.css", { in: "main.tsx", out: "app" }],
  entryNames: "[name]",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox124", "safari17.5"],
  loader: { ".html": "copy", ".svg": "copy" },
  logLevel: "error",
};

/**
 * An `import` of node:http reads all its exports, and `WebSocket` then loads a second HTTP client at every start.
 * @type {import("esbuild").Plugin}
 */
const REQUIRE_HTTP = {
  name: "require-http",
  setup(build) {
    const namespace = "required";
    build.onResolve({ filter: /^(node:)?http$/ }, ({ kind }) =>
      kind === "require-call" ? undefined : { path: "node:http", namespace },
    );
    build.onLoad({ filter: /./, namespace }, () => ({ contents: 'module.exports = require("node:http");' }));
  },
};

/**
 * The embedded stack's Azure. The drivers left out are those of its SQL mode, which the stack does not use.
 * @type {import("esbuild").BuildOptions}
 */
const AZURITE = {
  entryPoints: { azurite: "azurite/dist/src/blob/main.js" },
  outExtension: { ".js": ".cjs" },
  format: "cjs",
  banner: {},
  minifyWhitespace: true,
  external: ["pg", "pg-hstore", "mysql2", "tedious"],
};

/**
 * The folder with the bundles of today's sources, built if need be. A build is never changed, and is
 * kept for as long as the calling process lives, so editing the sources cannot break a running stack.
 * @returns {Promise<string>}
 */
export function currentBuild() {
  const folder = join(BUILDS, hashSources());
  return withLock(BUILDS, async () => {
    if (!existsSync(folder)) {
      removeUnusedBuilds();
      await bundleInto(`${folder}.partial`);
      renameSync(`${folder}.partial`, folder);
    }
    for (const user of usersOf(folder)) if (!isAlive(user)) rmSync(join(folder, "users", user));
    mkdirSync(join(folder, "users"), { recursive: true });
    writeFileSync(join(folder, "users", String(process.pid)), "");
    return folder;
  });
}

/**
 * Writes refloat.mjs with its chunks, agent.mjs, supervisor.mjs, pinned-node.mjs, Azurite and the dashboard.
 * None of them needs node_modules.
 * @param {string} outdir
 * @returns {Promise<void>}
 */
export async function bundleInto(outdir) {
  const { build, stop } = await import("esbuild");
  /** @type {import("esbuild").BuildOptions} */
  const options = {
    absWorkingDir: CHECKOUT,
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node22.15",
    banner: { js: REQUIRE },
    loader: { ".yaml": "text" },
    // Node warns on stderr when its own copy is loaded from outside node_modules.
    alias: { punycode: "punycode/punycode.js" },
    plugins: [REQUIRE_HTTP],
    logLevel: "error",
  };
  const standalone = { agent: "workers/agent/main.ts", supervisor: "workers/platform/local/supervisor.ts" };
  try {
    await Promise.all([
      build({ ...options, entryPoints: { refloat: "infra/cli/main.ts" }, splitting: true }),
      build({ ...options, entryPoints: standalone }),
      build({ ...options, entryPoints: ["infra/programs/pinned-node.ts"], target: "node18.19" }),
      build({ ...options, ...AZURITE }),
      build({ ...DASHBOARD, outdir: join(outdir, "dashboard") }),
    ]);
  } finally {
    await stop();
  }
}

/** @returns {string} */
function hashSources() {
  const files = SOURCE_FOLDERS.flatMap((folder) =>
    readdirSync(join(CHECKOUT, folder), { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)),
  );
  const hash = createHash("sha256");
  for (const file of ["package.json", "package-lock.json", "tsconfig.json", ...files.sort()]) {
    const path = join(CHECKOUT, file);
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) hash.update(`${file}\0`).update(readFileSync(path));
  }
  return hash.digest("hex").slice(0, 12);
}

/** @returns {void} */
function removeUnusedBuilds() {
  mkdirSync(BUILDS, { recursive: true });
  for (const name of readdirSync(BUILDS)) {
    if (!usersOf(join(BUILDS, name)).some(isAlive)) rmSync(join(BUILDS, name), { recursive: true });
  }
}

/**
 * @param {string} folder
 * @returns {string[]}
 */
function usersOf(folder) {
  return existsSync(join(folder, "users")) ? readdirSync(join(folder, "users")) : [];
}

/**
 * A pid that another process has taken since only keeps a build for longer.
 * @param {string} pid
 * @returns {boolean}
 */
function isAlive(pid) {
  return existsSync(`/proc/${Number.parseInt(pid, 10)}`);
}
