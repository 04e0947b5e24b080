import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { namedDatabase } from "../../shared/database/kinds.ts";
import { listBackups } from "../../shared/database/operations/backups.ts";
import { isSafetyBackup } from "../../shared/database/operations/safety-backups.ts";
import { findManifest } from "../../shared/repository/manifest.ts";
import { PLANNED_ON } from "../../shared/resources/annotations.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { openNotes, range } from "../support/notes.ts";
import { keysOf, operationsOn } from "../support/operations.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

// A test here has up to four restores.
vi.setConfig({ testTimeout: 15 * 60_000 });

let world: World;

beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world?.stop());

const policyFor = (name: string, spec: object) =>
  world.create(backupPolicyKind, name, { targetRef: { kind: pxcClusterKind.kind, name }, ...spec });
const safetyBackupsOf = async (name: string) =>
  (await listBackups(world.kube, namedDatabase(world.id(name)))).filter(isSafetyBackup);

test("without an archive, a restore is undone, the undo too, and a safety backup is the old files until it expires", async () => {
  // The local platform runs one member whatever the size, so no second one's data may be looked for.
  const db = await openNotes(world, "plain", { archive: false, spec: { pxc: { size: 3 } } });
  await world.kube.create(secretKind, { metadata: world.id("keys"), stringData: { first: "ab".repeat(32) } });
  await policyFor("plain", { encryption: { secretName: "keys" } });
  expect((await db.refloat("restore plain --undo --yes")).stderr).toContain("plain has not been restored");
  await db.create();
  await db.add(1);
  await db.backUp("plain-1");
  await db.add(2);
  await db.setPaused(true);
  const sums = (folder: string) =>
    execa("find . -type f | sort | xargs -d '\\n' sha256sum", { shell: true, cwd: folder });
  const before = await sums(join(db.volume, "data"));

  expect(await db.restore("--backup plain-1")).toMatch(/in safety backup plain-safety-\w+, at s3:.*-safety.*--undo/);
  expect([await db.read(), readdirSync(join(db.volume, "work"))]).toEqual([[1], []]);
  const [{ metadata, status }] = await safetyBackupsOf("plain");
  const folder = status?.destination?.split("/").at(-1) ?? "";
  expect((await findManifest(world.stores.s3, folder))?.encryption?.keyId).toBeDefined();
  const unpacked = join(world.home, "unpacked");
  const exported = await db.refloat(`export plain --backup ${metadata.name} --file ${unpacked}.tar`);
  await execa(`mkdir ${unpacked} && tar -xf ${unpacked}.tar -C ${unpacked}`, { shell: true });
  expect((await sums(unpacked)).stdout, exported.stderr).toBe(before.stdout);
  expect((await db.refloat("list plain")).stdout).toMatch(new RegExp(`${metadata.name} .*Succeeded \\(safety\\)`));

  await db.add(3);
  const asked = await db.json("restore plain --undo --dry-run");
  expect(asked).toMatchObject({ kind: "Restore", spec: { backupName: metadata.name } });
  await db.restore("--undo");
  expect(await db.read()).toEqual([1, 2]);
  await db.restore("--undo");
  expect(await db.read()).toEqual([1, 3]);

  await db.backUp("plain-2");
  await world.patch(backupPolicyKind, "plain", { spec: { retention: { safetyBackups: "1s" } } });
  await until(async () => expect(await safetyBackupsOf("plain")).toEqual([]));
  expect((await keysOf(world.stores.s3)).filter((key) => /^plain-.*-safety/.test(key))).toEqual([]);
  expect(await listBackups(world.kube, namedDatabase(world.id("plain")))).toHaveLength(2);
});

test("what no binlog holds comes back with an undo, a plan says what it leaves, and an outdated one is refused", async () => {
  const db = await openNotes(world, "logged");
  await db.create();
  await db.backUp("logged-1");
  await db.add(1, 2, 3);
  await db.sql("SET sql_log_bin = 0; INSERT INTO shop.notes VALUES (4)");
  const planned = await until(async () => {
    const { stdout, stderr } = await db.refloat("restore logged --backup logged-1 --dry-run -o json");
    expect(stderr).toMatch(/Leaves +3 transactions, from .* UTC to .* UTC.*\n +Undo .*restore logged --undo/);
    return JSON.parse(stdout);
  });

  await db.restore("--to latest");
  expect(await db.read()).toEqual([1, 2, 3]);
  const annotations = { [PLANNED_ON]: planned.metadata.annotations[PLANNED_ON] };
  expect(await operationsOn(world, "logged").refused({ backupName: "logged-1" }, annotations)).toMatch(
    /planned while the database was on timeline.*not touched/,
  );
  await db.restore("--undo");
  expect(await db.read()).toEqual([1, 2, 3, 4]);

  // A dump leaves a gap in the archive, without the archiver's ever being away.
  await db.protectedAs("Restorable");
  await db.sql(`SET sql_log_bin = 0; INSERT INTO shop.notes VALUES (5);
    SET GLOBAL gtid_purged = '+3e11fa47-71ca-11e1-9e33-c80aa9429562:1-9'`);
  await db.add(6);
  await db.protectedAs("ArchiveGap");
  expect((await db.refloat("restore logged --to latest --yes")).stderr).toContain("has a gap");
  await db.restore("--backup logged-1");
  expect(await db.read()).toEqual([]);
  await db.restore("--undo");
  expect(await db.read()).toEqual(range(1, 6));
});

test("a cluster without a storage keeps the old files on its volume until they are released, and an empty one keeps none", async () => {
  const source = await openNotes(world, "source", { archive: false });
  await source.create();
  await source.add(1);
  await source.backUp("source-1");
  const db = await openNotes(world, "bare", { archive: false, spec: { backup: { storages: null } } });
  expect(await db.restore("--from source --backup source-1")).not.toContain("afety backup");
  await db.add(2);

  const said = await db.restore("--from source --backup source-1");
  const [, folder = "", name = ""] =
    /kept in (\S+) on the volume.*delete backups.refloat.dev ([\w-]+)/.exec(said) ?? [];
  expect(existsSync(join(folder, "shop/notes.ibd")), said).toBe(true);
  await db.restore("--undo");
  expect(await db.read()).toEqual([1, 2]);
  await world.kube.delete(backupKind, world.id(name));
  await until(async () => expect(await safetyBackupsOf("bare")).toHaveLength(1));
  expect([existsSync(folder), readdirSync(join(db.volume, "work")).length]).toEqual([false, 1]);
});

test("an undo is refused while a restore runs, and a safety backup outlasts its storage's fault", async () => {
  const { s3 } = world.storages;
  const later = { ...s3, s3: { ...s3.s3, credentialsSecret: "later" } };
  const db = await openNotes(world, "faulty", { archive: false, spec: { backup: { storages: { later } } } });
  await policyFor("faulty", { schedules: [{ name: "rare", schedule: "0 0 29 2 *", storageName: "later" }] });
  await db.create();
  await db.backUp("faulty-1");
  await db.add(1);

  const operations = operationsOn(world, "faulty");
  const name = await operations.startRestore({ backupName: "faulty-1" });
  expect((await db.refloat("restore faulty --undo --yes")).stderr).toContain(`${name} has not ended`);
  expect((await operations.restoreEnded(name)).status?.comments).toMatch(/not stored yet.*"later"/s);
  const [{ metadata }] = await safetyBackupsOf("faulty");
  expect((await db.refloat(`export faulty --backup ${metadata.name} --file no`)).stderr).toContain("member's volume");

  const { data } = await world.get(secretKind, s3.s3.credentialsSecret);
  await world.kube.create(secretKind, { metadata: world.id("later"), data });
  await world.waitFor(backupKind, metadata.name, ({ status }) => status?.state === "Succeeded");
  expect(readdirSync(join(db.volume, "work"))).toEqual([]);
  await db.restore("--undo");
  expect(await db.read()).toEqual([1]);
});
