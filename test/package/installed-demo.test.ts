import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";

/** What npm sets for its scripts would tie the install to this checkout. The pinned Node is not the user's own. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_config_(local_|global_)?prefix/.test(name)),
  ),
  PATH: process.env.PATH?.replace(/[^:]*\/node-alone:/g, ""),
};
const run = async (cwd: string, program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 64 << 20 })).stdout.trim();

const SOURCES = {
  "npm pack": async (root: string) =>
    join(root, await run(CHECKOUT, "npm", "pack", "--silent", "--pack-destination", root)),
  // This installs the last commit, not the working tree.
  "a git URL": async () => `git+file://${CHECKOUT}`,
};

test.each(Object.keys(SOURCES))("installed from %s, refloat demo passes in a read-only folder", async (source) => {
  const root = mkdtempSync(join(tmpdir(), "installed-"));
  const [prefix, elsewhere] = [join(root, "prefix"), join(root, "elsewhere")];
  onTestFinished(async () => {
    await run(root, "chmod", "-R", "u+w", root);
    rmSync(root, { recursive: true });
  });
  mkdirSync(elsewhere);
  await run(
    root,
    "npm",
    "install",
    "--global",
    "--prefix",
    prefix,
    "--no-audit",
    "--no-fund",
    await SOURCES[source](root),
  );
  expect(await run(root, "find", prefix, "-name", "esbuild*", "-o", "-name", "*.ts")).toBe("");
  await run(root, "chmod", "-R", "a-w", prefix);
  await run(root, "touch", "installed");

  const output = await run(elsewhere, join(prefix, "bin", "refloat"), "demo");

  expect(output).toContain("Done: every comparison matched.");
  // Root may write despite the modes.
  expect(await run(root, "find", prefix, elsewhere, "-newer", "installed")).toBe("");
});
