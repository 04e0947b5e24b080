import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { readingKeys } from "../../../../shared/database/encryption/encryption.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { readProgress } from "../../../../shared/resources/operations/progress.ts";
import { pgUpgradeKind, upgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { runningAgents } from "../../../support/agents.ts";
import { story } from "../../../support/story.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { askEmptyVolume } from "./by-hand.ts";
import { LONG_WAIT, type Scene, SHOP, startScene } from "./scene.ts";

const FIXTURE = fileURLToPath(new URL("../../../fixtures/snapshot-1", import.meta.url));
const SPACE_CONTENTS = `SELECT (SELECT sum(n) FROM orders) AS orders, (SELECT sum(n) FROM carts) AS carts,
  (SELECT pg_tablespace_location(oid) FROM pg_tablespace WHERE spcname = 'fast') AS location`;

let world: World;
let scene: Scene;
let space: string;
let walVolume: string;
let before: unknown;
const contents = async () => [await scene.contents(), await scene.sql(SPACE_CONTENTS, SHOP)];

beforeAll(async () => {
  world = await startWorld();
  scene = await startScene(world, "hippo", "azure");
  space = mkdtempSync(join(world.home.startsWith("/dev/shm/") ? tmpdir() : "/dev/shm", "refloat-test-"));
  walVolume = join(world.home, "pgwal");
  mkdirSync(walVolume);
  await scene.initialiseAgain(["--encoding=UTF8", "--locale=C", "--data-checksums", `--waldir=${walVolume}/pg14_wal`]);
  await scene.fill();
  await scene.sql(`CREATE TABLESPACE fast LOCATION '${space}'`);
  await scene.sql("ALTER TABLE ledger SET TABLESPACE fast");
  await scene.sql(
    `CREATE TABLE orders TABLESPACE fast AS SELECT generate_series(1, 3000) n;
    CREATE UNLOGGED TABLE carts TABLESPACE fast AS SELECT generate_series(1, 90) n`,
    SHOP,
  );
  const data = { key: Buffer.from(randomBytes(32).toString("base64")).toString("base64") };
  await world.kube.create(secretKind, { metadata: world.id("keys"), data });
  await world.patch(backupPolicyKind, scene.name, { spec: { encryption: { secretName: "keys" } } });
  before = await contents();
});
afterAll(async () => {
  await world.stop();
  rmSync(space, { recursive: true });
});

/** Every volume holds this version's files and nothing else. */
async function expectOnly(version: number) {
  expect(await scene.version()).toBe(version);
  expect(scene.folders()).toEqual([`pg${version}`]);
  expect(readdirSync(space)).toEqual([expect.stringMatching(`^PG_${version}_`)]);
  expect(readdirSync(walVolume)).toEqual([`pg${version}_wal`]);
  expect(readlinkSync(join(scene.volume, `pg${version}/pg_wal`))).toBe(join(walVolume, `pg${version}_wal`));
  expect(await contents()).toEqual(before);
}

async function killTask(action: string, once: () => boolean) {
  const find = () => once() && runningAgents(world.home, action)[0];
  process.kill((await poll(action, find, { ...LONG_WAIT, intervalMs: 20 })).pid, "SIGKILL");
}

const isRestoring = () => readdirSync(space).some((name) => readdirSync(join(space, name)).includes("restored"));

const step = story(
  "a database with a tablespace on another filesystem and its WAL outside is upgraded, and taken back",
);

step(
  "goes back from the snapshot when only a tablespace's linked file was changed, though the task is killed",
  async () => {
    const [{ file }] = await scene.sql("SELECT pg_relation_filepath('orders') AS file", SHOP);
    const writer = await scene.startWriter();
    await world.stopWorker();
    await scene.request(18);
    await scene.advanceTo("upgrade");
    await poll("the new folder", async () => scene.folders().includes("pg18"), LONG_WAIT);
    appendFileSync(join(scene.volume, "pg14", file), "not a page");
    appendFileSync(join(scene.volume, "pg18/postgresql.conf"), "shared_preload_libraries = 'lost_library'\n");
    await world.startWorker();
    await killTask("postgres-roll-back", isRestoring);

    expect(await scene.ends("PGUpgradeFailed")).toContain("back on PostgreSQL 14, from the snapshot, and is serving");
    expect((await writer.finish()).versions).toEqual([14]);
    await expectOnly(14);
  },
);

step("carries over a tablespace and the WAL's own volume, and encrypts the snapshot", async () => {
  const writer = await scene.startWriter();
  await scene.request(18);
  await scene.ends("PGUpgradeSucceeded");
  expect((await writer.finish()).versions).toEqual([14, 18]);
  await expectOnly(18);
  expect(await scene.sql("SHOW data_checksums")).toEqual([{ data_checksums: "on" }]);
  expect((await scene.snapshotKeys()).filter((key) => !/(\.enc|manifest\.json)$/.test(key))).toEqual([]);
  // So an undo refuses a plain one in its place, also once the upgrade is deleted.
  const { encryption } = await readingKeys(world.kube, [await world.get(postgresClusterKind, scene.name)]);
  const { uid } = (await world.get(pgUpgradeKind, scene.name)).metadata;
  expect(encryption?.required?.folders).toContainEqual(expect.stringContaining(uid));
});

step("undoes a deleted upgrade once that is confirmed, and can then bring the discarded writes back", async () => {
  const ledger = "SELECT version, count(*), sum(id) FROM ledger GROUP BY 1 ORDER BY 1";
  const [early, late] = await scene.sql(ledger);
  await world.kube.delete(pgUpgradeKind, world.id(scene.name));

  await scene.requestUndo("wrong", { upgradeName: scene.name, discardLaterWrites: true }, { from: 18, to: 15 });
  expect(await scene.undoEnds("wrong", "False")).toMatch(/holds PostgreSQL 14\.\d+, not 15.*was not changed/);

  await scene.requestUndo("back", { upgradeName: scene.name }, { from: 18, to: 14 });
  await world.waitFor(upgradeKind, "back", ({ status }) => {
    return findCondition(status?.conditions, "Progressing")?.reason === "UndoNotConfirmed";
  });
  await world.patch(upgradeKind, "back", { spec: { undo: { discardLaterWrites: true } } });
  await killTask("postgres-stage-snapshot", isRestoring);
  await killTask("postgres-swap-in-snapshot", () => true);
  expect(await scene.undoEnds("back", "True")).toMatch(
    /from PostgreSQL 18 to 14 as it was at .*later data is in azure:/,
  );
  await expectOnly(14);
  expect(await scene.sql(ledger)).toEqual([early]);
  expect(await scene.sql("SELECT slot_name FROM pg_replication_slots")).toEqual([]);
  expect(await world.get(postgresClusterKind, scene.name)).toMatchObject({
    spec: { postgresVersion: 14, shutdown: false },
    status: { postgresVersion: 14 },
  });

  await scene.requestUndo("forth", { upgradeName: "back", discardLaterWrites: true }, { from: 14, to: 18 });
  await scene.undoEnds("forth", "True");
  await expectOnly(18);
  expect(await scene.sql(ledger)).toEqual([early, late]);
});

step("keeps the present data, with every write, when the snapshot's server does not start", async () => {
  const writer = await scene.startWriter();
  await scene.requestUndo("broken", { upgradeName: "forth", discardLaterWrites: true }, { from: 18, to: 14 });
  const { metadata } = await world.waitFor(upgradeKind, "broken", (undo) => readProgress(undo)?.step === "snapshot", {
    ...LONG_WAIT,
    intervalMs: 20,
  });
  const staged = join(scene.volume, "work", `upgrade-${metadata.uid}`, "staged");
  appendFileSync(join(staged, "postgresql.conf"), "shared_preload_libraries = 'lost_library'\n");

  expect(await scene.undoEnds("broken", "False")).toContain(
    "back on PostgreSQL 18, from its own files, and is serving",
  );
  expect((await writer.finish()).versions).toEqual([18]);
  await expectOnly(18);
});

test("an undo refuses the snapshot of an earlier database of the same name", async () => {
  const first = await startScene(world, "again", "s3");
  await first.request(18);
  await first.ends("PGUpgradeSucceeded");
  await first.setRunning(false);
  await world.kube.delete(pgUpgradeKind, world.id("again"));
  await world.kube.delete(postgresClusterKind, world.id("again"));
  rmSync(first.volume, { recursive: true });
  const second = await startScene(world, "again", undefined, 18);
  await second.sql("CREATE TABLE mine AS SELECT 7 AS n");

  await second.requestUndo("foreign", { upgradeName: "again", discardLaterWrites: true }, { from: 18, to: 14 });
  expect(await second.undoEnds("foreign", "False")).toMatch(/taken from another again.*list SnapshotOwner/);
  expect(await second.sql("SELECT n FROM mine")).toEqual([{ n: 7 }]);
  await second.setRunning(false);
});

test("restores a snapshot that the first release stored", async () => {
  for (const piece of ["base", "tail"]) {
    for (const name of readdirSync(join(FIXTURE, piece))) {
      await world.stores.s3.put(`first/${piece}/${name}`, readFileSync(join(FIXTURE, piece, name)));
    }
  }
  const query = "SELECT (SELECT string_agg(note, ', ' ORDER BY id) FROM notes), (SELECT sum(n) FROM unlogged)";
  expect(await askEmptyVolume(world, { storage: "s3", folder: "first" }, query)).toBe("in the base, in the tail|55");
});
