import {
  chmodSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { poll } from "../../infra/stack/poll.ts";
import { readDatabase } from "../../shared/database/kinds.ts";
import { timeOfBackup } from "../../shared/database/operations/backups.ts";
import { HOLD } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { hasEnded } from "../../shared/resources/operations/operation-kinds.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { type ProtectedPostgres, protectedPostgres } from "../support/protected-postgres.ts";
import { shellIn } from "../support/shell.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;

beforeAll(async () => {
  world = await startWorld();
});

afterAll(() => world?.stop());

const SLOT = "SELECT wal_status FROM pg_replication_slots WHERE slot_name = 'refloat_archive'";
const MEBIBYTE = 1024 ** 2;
const numbers = (db: ProtectedPostgres, table = "numbers") => db.value(`SELECT array_agg(n ORDER BY n) FROM ${table}`);

test("with no part of Refloat running, pg_wal stays inside the bound; the gap is recorded, and the slot goes with the policy", async () => {
  const db = await protectedPostgres(world, "bound", {
    policy: { archive: { storageName: "s3", intervalSeconds: 1, maxWalSize: "64Mi" } },
  });
  for (const setting of ["max_wal_size = '32MB'", "min_wal_size = '32MB'", "synchronous_standby_names = '*'"])
    await db.sql(`ALTER SYSTEM SET ${setting}`);
  await db.sql("CREATE TABLE numbers AS SELECT 1 AS n");
  const backup = await db.refloat("backup");
  await db.restorable();
  await db.sql("SELECT pg_reload_conf()");
  // The archiver must never pass for the standby that commits wait for.
  await expect.poll(() => db.sql("SELECT sync_state, flush_lsn FROM pg_stat_replication")).toEqual([["async", null]]);
  await db.sql("ALTER SYSTEM RESET synchronous_standby_names");
  await db.sql("SELECT pg_reload_conf()");

  await world.stopWorker();
  await poll("the archiver to stop", () => world.platform.archivers.remove(world.id("bound-pgc")));
  let largest = 0;
  for (let round = 0; round < 25; round++) {
    await db.sql("SELECT pg_logical_emit_message(false, 'load', repeat('x', 16000000)); CHECKPOINT");
    largest = Math.max(largest, Number(await db.value("SELECT sum(size) FROM pg_ls_waldir()")));
  }
  // The bound, and the files that the server keeps for its own checkpoints.
  expect(largest).toBeLessThanOrEqual((64 + 48) * MEBIBYTE);
  expect(await db.sql(SLOT)).toEqual([["lost"]]);

  await db.sql("INSERT INTO numbers VALUES (2)");
  await world.startWorker();
  await expect.poll(async () => (await db.protection()).message, { timeout: 90_000 }).toMatch(/WAL .* is missing from/);
  expect(await db.refused("restore", `--to latest --backup ${backup.name} --yes`)).toContain("has a gap");
  await db.refloat("backup");
  await db.restorable();
  expect(await db.sql(SLOT)).toEqual([["reserved"]]);

  await world.kube.delete(backupPolicyKind, world.id("bound"));
  await expect.poll(() => db.sql(SLOT), { timeout: 60_000 }).toEqual([]);
  await expect.poll(() => db.value("SHOW max_slot_wal_keep_size")).toBe("-1");
}, 300_000);

test("another's logical slot is not given a bound unasked", async () => {
  await world.createPostgres("logical");
  const client = await world.postgres("logical");
  await client.query("ALTER SYSTEM SET wal_level = logical");
  await restart("logical");
  await (await world.postgres("logical")).query("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')");
  const db = await protectedPostgres(world, "logical");
  await db.refloat("backup");
  await db.restorable();
  expect(
    await db.sql(
      "SELECT current_setting('max_slot_wal_keep_size'), temporary FROM pg_replication_slots WHERE slot_name = 'refloat_archive'",
    ),
  ).toEqual([["-1", true]]);
  expect((await db.refloat("restore", "--to latest --yes")).message).toMatch(/these are gone.*: feed\./);

  // The restore has left it without logical slots, and one comes again.
  const bound = () => db.value("SHOW max_slot_wal_keep_size");
  await expect.poll(bound, { timeout: 60_000 }).not.toBe("-1");
  await db.sql("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')");
  await expect.poll(bound, { timeout: 60_000 }).toBe("-1");

  await db.sql("CREATE TABLE numbers AS SELECT 1 AS n; CREATE PUBLICATION everything FOR ALL TABLES");
  expect(await db.refused("restore", "--to latest --table numbers")).toContain("Publication everything sends");
}, 300_000);

async function restart(name: string, meanwhile = () => {}) {
  for (const [shutdown, state] of [
    [true, "paused"],
    [false, "ready"],
  ] as const) {
    await world.patch(postgresClusterKind, name, { spec: { shutdown } });
    await world.waitFor(
      postgresClusterKind,
      name,
      (cluster) => readDatabase(cluster).status.state === state && !!readDatabase(cluster).status.current,
    );
    if (shutdown) meanwhile();
  }
}

test("tablespaces and a WAL folder are restored in their places, and no replay touches the live ones", async () => {
  const db = await protectedPostgres(world, "spaces", { version: 18 });
  const [early, late, wal, data] = ["early", "late", "wal", "pg18"].map((name) => join(db.volume, name));
  for (const folder of [early, late]) mkdirSync(folder, { mode: 0o700 });
  await restart("spaces", () => {
    renameSync(join(data, "pg_wal"), wal);
    symlinkSync(wal, join(data, "pg_wal"));
  });
  await db.sql(`CREATE TABLESPACE early LOCATION '${early}'`);
  await db.sql("CREATE TABLE numbers TABLESPACE early AS SELECT 1 AS n");
  await db.refloat("backup");
  await db.restorable();
  await db.sql(`CREATE TABLESPACE late LOCATION '${late}'`);
  await db.sql(
    "CREATE TABLE later TABLESPACE late AS SELECT 1 AS n; INSERT INTO numbers VALUES (2); SELECT pg_create_restore_point('two')",
  );
  await db.sql("SELECT pg_create_restore_point('two')");
  await db.sql("INSERT INTO later VALUES (3); INSERT INTO numbers VALUES (3); CHECKPOINT");
  await db.archived();
  const file = join(data, await db.value("SELECT pg_relation_filepath('later')"));
  const live = [statSync(file).mtimeMs, readFileSync(file)];
  await db.refloat("drill");
  expect([statSync(file).mtimeMs, readFileSync(file)]).toEqual(live);

  const expectPlaces = async () => {
    expect(
      await db.sql("SELECT pg_tablespace_location(oid) FROM pg_tablespace WHERE oid > 16383 ORDER BY oid"),
    ).toEqual([[early], [late]]);
    expect(readlinkSync(join(data, "pg_wal"))).toBe(wal);
    for (const place of [early, late, wal]) expect(readdirSync(place)).not.toContain("pgsql_tmp.refloat");
  };
  await db.refloat("restore", "--point two --yes");
  expect([await numbers(db), await numbers(db, "later")]).toEqual([[1, 2], [1]]);
  await expectPlaces();
  await db.refloat("restore", "--undo --yes");
  expect([await numbers(db), await numbers(db, "later")]).toEqual([
    [1, 2, 3],
    [1, 3],
  ]);
  await expectPlaces();
  expect(await db.refused("clone", "spaces2")).toContain("holds another database's tablespace");
}, 300_000);

test("a damaged page fails the backup by its file, and a restore to latest mends it", async () => {
  const db = await protectedPostgres(world, "pages");
  await db.sql("CREATE TABLE numbers AS SELECT generate_series(1, 3) AS n");
  await db.refloat("backup");
  await db.restorable();
  const path = await db.value("SELECT pg_relation_filepath('numbers')");
  await restart("pages", () => {
    const file = join(db.volume, "pg14", path);
    writeFileSync(file, readFileSync(file).fill(7, 8100, 8110));
  });
  expect(await db.refused("backup", "")).toMatch(
    new RegExp(`damaged pages: checksum verification failed in file "./${path}"`),
  );
  await db.refloat("restore", "--to latest --yes");
  expect(await numbers(db)).toEqual([1, 2, 3]);
}, 300_000);

test("files that are put back to older ones end the timeline, and are never joined to its WAL", async () => {
  const db = await protectedPostgres(world, "older");
  const [data, snapshot] = [join(db.volume, "pg14"), join(db.volume, "snapshot")];
  await db.sql("CREATE TABLE numbers AS SELECT 1 AS n");
  await db.refloat("backup");
  await db.restorable();
  await restart("older", () => cpSync(data, snapshot, { recursive: true }));
  await db.sql("INSERT INTO numbers VALUES (2)");
  await db.archived();
  await restart("older", () => {
    rmSync(data, { recursive: true });
    renameSync(snapshot, data);
    chmodSync(data, 0o700);
  });
  await db.sql("INSERT INTO numbers SELECT generate_series(100, 200)");
  await expect
    .poll(async () => (await db.protection()).message, { timeout: 90_000 })
    .toContain("replaced by older ones");
  const [, command] = /To bring it back, run `([^`]+)`/.exec((await db.protection()).message) ?? [];
  await db.shell.ok(`${command} --yes`);
  expect(await numbers(db)).toEqual([1, 2]);
}, 300_000);

/** The Backup that stands for the snapshot of the database's first upgrade, or of a later one. */
async function snapshotBackup(db: ProtectedPostgres, index: number) {
  const all = await world.kube.list(backupKind, { namespace: world.namespace });
  const own = all.filter(({ metadata }) => metadata.name.startsWith(`${db.name}-backup-snapshot-`));
  return own.sort((a, b) => timeOfBackup(a) - timeOfBackup(b))[index];
}

test.each(["plain", "online"])(
  "after an upgrade that is %s the archive goes on, a backup is taken at once, and earlier points restore on the old version",
  async (kind) => {
    const db = await protectedPostgres(world, `rising-${kind}`);
    if (kind === "online") {
      await db.sql("ALTER SYSTEM SET wal_level = logical");
      await restart(db.name, () => {});
    }
    await db.sql("CREATE TABLE numbers AS SELECT 1 AS n");
    const { name: backupName } = await db.refloat("backup");
    await db.restorable();
    const xid = await db.value("DELETE FROM numbers; INSERT INTO numbers VALUES (2); SELECT txid_current()");
    await db.sql("CREATE UNLOGGED TABLE scratch AS SELECT 7 AS n");
    if (kind === "online") {
      const archiving =
        "SELECT current_setting('max_slot_wal_keep_size'), temporary FROM pg_replication_slots WHERE slot_name = 'refloat_archive'";
      const before = await db.sql(archiving);
      const { message } = await db.refloat("upgrade", "--to 18 --yes --online --hold");
      expect(message).not.toContain("began again");
      expect(await db.refloat("backup")).toMatchObject({ phase: "Succeeded" });
      expect(await db.sql(archiving)).toEqual(before);
    }
    await db.refloat("upgrade", kind === "online" ? "--approve --yes" : "--to 18 --yes");
    await db.sql("INSERT INTO numbers VALUES (3)");
    await expect.poll(async () => (await db.protection()).lastBackup?.name, { timeout: 90_000 }).toMatch(/-upgrade-/);
    await db.restorable();
    expect((await db.refloat("list")).items[0].timelines.map(({ began }) => began).at(-1)).toBe("Upgraded");

    const [change] = (await db.refloat("find", "--min-rows 1")).changes.filter((one) => one.xid === Number(xid));
    expect(change.undone).toBeUndefined();
    await db.refloat("restore", `--before ${change.gtid} --table numbers`);
    expect(await numbers(db, "numbers_restored")).toEqual([1]);
    const otherMajor = "The backup is of PostgreSQL 14, and this database runs 18";
    expect(await db.refused("restore", `--before ${xid} --dry-run`)).toContain(otherMajor);
    // A Restore that is applied by hand has had no plan, so its task must refuse it.
    await world.create(restoreKind, db.name, { targetRef: { kind: "PostgresCluster", name: db.name }, backupName });
    const { status } = await world.waitFor(restoreKind, db.name, hasEnded, { timeoutMs: 120_000 });
    expect(status).toMatchObject({ state: "Failed", comments: expect.stringContaining(otherMajor) });
    const snapshot = await snapshotBackup(db, 0);
    expect(snapshot.metadata.annotations).toHaveProperty([HOLD]);
    const from = `--backup ${snapshot.metadata.name}`;
    await db.refloat("restore", `${from} --table numbers=at_stop --table scratch`);
    expect([await numbers(db, "at_stop"), await numbers(db, "scratch_restored")]).toEqual([[2], [7]]);
    expect(await db.refloat("drill", from)).toMatchObject({ phase: "Succeeded" });
    await db.refloat("clone", `stopped-${kind} ${from}`);
    expect(
      (await (await world.postgres(`stopped-${kind}`)).query("SELECT n FROM numbers, scratch AS s(m)")).rows,
    ).toEqual([{ n: 2 }]);
    await db.refloat("clone", `old-${kind} --before ${xid}`);
    const old = await world.postgres(`old-${kind}`);
    expect(
      (await old.query("SELECT n, current_setting('server_version_num')::int / 10000 AS version FROM numbers")).rows,
    ).toEqual([{ n: 1, version: 14 }]);
    await db.refloat("restore", "--to latest --yes");
    expect(await numbers(db)).toEqual([2, 3]);

    await db.sql("INSERT INTO numbers VALUES (4)");
    const onNewer = new Date(Date.now() + 1).toISOString();
    await db.sql("DELETE FROM numbers WHERE n = 4");
    await db.archived();
    await db.refloat("upgrade", "--undo --yes");
    await db.sql("INSERT INTO numbers VALUES (5)");
    await expect.poll(async () => (await db.protection()).lastBackup?.name, { timeout: 90_000 }).toMatch(/-undo-/);
    await db.restorable();
    await db.archived();
    const { timeline } = await db.protection();
    expect((await db.refloat("list")).items[0].timelines.filter(({ leftBehind }) => leftBehind)).toEqual([]);
    await expect
      .poll(async () => Date.parse((await db.protection()).restorableFrom), { timeout: 90_000 })
      .toBeLessThan(Date.parse(onNewer));
    await db.refloat("restore", `--to ${onNewer} --table numbers=on_newer`);
    expect(await numbers(db, "on_newer")).toEqual([2, 3, 4]);
    const alone = await shellIn(world.home, storageEnv(world.servers)).json(
      `refloat list s3://${world.storages.s3.s3.bucket}`,
    );
    expect(alone.items.flatMap(({ timelines }) => timelines).find(({ id }) => id === timeline)).toMatchObject({
      current: true,
    });
    await db.refloat("restore", "--to latest --yes");
    expect(await numbers(db)).toEqual([2, 5]);
    const later = await snapshotBackup(db, 1);
    await db.refloat("restore", `--backup ${later.metadata.name} --table numbers=discarded`);
    expect(await numbers(db, "discarded")).toEqual([2, 3]);
    await db.refloat("restore", `--backup ${later.metadata.name} --database postgres=discarded`);
    expect(await db.sql("SELECT n FROM numbers ORDER BY n", "discarded")).toEqual([[2], [3]]);
  },
  600_000,
);
