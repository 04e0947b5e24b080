import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";

const filesWith = (pattern: string, ...folders: string[]) =>
  execFileSync("grep", ["-rlE", "--include=*.ts", pattern, ...folders], { encoding: "utf8" })
    .trim()
    .split("\n");

test("no other module deletes from a storage", () => {
  expect(filesWith("[sS]tore\\.delete\\(", "functions", "workers", "shared", "infra")).toEqual([
    "shared/repository/deletion/delete.ts",
  ]);
});

test.each([
  ["another database has taken over", () => DeletionProof.succeeded("7001", "7002")],
  ["nothing says which database should have", () => DeletionProof.succeeded(undefined, undefined)],
  ["a transaction is in no other segment", () => DeletionProof.held(1)],
  ["nobody has deleted the object", () => DeletionProof.requested({ kind: "Backup", metadata: { name: "b" } })],
  ["the backup's claim is gone", () => DeletionProof.claimed(undefined, "xb-b")],
])("there is no proof where %s", (_, prove) => {
  expect(prove).toThrow("The data is kept");
});
