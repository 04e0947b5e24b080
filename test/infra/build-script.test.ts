import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";

test.each(["build", "bundle"])(
  "npm run %s writes the programs to the given folder",
  { timeout: 120_000 },
  async (script) => {
    const folder = mkdtempSync(join(tmpdir(), "two words-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));

    await promisify(execFile)("npm", ["run", script, "--", folder], { cwd: CHECKOUT });

    expect(readdirSync(folder)).toEqual(expect.arrayContaining(["refloat.mjs", "agent.mjs", "supervisor.mjs"]));
  },
);
