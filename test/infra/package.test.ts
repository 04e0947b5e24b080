import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";

test("the packed files build and run with only the declared dependencies, and write nothing beside themselves", () => {
  const root = mkdtempSync(join(tmpdir(), "packed-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [{ files, size }] = JSON.parse(execFileSync("npm", ["pack", "--dry-run", "--json"], { cwd: CHECKOUT }));
  expect(size).toBeLessThan(1024 * 1024);
  const installed = join(root, "node_modules", "refloat");
  for (const { path } of files) cpSync(join(CHECKOUT, path), join(installed, path));
  const { dependencies, bin } = JSON.parse(readFileSync(join(installed, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies)) {
    mkdirSync(dirname(join(root, "node_modules", name)), { recursive: true });
    symlinkSync(join(CHECKOUT, "node_modules", name), join(root, "node_modules", name));
  }
  symlinkSync(join(installed, bin["kubectl-refloat"]), join(root, "kubectl-refloat"));
  const before = readdirSync(installed, { recursive: true });

  const env = { PATH: process.env.PATH, REFLOAT_CACHE: join(root, "cache") };
  const help = execFileSync(join(root, "kubectl-refloat"), ["--help"], { cwd: root, env, encoding: "utf8" });

  expect(help).toContain("Usage: kubectl refloat");
  expect(readdirSync(installed, { recursive: true })).toEqual(before);
}, 300_000);

test("the scripts that make npm leave a dead link when it installs a git URL globally are absent or empty", () => {
  const { scripts } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));
  const preparing = ["build", "prepare", "prepack", "preinstall", "install", "postinstall"];
  expect(preparing.filter((name) => scripts[name])).toEqual([]);
});
