import { rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { previewRetention } from "../../shared/database/retention/preview.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { openNotes, range } from "../support/notes.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { shellIn } from "../support/shell.ts";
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
const fates = async (name: string) => {
  const { items } = await previewRetention(world.kube, { kind: pxcClusterKind.kind, ...world.id(name) });
  const backups = items.filter((item) => item.type === "Backup" && !item.name.includes("safety"));
  return Object.fromEntries(backups.map((item) => [item.name, item.reason]));
};

test("a lost volume raises an alarm, and the empty database's backup does not push the real one out", async () => {
  const db = await openNotes(world, "lost");
  await policyFor("lost", { retention: { keep: 1, includeManual: true } });
  await db.create();
  await db.add(1);
  await db.backUp("lost-real");
  await db.add(2);
  await db.protectedAs("Restorable");
  await db.setPaused(true);
  rmSync(join(db.volume, "data"), { recursive: true });
  await db.setPaused(false);

  await db.protectedAs("TimelineChanged");
  await db.backUp("lost-empty");
  expect(await fates("lost")).toEqual({ "lost-real": "LeftBehind", "lost-empty": "LastGood" });
  const [, advice] = await until(async () => {
    const found = /run `refloat restore lost -n \w+ (--to latest)`/.exec(await db.protectedAs("TimelineChanged"));
    return found ?? expect.unreachable();
  });
  await db.restore(advice);
  expect(await db.read()).toEqual([1, 2]);
  await db.protectedAs("Restorable");
});

test("the only base of the live data stays when the archive moves, and it is the one that a drill proves", async () => {
  const db = await openNotes(world, "moved");
  await db.create();
  await db.backUp("moved-1");
  await db.add(1);
  await db.sql("DROP TABLE shop.notes");
  const [[gtid]] = await db.sql("SELECT CONCAT(@@server_uuid, ':4')");
  await db.backUp("moved-2");
  await until(async () => expect((await db.refloat(`restore moved --before ${gtid} --dry-run`)).code).toBe(0));
  await db.restore(`--before ${gtid}`);
  await policyFor("moved", { retention: { keep: 1, includeManual: true } });
  await db.patch({ spec: archivingTo("azure") });
  await db.add(2);
  await until(async () => expect((await keysOf(world.stores.azure, "timelines/")).join()).toContain("/segments/"));

  expect(await fates("moved")).toEqual({ "moved-1": "PresentHistory", "moved-2": "LastGood" });
  expect((await db.json("drill moved")).message).toContain("Restored backup moved-1 and replayed");
  await db.restore("--to latest");
  expect(await db.read()).toEqual([1, 2]);
});

test("a reset of the GTIDs ends a timeline, so latest never mixes two numberings", async () => {
  const db = await openNotes(world, "reset");
  await db.create();
  await db.backUp("reset-1");
  await db.add(...range(1, 20));
  await until(async () =>
    expect((await db.refloat("restore reset --to latest --dry-run")).stderr).toContain("20 transactions"),
  );
  await db.sql("RESET BINARY LOGS AND GTIDS");
  await db.add(...range(21, 30));
  expect(await db.protectedAs("TimelineChanged")).toMatch(/GTIDs were reset.*Take a backup/);
  expect(await operationsOn(world, "reset").refused({ backupName: "reset-1", pitr: { type: "latest" } })).toContain(
    "GTIDs were reset",
  );

  await db.backUp("reset-2");
  await db.restore("--backup reset-2");
  await db.add(31);
  await db.protectedAs("Restorable");
  await db.restore("--to latest");
  expect(await db.read()).toEqual(range(1, 31));
});

test("after another cluster's backup was restored over it, latest gives that data with the writes since", async () => {
  const [a, b] = [await openNotes(world, "a"), await openNotes(world, "b")];
  for (const [db, name, n] of [
    [a, "a-1", 1],
    [b, "b-1", 100],
  ] as const) {
    await db.create();
    await db.add(n);
    await db.backUp(name);
  }
  await b.add(101);
  await b.restore("--from a --backup a-1");
  await b.add(2);
  await a.add(50);
  await a.backUp("a-2");
  await policyFor("a", { retention: { keep: 1, includeManual: true } });
  expect(await fates("a")).toEqual({ "a-1": "RestoredElsewhere", "a-2": "LastGood" });

  await b.protectedAs("Restorable");
  await b.restore("--to latest");
  expect(await b.read()).toEqual([1, 2]);

  // With no backup of its own left, only the cluster can tell where its earlier binlogs are.
  await b.add(3);
  await world.kube.delete(backupKind, world.id("b-1"));
  await b.patch({ spec: archivingTo("azure") });
  await b.restore("--to latest");
  expect(await b.read()).toEqual([1, 2, 3]);
});

test("a new cluster with imported backups is told to restore, and latest passes over its own empty history", async () => {
  const old = await openNotes(world, "shop");
  await old.create();
  await old.backUp("shop-1");
  await old.add(1);
  await old.setPaused(true);
  await world.kube.delete(pxcClusterKind, world.id("shop"));
  await world.kube.delete(backupKind, world.id("shop-1"));
  await until(async () => expect(await world.platform.archivers.remove(world.id("shop"))).toBe(true));
  rmSync(old.volume, { recursive: true });

  const db = await openNotes(world, "shop");
  const { accessKeyId, secretAccessKey, endpointUrl } = world.servers.s3;
  const env = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_ENDPOINT_URL: endpointUrl };
  await shellIn(world.home, { ...world.env, ...env }).ok(
    `refloat import s3://${world.bucket} --cluster shop -n ${world.namespace}`,
  );
  const advice = await db.protectedAs("TimelineChanged");
  expect(advice).toContain("run `refloat restore shop");
  expect(advice).not.toMatch(/Take (one|a backup)/);
  await db.backUp("shop-empty");
  await db.restore("--to latest");
  expect(await db.read()).toEqual([1]);
});
