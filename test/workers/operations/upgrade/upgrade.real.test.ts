import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { DRIVE } from "../../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { programs } from "../../../support/programs.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { askEmptyVolume, askFolder } from "./by-hand.ts";
import { asPostgresUser, LONG_WAIT, type Scene, SHOP, startScene } from "./scene.ts";

let world: World;
beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world.stop());

/** Opens the snapshot with stock zstd and tar, starts PostgreSQL 14 on it, and asks it one thing. */
async function askSnapshot(scene: Scene, storage: "s3" | "azure", query: string) {
  const dir = mkdtempSync("/tmp/refloat-test-");
  // Where the old folder was, since its configuration names that path.
  const data = join(scene.volume, "pg14");
  mkdirSync(data, { mode: 0o700 });
  try {
    for (const piece of ["/base/", "/tail/"]) {
      const keys = (await scene.snapshotKeys()).filter((key) => key.includes(piece) && !key.endsWith("manifest.json"));
      const input = Buffer.concat(await Promise.all(keys.map((key) => world.stores[storage].get(key))));
      execFileSync(join(programs.toolsBin, "zstd"), ["-dqf", "-o", join(dir, "piece.tar")], { input });
      execFileSync("tar", ["-xf", join(dir, "piece.tar"), "--no-same-owner", "-C", data]);
    }
    return await askFolder(data, query);
  } finally {
    rmSync(dir, { recursive: true });
  }
}

test.each([
  { to: 15, storage: "azure" },
  { to: 18, storage: "s3" },
] as const)(
  "goes from 14 to $to under writes, and its snapshot in $storage holds the last commit",
  async ({ to, storage }) => {
    const scene = await startScene(world, `to${to}`, storage);
    await scene.fill();
    await scene.sql("ALTER SYSTEM SET work_mem = '7MB'");
    const old = join(scene.volume, "pg14");
    mkdirSync(join(old, "conf.d"));
    writeFileSync(join(old, "conf.d/extra.conf"), "max_connections = 77\n");
    const settings = [
      `include_dir = '${old}/conf.d'`,
      `hba_file = '${old}/pg_hba.conf'`,
      "stats_temp_directory = 'pg_stat_tmp'",
      "vacuum_defer_cleanup_age = 0",
    ];
    appendFileSync(join(old, "postgresql.conf"), `${settings.join("\n")}\n`);
    appendFileSync(join(old, "pg_hba.conf"), "host all intruder 127.0.0.1/32 reject\n");
    const before = await scene.contents();
    const writer = await scene.startWriter();

    await scene.request(to);
    const message = await scene.ends("PGUpgradeSucceeded");

    expect((await writer.finish()).versions).toEqual([14, to]);
    expect(message).toContain("3 databases, 3 roles, 3 tables, 3 sequences, 5 extensions");
    expect(message).toContain(`The snapshot is in ${storage}://`);
    expect(await scene.contents()).toEqual(before);
    expect(scene.folders()).toEqual([`pg${to}`]);
    expect(await world.get(postgresClusterKind, scene.name)).toMatchObject({
      spec: { postgresVersion: to, shutdown: false },
      status: { postgresVersion: to },
    });
    const care = `SELECT current_setting('work_mem') AS memory, current_setting('max_connections') AS connections,
    (SELECT count(*)::int FROM pg_hba_file_rules WHERE user_name = '{intruder}') AS rules,
    (SELECT count(*)::int FROM pg_replication_slots) AS slots,
    (SELECT count(*)::int FROM pg_available_extensions WHERE installed_version <> default_version) AS outdated,
    EXISTS (SELECT FROM pg_stats WHERE tablename = 'items') AS analyzed`;
    expect(await scene.sql(care, SHOP)).toEqual([
      { memory: "7MB", connections: "77", rules: 1, slots: 0, outdated: 0, analyzed: true },
    ]);

    const oldRows = "SELECT count(*) || ' ' || sum(id) AS rows FROM ledger WHERE version = 14";
    const { rows } = (await scene.sql(oldRows))[0];
    expect(await askSnapshot(scene, storage, oldRows)).toBe(rows);
    const folder = (await scene.snapshotKeys())[0]?.split("/base/")[0] ?? "";
    expect(await askEmptyVolume(world, { storage, folder }, oldRows)).toBe(rows);
    await scene.setRunning(false);
  },
);

test("passes an older upgrade that lacks permission, and keeps the old version stopped when someone starts it", async () => {
  const scene = await startScene(world, "restarted", "s3");
  await scene.fill();
  // Keywords from 16 and 17 on.
  await scene.sql(
    "CREATE ROLE json_table; CREATE TABLE system_user (id serial); INSERT INTO system_user DEFAULT VALUES",
  );
  await scene.sql("CREATE DATABASE archive");
  await scene.sql("CREATE TABLE closed (); ALTER DATABASE archive SET default_transaction_read_only = on", "archive");
  const before = await scene.contents();
  const writer = await scene.startWriter();
  const older = { postgresClusterName: scene.name, fromPostgresVersion: 14, toPostgresVersion: 15 };
  await world.create(pgUpgradeKind, "older", older, { annotations: { [DRIVE]: "true" } });

  await scene.request(18, { spec: { transferMethod: "Copy" } });
  await poll("the upgrade step", async () => (await scene.step()) === "upgrade", LONG_WAIT);
  await world.patch(postgresClusterKind, scene.name, { spec: { shutdown: false } });
  await world.waitFor(postgresClusterKind, scene.name, ({ status }) =>
    findCondition(status?.conditions, "Ready")?.message?.includes("PGUpgrade/restarted is working on the data"),
  );
  await scene.ends("PGUpgradeSucceeded");

  expect((await writer.finish()).versions).toEqual([14, 18]);
  expect(await scene.contents()).toEqual(before);
  expect(await scene.sql('SELECT id FROM "system_user"')).toEqual([{ id: 1 }]);
  expect(await scene.sql("SHOW transaction_read_only", "archive")).toEqual([{ transaction_read_only: "on" }]);
  await scene.setRunning(false);
});

test("waits for the user to shut down, and upgrades an unusual folder offline, twice, without archiving", async () => {
  const scene = await startScene(world, "by-hand");
  const old = join(scene.volume, "pg14");
  await scene.initialiseAgain(["--encoding=LATIN1", "--locale=C", "--wal-segsize=4", "--allow-group-access"]);
  await scene.fill();
  const before = await scene.contents();
  // Takes effect at the next start, and until the end of this test only private servers start.
  const archived = join(scene.volume, "archived");
  await scene.sql("ALTER SYSTEM SET archive_mode = on");
  await scene.sql(`ALTER SYSTEM SET archive_command = 'touch ${archived}'`);
  const { generation } = (await world.get(postgresClusterKind, scene.name)).metadata;

  await scene.request(15, { drive: false, spec: { transferMethod: "Link", jobs: 2 } });
  const { status } = await world.waitFor(pgUpgradeKind, scene.name, (upgrade) => upgrade.status);
  expect(status?.conditions).toMatchObject([{ type: "Progressing", status: "False", reason: "PGClusterNotShutdown" }]);
  expect(findCondition(status?.conditions, "Succeeded")).toBeUndefined();
  expect(await scene.version()).toBe(14);

  await scene.setRunning(false);
  expect(await scene.ends("PGUpgradeSucceeded")).toContain("set its spec.postgresVersion to 15, clear spec.shutdown");
  expect(await world.get(postgresClusterKind, scene.name)).toMatchObject({
    metadata: { generation: Number(generation) + 1 },
    spec: { postgresVersion: 14, shutdown: true },
    status: { postgresVersion: 15 },
  });
  // With no snapshot the files are copied, which leaves the old folder able to start.
  expect((await world.events(pgUpgradeKind, scene.name)).map(({ reason }) => reason)).toContain("CopyingInstead");
  expect(await asPostgresUser(14, "pg_controldata", old)).toMatch(/cluster state: +shut down/);

  await scene.setRunning(false, { postgresVersion: 15 });
  const targetRef = { kind: postgresClusterKind.kind, name: scene.name };
  await world.create(backupPolicyKind, scene.name, { targetRef, storage: world.storages.s3 });
  await scene.request(18, { spec: { fromPostgresVersion: 15 } });
  expect(await scene.ends("PGUpgradeSucceeded")).toContain("The snapshot is in s3://");
  expect((await world.get(postgresClusterKind, scene.name)).spec).toMatchObject({
    postgresVersion: 18,
    shutdown: true,
  });
  expect(existsSync(archived)).toBe(false);

  await scene.setRunning(true);
  await scene.sql("INSERT INTO ledger DEFAULT VALUES; SELECT pg_switch_wal()");
  await poll("the real server to archive", () => existsSync(archived));
  expect(await scene.contents()).toEqual(before);
  const marks = `SELECT current_setting('server_encoding') AS encoding, current_setting('wal_segment_size') AS wal,
    current_setting('data_checksums') AS checksums, current_setting('data_directory_mode') AS mode`;
  expect(await scene.sql(marks)).toEqual([{ encoding: "LATIN1", wal: "4MB", checksums: "off", mode: "0750" }]);
});
