import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { asPostgresUser, LONG_WAIT, type Scene, SHOP, startScene } from "./scene.ts";

let world: World;
let scene: Scene;
beforeAll(async () => {
  world = await startWorld();
  scene = await startScene(world, "hippo", "s3");
  await scene.fill();
});
afterAll(() => world.stop());

/** Upgrades to 18, but after the new folder was compared and before its member starts, its configuration breaks. */
async function upgradeIntoServerThatWillNotStart(
  scene: Scene,
  meanwhile?: () => Promise<void>,
  cause = "lost_library",
) {
  await world.stopWorker();
  await scene.request(18);
  await scene.advanceTo("upgrade");
  await poll("the new folder", async () => scene.folders().includes("pg18"), LONG_WAIT);
  await meanwhile?.();
  appendFileSync(join(scene.volume, "pg18/postgresql.conf"), "shared_preload_libraries = 'lost_library'\n");
  await world.startWorker();
  const message = await scene.ends("PGUpgradeFailed").finally(() => world.startWorker());
  expect(message).toMatch(new RegExp(`PostgreSQL 18 does not start.*${cause}`, "s"));
  return message;
}

/** A short life of the new server, in which it is sent one statement. */
async function runNewServer(scene: Scene, statement: string, ending: "fast" | "immediate") {
  const dir = mkdtempSync("/tmp/refloat-test-");
  const data = join(scene.volume, "pg18");
  const options = `-c listen_addresses= -c autovacuum=off -k ${dir}`;
  await asPostgresUser(18, "pg_ctl", "start", "-t", "200", "-D", data, "-l", join(dir, "log"), "-o", options);
  try {
    const database = `dbname='${SHOP.replaceAll("'", "\\'")}'`;
    await asPostgresUser(18, "psql", "-X", "-h", dir, "-U", "postgres", "-d", database, "-c", statement);
  } finally {
    await asPostgresUser(18, "pg_ctl", "stop", "-m", ending, "-D", data);
    rmSync(dir, { recursive: true });
  }
}

test.each(
  [
    { source: "its own files", meanwhile: undefined },
    { source: "its own files", meanwhile: () => runNewServer(scene, "SELECT 1", "immediate"), after: " after a crash" },
    {
      source: "its own files",
      meanwhile: async () => rmSync(join(scene.volume, "pg18/global/pg_control")),
      cause: "pg_control",
      after: " without pg_control",
    },
    // Freezing rewrites pages that the two folders share, and commits nothing.
    { source: "the snapshot", meanwhile: () => runNewServer(scene, "VACUUM FREEZE items", "fast") },
  ].map((row) => ({ ...row, title: row.source + (row.after ?? "") })),
)("goes back with every row from $title", async ({ source, meanwhile, cause }) => {
  const before = await scene.contents();
  const writer = await scene.startWriter();

  const message = await upgradeIntoServerThatWillNotStart(scene, meanwhile, cause);

  expect(message).toContain(`back on PostgreSQL 14, from ${source}, and is serving`);
  expect((await writer.finish()).versions).toEqual([14]);
  expect(await scene.contents()).toEqual(before);
  expect(await scene.sql("SELECT slot_name FROM pg_replication_slots")).toEqual([]);
  expect(scene.folders()).toEqual(["pg14"]);
  expect((await world.get(postgresClusterKind, scene.name)).status?.postgresVersion).toBeUndefined();
});

test("does not go back over a commit that only the new version's WAL holds", async () => {
  const scene = await startScene(world, "staying", "s3");
  await scene.fill();
  const insert = "INSERT INTO items (label) VALUES ('written on 18')";
  const message = await upgradeIntoServerThatWillNotStart(scene, () => runNewServer(scene, insert, "immediate"));
  expect(message).toContain("the database stays on 18");
  expect(scene.folders()).toEqual(["pg14", "pg18"]);

  appendFileSync(join(scene.volume, "pg18/postgresql.conf"), "shared_preload_libraries = ''\n");
  expect(await scene.version()).toBe(18);
  expect(await scene.sql("SELECT id FROM items WHERE label = 'written on 18'", SHOP)).toHaveLength(1);
});
