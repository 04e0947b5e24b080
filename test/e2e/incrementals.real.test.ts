import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { listAllBackups, proofsOf } from "../../shared/database/operations/backups.ts";
import { isSafetyBackup } from "../../shared/database/operations/safety-backups.ts";
import { DELETE_FINALIZERS } from "../../shared/resources/annotations.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { bulkRows } from "../support/incrementals.ts";
import { keysOf } from "../support/operations.ts";
import { type ProtectedPostgres, protectedPostgres } from "../support/protected-postgres.ts";
import { shellIn } from "../support/shell.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let db: ProtectedPostgres;

const statusOf = async (name: string) => (await world.get(backupKind, name)).status ?? {};
const folderOf = async (name: string) => (await statusOf(name)).destination?.split("/").at(-1) ?? "";
const contents = () => db.value("SELECT md5(string_agg(id || body, '' ORDER BY id)) FROM bulk");
const backUp = (name: string, type: string) =>
  db.refloat("backup", `--name ${name} --${type}`).then(() => statusOf(name));
const backups = () => listAllBackups(world.kube, world.namespace);

async function deleteWithData(name: string) {
  await world.patch(backupKind, name, { metadata: { finalizers: [DELETE_FINALIZERS[0]] } });
  await db.shell.ok(`kubectl -n ${world.namespace} delete backups.refloat.dev ${name}`);
}

beforeAll(async () => {
  world = await startWorld();
  db = await protectedPostgres(world, "db");
  await db.sql(bulkRows(true, "bulk", 100_000));
  for (const statement of ["VACUUM FREEZE", "SELECT pg_switch_wal()"]) await db.sql(statement);
});

afterAll(() => world?.stop());

const step = story("incrementals of PostgreSQL");
let full: string;
let rows: unknown;

step("the first is full and says why, and the next stores what changed", async () => {
  const first = await backUp("first", "incremental");
  full = await folderOf("first");
  expect([first.type, full]).toEqual(["Full", expect.stringMatching(/-full$/)]);
  expect(first.conditions?.[0].message).toContain("no earlier backup");
  await db.sql("UPDATE bulk SET body = 'changed' WHERE id % 20000 = 0");
  rows = await contents();
  const second = await backUp("second", "incremental");
  expect(second).toMatchObject({ type: "Incremental", base: "first", destination: expect.stringMatching(/-incr$/) });
  expect(second.storedBytes).toBeLessThan(Number(first.storedBytes) / 20);
});

step(
  "it outlives its full backup, exports as a stock stream, and restores with an incremental safety backup",
  async () => {
    await deleteWithData("first");
    expect(await keysOf(world.stores.s3, `${full}/manifest`)).toEqual([]);
    const listed = await shellIn(world.home, storageEnv(world.servers)).run(`refloat list ${world.stores.s3.url()}`);
    expect(listed.stderr).toContain(`Keep these folders, since later backups need their parts: ${full}.`);
    expect(listed.stderr).not.toContain("without a backup");
    await db.shell.ok(`mkdir out && refloat export db -n ${world.namespace} --backup second --file - | tar -x -C out`);
    expect(existsSync(join(world.home, "out", await db.value("SELECT pg_relation_filepath('bulk')")))).toBe(true);

    await db.sql("DELETE FROM bulk WHERE id % 10000 = 1");
    const replaced = await contents();
    await db.refloat("restore", "--backup second --yes");
    expect(await contents()).toBe(rows);
    expect((await backups()).find(isSafetyBackup)?.status).toMatchObject({
      state: "Succeeded",
      type: "Incremental",
      base: "second",
    });
    await db.refloat("restore", "--undo --yes");
    expect(await contents()).toBe(replaced);
  },
);

step("damage to a shared part marks every backup that needs it, and the next one is full", async () => {
  await backUp("third", "incremental");
  const key = `${full}/part-000002.zst`;
  await world.stores.s3.put(key, (await world.stores.s3.get(key)).reverse());
  expect(await db.refused("verify", "--backup third")).toContain(`${key} is damaged`);
  const marks = (await backups()).map((backup) => [backup.metadata.name, proofsOf(backup).verify?.reason]);
  expect(marks).toEqual(Array(4).fill([expect.any(String), "PartDamaged"]));
  expect((await backUp("fourth", "incremental")).conditions?.[0].message).toContain("third has failed a check");
  expect(await db.refloat("drill", "--backup fourth")).toMatchObject({ phase: "Succeeded" });
});

step("the shared parts go with the last backup that needs them", async () => {
  const fourth = await folderOf("fourth");
  for (const { metadata } of await backups()) if (metadata.name !== "fourth") await deleteWithData(metadata.name);
  const folders = new Set((await keysOf(world.stores.s3)).map((key) => key.split("/")[0]));
  expect([...folders]).toEqual([fourth, "timelines"]);
});

step("a policy's schedule takes incrementals", async () => {
  const schedules = [{ name: "often", schedule: "@every 2s", storageName: "s3" }];
  await world.patch(backupPolicyKind, "db", { spec: { schedules } });
  const scheduled = async () =>
    (await backups()).filter(({ metadata }) => metadata.name.includes("often")).map(({ status }) => status);
  await expect
    .poll(scheduled, { timeout: 120_000 })
    .toContainEqual(expect.objectContaining({ type: "Incremental", base: "fourth" }));
});
