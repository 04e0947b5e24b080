import { afterAll, beforeAll, expect } from "vitest";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { type Ledger, openLedger, rows } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backup: Awaited<ReturnType<typeof operations.backUp>>;
let abandoned: Awaited<ReturnType<Ledger["markSecond"]>>;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  await ledger.add();
  backup = await operations.backUp("azure");
});

afterAll(() => world?.stop());

const restoreTo = (date: string) => operations.restore({ backupName: backup.name, pitr: { type: "date", date } });

const step = story("restores begin timelines, and every one of them can be restored to");

step("restores to a point on the timeline that an earlier restore began", async () => {
  await ledger.add();
  const fork = await ledger.markSecond();
  await ledger.add();
  await ledger.sql(`SET gtid_next = 'AUTOMATIC:billing'; INSERT INTO shop.orders VALUES (3, 'tagged'); SET gtid_next = 'AUTOMATIC';
    FLUSH BINARY LOGS;
    CREATE EVENT shop.nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM shop.orders;
    CREATE EVENT shop.parked ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DISABLE DO DELETE FROM shop.orders;
    CREATE USER app IDENTIFIED BY 'app-password'; GRANT SELECT ON shop.* TO app`);
  await ledger.add();
  abandoned = await ledger.markSecond();
  await ledger.add();

  await restoreTo(fork.date);
  await ledger.expectRewoundTo(fork.entries);
  await ledger.add(7);
  const onNew = await ledger.markSecond();
  await ledger.add();
  await operations.restorableTo(backup.name, onNew.at);

  await restoreTo(onNew.date);
  await ledger.expectRewoundTo(onNew.entries);
  expect(await ledger.sql("SELECT COUNT(*) FROM shop.orders")).toEqual([[2]]);
});

step("restores to a point on the abandoned timeline, with its tagged GTID, accounts and scheduled events", async () => {
  await restoreTo(abandoned.date);

  await ledger.expectRewoundTo(abandoned.entries);
  expect(await ledger.sql("SELECT item FROM shop.orders WHERE id = 3")).toEqual([["tagged"]]);
  expect(await ledger.sql("SELECT event_name, status FROM information_schema.events ORDER BY 1")).toEqual([
    ["nightly", "ENABLED"],
    ["parked", "DISABLED"],
  ]);
  const app = await world.mysql("db", { user: "app", password: "app-password" });
  expect(await rows(app, "SELECT COUNT(*) FROM shop.orders")).toEqual([[3]]);
});

step("restores from a backupSource into another cluster, whose own passwords then work", async () => {
  const password = `it's "$odd" #\\ pass`;
  await world.kube.create(secretKind, { metadata: world.id("copy-secrets"), stringData: { root: password } });
  await world.createMysql("copy", archivingTo("s3"));
  await ledger.add();
  const point = await ledger.markSecond();
  await operations.restorableTo(backup.name, point.at);
  const { container, ...azure } = world.storages.azure.azure;

  await operationsOn(world, "copy").restore({
    backupSource: { destination: backup.status.destination, azure },
    pitr: { type: "latest", backupSource: { s3: world.storages.s3.s3 } },
  });

  expect(await ledger.read(() => world.mysql("copy", { password }))).toEqual(point.entries);
  await (await world.mysql("copy")).query("DELETE FROM shop.ledger");
});

step("of two restores one waits, and the copy's history never enters the source's", async () => {
  const newest = await ledger.read();
  const first = await operations.startRestore({ backupName: backup.name, pitr: { type: "latest" } });
  const second = await operations.startRestore({ backupName: backup.name });
  await world.waitFor(pxcRestoreKind, second, ({ status }) => status?.comments?.includes(first));
  await world.kube.delete(pxcRestoreKind, world.id(second));

  await operations.restoreEnded(first);
  await ledger.expectRewoundTo(newest);
  expect(await world.kube.get(pxcRestoreKind, world.id(second))).toBeUndefined();
});

step(
  "a plain restore gives the backup alone, and its timeline is found although the archive was off meanwhile",
  async () => {
    const setArchiving = (enabled: boolean) =>
      world.patch(pxcClusterKind, "db", { spec: { backup: { pitr: { enabled } } } });
    await setArchiving(false);
    await operations.restore({ backupName: backup.name });
    expect(await ledger.read()).toHaveLength(5);

    await setArchiving(true);
    await ledger.add();
    await operations.restorableTo(backup.name, (await ledger.markSecond()).at);
    const { status } = await world.get(pxcBackupKind, backup.name);
    expect(status?.conditions).toContainEqual(expect.objectContaining({ type: "PITRReady", status: "True" }));
  },
);
