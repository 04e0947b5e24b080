import { createHash } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { CHECKOUT, DIST, INSTALLED } from "./checkout.mjs";
import { withLock } from "./lock.mjs";
import { isAlive, SELF } from "./process-identity.mjs";

const SOURCE_FOLDERS = ["functions", "workers", "shared", "infra"];
const BUILDS = join(DIST, "builds");

// Bundled CommonJS packages call `require` for Node's own modules.
export const REQUIRE = `import { createRequire as createBundleRequire } from "node:module"; const require = createBundleRequire(import.meta.url);`;

/**
 * The JSX options are repeated here because esbuild reads no tsconfig.json inside node_modules.
 * @type {import("esbuild").BuildOptions}
 */
const DASHBOARD = {
  absWorkingDir: join(CHECKOUT, "functions/dashboard/app"),
  entryPoints: ["index.html", "icon.svg", "styles/app.css", { in: "main.tsx", out: "app" }],
  entryNames: "[name]",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox124", "safari17.5"],
  jsx: "automatic",
  jsxImportSource: "preact",
  loader: { ".html": "copy", ".svg": "copy" },
  logLevel: "error",
};

/**
 * The folder with the bundles of today's sources, built if need be. A build is never changed, and is
 * kept for as long as the calling process lives, so editing the sources cannot break a running stack.
 * @returns {Promise<string>}
 */
export function currentBuild() {
  const folder = join(BUILDS, hashSources());
  return withLock(join(DIST, "build.lock"), async () => {
    if (!existsSync(folder)) {
      removeUnusedBuilds();
      await bundleInto(`${folder}.partial`);
      if (INSTALLED) linkAzurite(`${folder}.partial`);
      renameSync(`${folder}.partial`, folder);
    }
    for (const user of usersOf(folder)) if (!isAlive(user)) rmSync(join(folder, "users", user));
    mkdirSync(join(folder, "users"), { recursive: true });
    writeFileSync(join(folder, "users", SELF), "");
    return folder;
  });
}

/**
 * Writes refloat.mjs with its chunks, agent.mjs, supervisor.mjs and the dashboard. None of them needs node_modules.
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
    target: "node20.19",
    banner: { js: REQUIRE },
    loader: { ".yaml": "text" },
    logLevel: "error",
  };
  const standalone = { agent: "workers/agent/main.ts", supervisor: "workers/platform/local/supervisor.ts" };
  try {
    await Promise.all([
      build({ ...options, entryPoints: { refloat: "infra/cli/main.ts" }, splitting: true }),
      build({ ...options, entryPoints: standalone }),
      build({ ...DASHBOARD, outdir: join(outdir, "dashboard") }),
    ]);
  } finally {
    await stop();
  }
  copyQueueBoard(join(outdir, "queues", "dist"));
}

/**
 * bull-board reads its page and assets from disk. The page as published loads fonts from another host.
 * @param {string} folder
 * @returns {void}
 */
function copyQueueBoard(folder) {
  const api = createRequire(import.meta.url).resolve("@bull-board/api");
  cpSync(join(dirname(createRequire(api).resolve("@bull-board/ui/package.json")), "dist"), folder, { recursive: true });
  const page = join(folder, "index.ejs");
  writeFileSync(page, readFileSync(page, "utf8").replace(/<link href="https:[^>]*>/g, ""));
}

/**
 * The embedded stack runs Azurite from node_modules, and an installed package's build lies outside that tree.
 * @param {string} folder
 * @returns {void}
 */
function linkAzurite(folder) {
  const link = join(folder, "node_modules", "azurite");
  mkdirSync(dirname(link), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(dirname(createRequire(import.meta.url).resolve("azurite/package.json")), link);
}

/** @returns {string} */
function hashSources() {
  const files = SOURCE_FOLDERS.filter((folder) => existsSync(join(CHECKOUT, folder))).flatMap((folder) =>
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
