import { existsSync } from "node:fs";
import { chmod, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { rows } from "../support/ledger.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { SMALL_BUFFERS } from "./support/galera-spec.ts";

/** MariaDB's donor leaves these folders out. This adds to each transfer what XtraBackup sends for an empty one. */
const AS_XTRABACKUP = `[sst]
compressor=cat
decompressor="(mkdir -p .refloat lost+found && touch .refloat/db.opt lost+found/db.opt && cat)"`;
const CONFIGURATION = `${SMALL_BUFFERS}lower_case_table_names=1\ndefault_time_zone=Europe/Paris\n${AS_XTRABACKUP}`;
const unsafeFlags = { pxcSize: true };

let world: ClusterWorld;

const sql = async (member: number, text: string, name = "db") => rows(await world.connect(name, member), text);
const volume = (member: number) => world.volumeFolder(`datadir-db-pxc-${member}`);
const orders = (member: number) => sql(member, "SELECT FROM_UNIXTIME(at, '%H:%i') FROM Shop.ORDERS");

async function scaleTo(size: number) {
  await world.kube.patch(pxcClusterKind, world.id("db"), { spec: { pxc: { size } } });
  await world.galeraReady("db");
  await world.waitFor("the pods", async () => (await restarts()).length === size);
}

async function restarts() {
  const counts = "--output=jsonpath={.items[*].status.containerStatuses[0].restartCount}";
  return (await world.kubectl("get", "pods", "-lapp.kubernetes.io/component=pxc", counts)).split(" ");
}

beforeAll(async () => {
  world = await startClusterWorld();
  await world.createGalera("db", { unsafeFlags, pxc: { size: 2, configuration: CONFIGURATION } });
  await sql(0, "CREATE DATABASE shop; CREATE TABLE shop.Orders (at INT PRIMARY KEY)");
  await sql(0, "INSERT INTO shop.orders VALUES (1782900000)");
});
afterAll(() => world?.stop());

const step = story("what a cluster meets on real volumes and under a user's configuration");

step("a new cluster starts with lower-case table names and a named time zone", async () => {
  for (const member of [0, 1]) expect(await orders(member)).toEqual([["12:00"]]);
});

step("the guard reports a statement of a pod that strict mode denies, and not the test's own", async () => {
  expect(await world.guard.takeDenials()).toEqual([]);
  await sql(0, "DO GET_LOCK('the test', 0)");
  const password = "$(cat /etc/refloat/passwords/root)";
  const client = `MYSQL_PWD=${password} mariadb -h db-pxc-0.db-pxc -u root -e "DO GET_LOCK('a pod', 0)"`;
  await world.kubectl("exec", "db-pxc-1", "-c", "pxc", "--", "sh", "-c", client);

  const denials = await world.waitFor("the denial", async () => (await world.guard.takeDenials()).join());
  expect(denials).toBe("GET_LOCK or RELEASE_LOCK: DO GET_LOCK('a pod', 0)");
});

step("a member takes one state transfer after another, and keeps what a restore has set aside", async () => {
  const joiner = await volume(1);
  const aside = join(joiner, ".refloat/restore-1/previous");
  await mkdir(aside, { recursive: true });
  await writeFile(join(aside, "ibdata1"), "the only copy");
  await chmod(join(joiner, ".refloat"), 0o777);
  // As mkfs leaves it, where no fsGroup is applied.
  await rm(join(joiner, "lost+found"), { recursive: true });
  await mkdir(join(joiner, "lost+found"), { mode: 0o700 });

  for (const _transfer of [1, 2]) {
    await scaleTo(1);
    await rm(join(joiner, "grastate.dat"));
    await scaleTo(2);
    expect(await restarts()).toEqual(["0", "0"]);
    expect(await orders(1)).toEqual([["12:00"]]);
    // It lies in the way of the next transfer.
    expect(existsSync(join(joiner, ".refloat/db.opt"))).toBe(true);
  }
  expect(await readFile(join(aside, "ibdata1"), "utf8")).toBe("the only copy");
  await rm(join(aside, ".."), { recursive: true });
});

step("a backup restores under that configuration, and is refused by a cluster with another", async () => {
  const operations = clusterOperations(world, "db");
  const { name: backupName } = await operations.backUp("s3");
  await sql(0, "DROP TABLE shop.orders");
  await operations.restore({ backupName });
  for (const member of [0, 1]) expect(await orders(member)).toEqual([["12:00"]]);

  await world.createGalera("other", { unsafeFlags, pxc: { size: 1 } });
  expect(await clusterOperations(world, "other", "other").refused({ backupName })).toMatch(
    /made with lower_case_table_names=1, and this cluster runs with 0.*not touched/s,
  );
});
