import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;
let backupName: string;

const sql = async (member: number, text: string) => rows(await world.connect("db", member), text);

beforeAll(async () => {
  world = await startClusterWorld();
  await world.createGalera("db", { ...archivingTo("s3"), allowUnsafeConfigurations: true, pxc: { size: 2 } });
  operations = clusterOperations(world, "db");
  await sql(
    0,
    `CREATE DATABASE shop; USE shop; CREATE TABLE orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (1), (2);
    CREATE TABLE legacy (n INT) ENGINE = MyISAM; CREATE TABLE aria (n INT) ENGINE = Aria;
    INSERT INTO legacy VALUES (1); INSERT INTO aria VALUES (2)`,
  );
});
afterAll(() => world?.stop());

const step = story("a restore of MariaDB with Galera gives exactly what was asked for");

step("a backup is taken where the rows of MyISAM and Aria are", async () => {
  expect(await sql(1, "SELECT n FROM shop.legacy")).toEqual([]);
  backupName = (await operations.backUp("s3")).name;
});

step("a long DELETE that began before the date and committed after it is not replayed", async () => {
  await sql(0, "INSERT INTO shop.orders VALUES (3)");
  const connection = await world.connect("db", 0);
  const at = Math.ceil(Date.now() / 1000) * 1000 + 2000;
  await connection.query("DELETE FROM shop.orders WHERE id = 1 AND SLEEP(7) = 0");
  await operations.restorableTo(backupName, at);

  await operations.restore({ backupName, pitr: { type: "date", date: new Date(at).toISOString() } });

  for (const member of [0, 1]) {
    expect((await sql(member, "SELECT id FROM shop.orders")).flat()).toEqual([1, 2, 3]);
    expect(await sql(member, "SELECT * FROM shop.legacy, shop.aria")).toEqual([[1, 2]]);
  }
});

step("a date among commits that no archiver saw is refused", async () => {
  const archive = (enabled: boolean) =>
    world.kube.patch(pxcClusterKind, world.id("db"), { spec: { backup: { pitr: { enabled } } } });
  const dumps = "SELECT 1 FROM information_schema.processlist WHERE command = 'Binlog Dump'";
  await archive(false);
  await poll("the archiver to end", async () => {
    await sql(0, "UPDATE shop.orders SET id = id + 10 WHERE id > 2");
    return [...(await sql(0, dumps)), ...(await sql(1, dumps))].length === 0;
  });
  const at = Math.ceil(Date.now() / 1000) * 1000 + 2000;
  await sql(0, "DELETE FROM shop.orders WHERE id = 1 AND SLEEP(4) = 0");
  await archive(true);
  await operations.restorableTo(backupName, at);

  const refusal = await operations.refused({ backupName, pitr: { type: "date", date: new Date(at).toISOString() } });

  expect(refusal).toMatch(/no archiver ran from .* to .*Restore to before a transaction.*not touched/);
});

step("a backup is refused when each member has rows that the other lacks", async () => {
  for (const member of [0, 1]) await sql(member, `INSERT INTO shop.legacy VALUES (${10 + member})`);

  const { status } = await operations.backupEnded(await operations.startBackup("s3"), "Failed");

  expect(status?.error).toMatch(
    /rows of shop\.legacy, and members db-pxc-0 and db-pxc-1 have each written some.*ENGINE=InnoDB/,
  );
});
