import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import type { AgentContext } from "../../../../workers/agent/protocol/protocol.ts";
import { checkFolders } from "../../../../workers/agent/upgrade/checks/check-site.ts";
import { siteOf, type UpgradeInput } from "../../../../workers/agent/upgrade/site.ts";
import { walFolderFor } from "../../../../workers/agent/upgrade/volume/external-folders.ts";
import { claimNewPlaces } from "../../../../workers/agent/upgrade/volume/leftovers.ts";
import { tidyVolume } from "../../../../workers/agent/upgrade/volume/tidy-volume.ts";

const SEGMENT = "000000010000000000000001";
const input = { id: "1", from: 14, to: 18 } as UpgradeInput;
const context = { setting: (name) => (name === "workDir" ? join(root, "work") : root) } as AgentContext;
const site = () => siteOf(input, context);

let root: string;
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "refloat-test-"));
});
afterEach(() => rmSync(root, { recursive: true }));

function touch(...files: string[]) {
  for (const file of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), "");
  }
}

function layOut(version: number, wal: string, space = "space") {
  touch(`pg${version}/PG_VERSION`, `${wal}/${SEGMENT}`, `${space}/PG_${version}_1/5/16384`);
  mkdirSync(join(root, `pg${version}/pg_tblspc`));
  symlinkSync(join(root, wal), join(root, `pg${version}/pg_wal`));
  symlinkSync(join(root, space), join(root, `pg${version}/pg_tblspc/16400`));
}

test.each([
  ["pgwal/pg14_wal", "pgwal/pg18_wal"],
  ["pgwal/log", "pgwal/log_pg18"],
])("puts the new WAL beside %s", async (old, expected) => {
  layOut(14, old);
  expect(await walFolderFor(site(), 18)).toBe(join(root, expected));
});

test("refuses files that lie where the new version's will, and never deletes them", async () => {
  layOut(14, "pg14_wal");
  touch("space/PG_18_1/theirs", `pg18_wal/${SEGMENT}`);
  expect((await checkFolders(site()))[0]?.problem).toMatch(/space\/PG_18_1, .*pg18_wal already exists/);
  await tidyVolume({ ...input, dropOld: false }, context);
  expect(["space/PG_18_1/theirs", `pg18_wal/${SEGMENT}`].map((file) => existsSync(join(root, file)))).toEqual([
    true,
    true,
  ]);
});

test("refuses a tablespace inside the folder that will be deleted", async () => {
  layOut(14, "pg14_wal", "pg14/space");
  expect((await checkFolders(site()))[0]?.problem).toContain("inside the old data folder");
});

test("deletes what a failed attempt made, and keeps the old folder while no new one has taken over", async () => {
  layOut(14, "pg14_wal");
  await claimNewPlaces(site());
  touch("space/PG_18_1/5/16384", `pg18_wal/${SEGMENT}`);
  await tidyVolume({ ...input, dropOld: true }, context);
  expect(readdirSync(root)).toEqual(["pg14", "pg14_wal", "space", "work"]);
  expect(readdirSync(join(root, "space"))).toEqual(["PG_14_1"]);
});

test("deletes only WAL from an old WAL folder that holds other things, such as the new one", async () => {
  layOut(14, "wal");
  layOut(18, "wal/pg18_wal");
  touch("wal/notes.txt", "pg18/global/pg_control");
  writeFileSync(join(root, "pg18/global/pg_control"), Buffer.from([7, 1, 0, 0, 0, 0, 0, 0]));
  await expect(tidyVolume({ ...input, dropOld: true, systemId: "8" }, context)).rejects.toThrow("The data is kept");
  expect(existsSync(join(root, "pg14"))).toBe(true);
  await tidyVolume({ ...input, dropOld: true, systemId: "263" }, context);
  expect(readdirSync(join(root, "wal"), { recursive: true }).sort()).toEqual([
    "notes.txt",
    "pg18_wal",
    `pg18_wal/${SEGMENT}`,
  ]);
  expect(readdirSync(join(root, "space"))).toEqual(["PG_18_1"]);
});
