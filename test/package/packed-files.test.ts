import { mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { installProgramSet } from "../../infra/programs/install.ts";
import { PINNED_NODE } from "../../infra/programs/pinned-node.ts";
import { processesIn } from "../support/processes-in.ts";
import { until } from "../support/until.ts";

const root = mkdtempSync(join(tmpdir(), "packed-"));
const installed = join(root, "package");
const plugin = join(root, "kubectl-refloat");
let oldNode: string;

beforeAll(async () => {
  const { stdout } = await execa("npm", ["pack", "--silent", "--pack-destination", root], { cwd: CHECKOUT });
  await execa("tar", ["-xf", stdout], { cwd: root });
  symlinkSync(join(installed, "infra/bootstrap/refloat.mjs"), plugin);
  const old = await installProgramSet({ name: "old-nodejs", packages: ["nodejs=20.19"] }, { say: console.error });
  oldNode = join(old, "bin", "node");
}, 300_000);
afterAll(() => rmSync(root, { recursive: true }));

test("the packed files run with no node_modules and no sources, and write nothing", async () => {
  const before = readdirSync(root, { recursive: true });
  const { stdout, stderr } = await execa(plugin, ["--help"], {
    cwd: root,
    env: { REFLOAT_CACHE: join(root, "cache") },
  });

  expect({ stdout, stderr }).toEqual({ stdout: expect.stringContaining("Usage: kubectl refloat"), stderr: "" });
  expect(readdirSync(root, { recursive: true })).toEqual(before);
  expect(before.filter((path) => /\.ts$|node_modules/.test(String(path)))).toEqual([]);
});

test("on Node 20 the command runs under the pinned Node, with its name, arguments and exit status", async () => {
  const result = await execa(oldNode, [plugin, "find", "db", "--since", "two words"], { reject: false });

  expect(result).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('--since "two words"') });
  expect((await execa(oldNode, [plugin, "--help"])).stdout).toContain("Usage: kubectl refloat");
});

test.each(["SIGTERM", "SIGKILL"] as const)("on Node 20, %s ends the pinned Node too", async (signal) => {
  const prefix = await installProgramSet(PINNED_NODE, { say: console.error });
  const mark = join(root, signal);
  // It waits for a key that never comes.
  await execa("mkfifo", [mark]);
  onTestFinished(() => rmSync(mark));
  const command = execa(oldNode, [plugin, "list", "s3://b", "--key-file", mark], { reject: false, stdio: "ignore" });
  await until(() => expect(processesIn(mark).map(({ argv }) => argv.split(" ")[0])).toContain(`${prefix}/bin/node`));

  command.kill(signal);

  await until(() => expect(processesIn(mark)).toEqual([]));
});

test("on Node 20 with no conda, it says what to install", async () => {
  const empty = mkdtempSync(join(tmpdir(), "no-conda-"));
  onTestFinished(() => rmSync(empty, { recursive: true }));
  const result = await execa(oldNode, [plugin, "--help"], {
    env: { PATH: empty, REFLOAT_CACHE: empty },
    reject: false,
  });

  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/needs Node 22\.15.*v20.*micromamba/) });
});

test("npm run bundle writes the programs to the given folder", { timeout: 120_000 }, async () => {
  const folder = mkdtempSync(join(tmpdir(), "two words-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));

  await execa("npm", ["run", "bundle", "--", folder], { cwd: CHECKOUT });

  expect(readdirSync(folder)).toEqual(expect.arrayContaining(["refloat.mjs", "agent.mjs", "supervisor.mjs"]));
});
