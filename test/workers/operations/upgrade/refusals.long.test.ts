import { appendFileSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { DRY_RUN } from "../../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind, type Upgrade } from "../../../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { story } from "../../../support/story.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { LONG_WAIT, type Scene, SHOP, startScene } from "./scene.ts";

let world: World;
let scene: Scene;
beforeAll(async () => {
  world = await startWorld();
  scene = await startScene(world, "hippo", "s3");
  await scene.fill();
  await scene.sql("ALTER SYSTEM SET max_prepared_transactions = 2");
  await scene.sql("ALTER SYSTEM SET wal_level = logical");
  await scene.setRunning(false);
  await scene.setRunning(true);
});
afterAll(() => world.stop());

/** Whatever happens in `act`, a client notices nothing, and nothing is left behind. */
async function unnoticed<T>(act: () => Promise<T>) {
  const generation = async () => (await world.get(postgresClusterKind, scene.name)).metadata.generation;
  const before = await generation();
  const writer = await scene.startWriter();
  const result = await act();
  expect(await writer.finish()).toEqual({ versions: [14], errors: [] });
  expect(await generation()).toBe(before);
  expect(scene.folders()).toEqual(["pg14"]);
  expect(await scene.snapshotKeys()).toEqual([]);
  expect(await scene.sql("SELECT slot_name FROM pg_replication_slots")).toEqual([]);
  return result;
}

function refusal(to = 18) {
  return unnoticed(async () => {
    await scene.request(to);
    return scene.ends("PGUpgradeFailed");
  });
}

const UNFIT = [
  ["CREATE EXTENSION adminpack", "DROP EXTENSION adminpack"],
  [
    "CREATE FUNCTION mapping() RETURNS SETOF record LANGUAGE c AS '$libdir/old_snapshot', 'pg_old_snapshot_time_mapping'",
    "DROP FUNCTION mapping",
  ],
  ["ALTER SYSTEM SET shared_preload_libraries = old_snapshot", "ALTER SYSTEM RESET shared_preload_libraries"],
  ["CREATE DOMAIN hook AS regproc; CREATE TABLE hooks (handlers hook[])", "DROP TABLE hooks; DROP DOMAIN hook"],
  ["CREATE TABLE grants (entry aclitem)", "DROP TABLE grants"],
  ["CREATE VIEW backing_up AS SELECT pg_is_in_backup()", "DROP VIEW backing_up"],
  ["CREATE VIEW backup_start AS SELECT pg_backup_start_time()", "DROP VIEW backup_start"],
  ["ALTER ROLE ann SET force_parallel_mode = on", "ALTER ROLE ann RESET ALL"],
  ['CREATE DATABASE "two\nlines"', 'DROP DATABASE "two\nlines"'],
  ["ALTER SYSTEM SET vacuum_defer_cleanup_age = 5", "ALTER SYSTEM RESET vacuum_defer_cleanup_age"],
  ["SELECT pg_create_logical_replication_slot('feed', 'pgoutput')", "SELECT pg_drop_replication_slot('feed')"],
  ["SELECT pg_create_physical_replication_slot('standby')", "SELECT pg_drop_replication_slot('standby')"],
  ["BEGIN; PREPARE TRANSACTION 'pending-7'", "ROLLBACK PREPARED 'pending-7'"],
] as const;

/** Runs `act` while the database is in a state that each pair's first statement makes and its second undoes. */
async function whileSo<T>(pairs: readonly (readonly [string, string])[], act: () => Promise<T>) {
  for (const [cause] of pairs) await scene.sql(cause);
  try {
    return await act();
  } finally {
    for (const [, mend] of pairs.toReversed()) await scene.sql(mend);
  }
}

const step = story("upgrades that are blocked, refused or deleted leave the database serving");

step("a dry run reports every blocker at once with its mend, without permission and without a stop", async () => {
  // Sparse, so it takes no room. It lies in no database, or CREATE DATABASE would copy it.
  const huge = join(scene.volume, "pg14/base/huge");
  writeFileSync(huge, "");
  truncateSync(huge, 15 * 2 ** 40);
  const { annotations } = (await world.get(postgresClusterKind, scene.name)).metadata;

  const { findings, succeeded, downtimeSeconds } = await unnoticed(() =>
    whileSo(UNFIT, () => scene.dryRun(18, { spec: { transferMethod: "Copy" } })),
  ).finally(() => rmSync(huge));

  const found = (check: string, severity: string, problem: RegExp, mend: RegExp) => ({
    check,
    severity,
    problem: expect.stringMatching(problem),
    mend: expect.stringMatching(mend),
  });
  expect(findings).toEqual([
    found("ColumnTypes", "blocker", /column handlers of table public\.hooks in database postgres/, /type to text/),
    found("ColumnTypes", "blocker", /column entry of table public\.grants .*\(aclitem\)/, /ALTER TABLE/),
    found("PreparedTransactions", "blocker", /'pending-7'/, /ROLLBACK PREPARED/),
    found("Databases", "blocker", /no line break: "two\\nlines"/, /RENAME/),
    found("ReplicationSlots", "risk", /will be lost.*: feed\./, /list ReplicationSlots in the annotation/),
    found("ReplicationSlots", "warning", /will be lost: standby\./, /new slot/),
    found("FreeSpace", "blocker", /A copy needs 15\.0 TiB/, /transferMethod to Link/),
    found("Settings", "blocker", /"vacuum_defer_cleanup_age" in file "postgresql\.auto\.conf"/, /ALTER SYSTEM RESET/),
    found("Extensions", "blocker", /preload the library old_snapshot/, /shared_preload_libraries/),
    found("Extensions", "blocker", /lacks the extension adminpack of database "postgres"/, /DROP EXTENSION/),
    found("Extensions", "blocker", /cannot load the library \$libdir\/old_snapshot/, /drop the functions/),
    found("Schema", "blocker", /rejects the roles.*force_parallel_mode.*ALTER ROLE "ann"/, /Change or drop/),
    found("Schema", "blocker", /"postgres".*pg_is_in_backup.*backing_up.*backup_start/, /Change or drop/),
  ]);
  expect(succeeded).toMatchObject({ status: "False", reason: "DryRunBlocked" });
  for (const { problem, mend } of findings) expect(succeeded?.message).toContain(`${problem} ${mend}`);
  // At any plausible speed, the copy is nearly all of it.
  expect(downtimeSeconds).toBeGreaterThan(600);
  expect((await world.get(postgresClusterKind, scene.name)).metadata.annotations).toEqual(annotations);
});

step("a dry run that passes upgrades nothing, even when it is driven and permitted", async () => {
  const conditions = await unnoticed(async () => {
    await scene.request(18, { annotations: { [DRY_RUN]: "true" } });
    const hasEnded = ({ status }: Upgrade) => findCondition(status?.conditions, "Succeeded");
    return (await world.waitFor(pgUpgradeKind, scene.name, hasEnded, LONG_WAIT)).status?.conditions;
  });
  expect(conditions).toMatchObject([
    { type: "Progressing", status: "False", reason: "DryRunCompleted" },
    { type: "Succeeded", status: "True", reason: "DryRunPassed" },
  ]);
  expect(conditions?.[1]?.message).toMatch(/^Nothing blocks .* Expect about \d+ s of downtime\./);
});

step("refuses an upgrade for a risk that was not accepted, and for what only pg_upgrade or a start finds", async () => {
  const hba = join(scene.volume, "pg14/pg_hba.conf");
  const rules = readFileSync(hba, "utf8");
  appendFileSync(hba, "host all all 127.0.0.1/32 no_such_method\n");
  const pairs = [
    ["SELECT pg_create_logical_replication_slot('feed', 'pgoutput')", "SELECT pg_drop_replication_slot('feed')"],
    ["CREATE DATABASE closed ALLOW_CONNECTIONS false", "DROP DATABASE closed"],
  ] as const;

  const message = await unnoticed(() =>
    whileSo(pairs, async () => {
      await scene.request(18);
      return scene.ends("PGUpgradeFailed");
    }),
  ).finally(() => writeFileSync(hba, rules));

  expect(message).toMatch(/slots will be lost.*feed.*no_such_method.*pg_upgrade stopped.*closed/s);
  expect(message).toContain("The database was not changed.");
});

step("refuses a version that is not installed", async () => {
  expect(await refusal(17)).toContain("PostgreSQL 17 is not installed");
});

step("leaves no slot and no half of a snapshot when it is deleted midway", async () => {
  await unnoticed(async () => {
    await world.stopWorker();
    await scene.request(18);
    await scene.advanceTo("snapshot");
    await poll("the snapshot's base", async () => (await scene.snapshotKeys()).some((key) => key.endsWith(".json")));
    expect(await scene.sql("SELECT slot_name FROM pg_replication_slots")).toHaveLength(1);
    await world.kube.delete(pgUpgradeKind, world.id(scene.name));
    await world.startWorker();
    await poll("the upgrade to go", async () => !(await world.kube.get(pgUpgradeKind, world.id(scene.name))));
  });
});

step("drops its slot from the volume of a cluster that is deleted midway", async () => {
  await world.stopWorker();
  await scene.request(18);
  await scene.advanceTo("snapshot");
  const slots = join(scene.volume, "pg14/pg_replslot");
  await poll("the slot", () => readdirSync(slots).length > 0);
  await world.kube.delete(postgresClusterKind, world.id(scene.name));
  await world.startWorker();

  const hasEnded = ({ status }: Upgrade) => findCondition(status?.conditions, "Succeeded");
  const ended = await world.waitFor(pgUpgradeKind, scene.name, hasEnded, LONG_WAIT);
  expect(hasEnded(ended)?.message).toMatch(/was deleted\. Its volume is left at PostgreSQL 14\./);
  expect(readdirSync(slots)).toEqual([]);
  expect(readdirSync(join(scene.volume, "work"))).toEqual([]);
  scene = await startScene(world, scene.name);
  expect(await scene.sql("SELECT FROM items", SHOP)).toHaveLength(5001);
});

step("refuses to drive an upgrade that has nowhere to put its snapshot", async () => {
  await world.kube.delete(backupPolicyKind, world.id(scene.name));
  expect(await refusal()).toContain("Create a BackupPolicy with spec.storage");
});
