import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { processesIn } from "../support/processes-in.ts";
import { newHomeFolder } from "../support/sandbox.ts";

test("npm run demo restores from both backups, rescues a table of PostgreSQL, upgrades, and leaves nothing behind", {
  timeout: 900_000,
}, async () => {
  const scratch = newHomeFolder();
  mkdirSync(scratch);
  const npm = spawn("npm", ["run", "demo"], { cwd: CHECKOUT, env: { ...process.env, TMPDIR: scratch } });
  onTestFinished(() => void npm.kill());

  const [stdout, stderr, [status]] = await Promise.all([text(npm.stdout), text(npm.stderr), once(npm, "close")]);

  expect(status, stdout + stderr).toBe(0);
  expect(stdout.match(/the data matches/g)).toHaveLength(4);
  expect(processesIn(scratch)).toEqual([]);
  expect(readdirSync(scratch).filter((name) => name.startsWith("refloat"))).toEqual([]);
});
