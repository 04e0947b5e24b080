import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";

const DOWN = ["shared/kube", "workers/agent/protocol"];
const PLATFORM = [...DOWN, "workers/platform"];
const RUNTIME = [...PLATFORM, "workers/runtime"];
const WORKFLOWS = [...RUNTIME, "workers/hosts", "workers/operations", "workers/protection", "workers/fleet"];
const PERCONA = "shared/resources/percona/pxc-cluster";
const KINDS = [PERCONA, "shared/resources/crunchy"];
const ALL = [...WORKFLOWS, ...KINDS, "workers/hosts/pxc", "workers/agent", "functions", "infra", "test"];

const MAY_IMPORT = {
  "shared/kube": ["shared/kube", ...KINDS],
  "shared/recovery": ["shared/kube"],
  functions: ["shared/kube", ...KINDS, "functions"],
  "workers/agent": [...DOWN, ...KINDS, "workers/agent"],
  "workers/platform": [...PLATFORM, ...KINDS],
  "workers/runtime": [...RUNTIME, ...KINDS],
  "workers/hosts": [...RUNTIME, ...KINDS, "workers/hosts", "workers/hosts/pxc"],
  "workers/operations": WORKFLOWS,
  "workers/protection": WORKFLOWS,
  "workers/fleet": [...WORKFLOWS, ...KINDS, "workers/hosts/pxc"],
  infra: ALL,
  test: ALL,
};

const FORMS = {
  value: (path: string) => `import { a } from "${path}";\nexport const b = a;\n`,
  type: (path: string) => `import type { A } from "${path}";\nexport type B = A;\n`,
  reexport: (path: string) => `export { a } from "${path}";\n`,
  lazy: (path: string) => `export const b = await import("${path}");\n`,
};

test("the linter refuses exactly the imports that the rule between folders forbids", () => {
  const project = mkdtempSync(join(tmpdir(), "refloat-lint-"));
  onTestFinished(() => rmSync(project, { recursive: true }));
  copyFileSync(join(CHECKOUT, "biome.json"), join(project, "biome.json"));
  const forbidden: string[] = [];
  for (const [from, allowed] of Object.entries(MAY_IMPORT)) {
    for (const folder of [from, `${from}/a/b`]) {
      mkdirSync(join(project, folder), { recursive: true });
      for (const to of ALL) {
        for (const [form, source] of Object.entries(FORMS)) {
          const file = `${folder}/${to.replaceAll("/", "-")}-${form}.ts`;
          const path = relative(folder, to === PERCONA ? `${to}.ts` : `${to}/d.ts`);
          writeFileSync(join(project, file), source(path.startsWith(".") ? path : `./${path}`));
          if (!allowed.includes(to)) forbidden.push(file);
        }
      }
    }
  }

  const args = ["lint", "--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
  const { stdout } = spawnSync(join(CHECKOUT, "node_modules/.bin/biome"), args, { cwd: project, encoding: "utf8" });

  const refused = [...stdout.matchAll(/^::error title=lint\/style\/noRestrictedImports,file=([^,]+)/gm)];
  expect([...new Set(refused.map(([, file]) => file?.replace(`${project}/`, "")))].sort()).toEqual(forbidden.sort());
});
