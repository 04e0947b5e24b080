import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { GUARD_FILE } from "../../../../../shared/engines/mysql/guard-file.ts";
import { mysqlEngine } from "../../../../../workers/agent/engines/mysql/mysql-engine.ts";
import { guardMember } from "../../../../../workers/agent/engines/mysql/replicas/rebuild.ts";
import { unguardReplica } from "../../../../../workers/agent/restore/replicas.ts";

function replica() {
  const root = mkdtempSync(join(tmpdir(), "replica-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const folders = { dataDir: join(root, "data"), workDir: join(root, "work") };
  mkdirSync(join(folders.dataDir, "mysql"), { recursive: true });
  for (const file of ["ibdata1", "mysql/user.ibd"]) writeFileSync(join(folders.dataDir, file), "rows");
  const context = { engine: mysqlEngine, setting: (name: keyof typeof folders) => folders[name] } as never;
  return {
    files: () => readdirSync(folders.dataDir).sort(),
    guard: (owner: string) => guardMember({ owner, name: "db-1", isPrimary: false }, context),
    unguard: (owner: string) => unguardReplica({ owner }, context),
  };
}

test("a failed restore lifts the guard that it placed, also where either task ran twice", async () => {
  const { files, guard, unguard } = replica();
  await guard("first").then(() => guard("first"));
  expect(files()).toContain(GUARD_FILE);
  await unguard("first").then(() => unguard("first"));
  expect(files()).toEqual(["ibdata1", "mysql"]);
});

test("a failed restore leaves the guard of an earlier one that never rebuilt the replica", async () => {
  const { files, guard, unguard } = replica();
  await guard("first");
  await guard("second");
  await unguard("second");
  expect(files()).toContain(GUARD_FILE);
});
