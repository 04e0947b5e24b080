import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { undoKind } from "../../shared/resources/operations/undo.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { podKind } from "./support/pods.ts";
import { userShell } from "./support/user-shell.ts";

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;
let shell: Awaited<ReturnType<typeof userShell>>;
let members: Connection[];
let before: unknown;

const ROWS = 120_000;
const DIGEST = `SELECT (SELECT CONCAT(COUNT(*), ' ', SUM(CRC32(CONCAT_WS(',', id, tier)))) FROM shop.customer),
  (SELECT GROUP_CONCAT(id, ':', customer ORDER BY id) FROM shop.orders), (SELECT COUNT(*) FROM shop.audit)`;

async function commit(sql: string) {
  await members[0].query(sql);
  return (await rows(members[0], "SELECT @@gtid_binlog_pos"))[0][0] as string;
}

async function expectEveryMemberAsBefore() {
  for (const member of members) {
    await member.query("SET SESSION wsrep_sync_wait = 15");
    expect(await rows(member, DIGEST)).toEqual(before);
    expect(await rows(member, "SHOW DATABASES LIKE 'refloat%'")).toEqual([]);
    expect(await rows(member, "SHOW STATUS LIKE 'wsrep_cluster_size'")).toEqual([["wsrep_cluster_size", "3"]]);
  }
}

beforeAll(async () => {
  [world, shell] = await Promise.all([startClusterWorld(), userShell()]);
  await world.createGalera("db", archivingTo("s3"));
  operations = clusterOperations(world, "db");
  members = await world.connectAll("db");
  await members[0].query(`CREATE DATABASE shop; USE shop; CREATE TABLE customer (id INT PRIMARY KEY, tier INT);
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT, FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE);
    CREATE TABLE audit (id INT AUTO_INCREMENT PRIMARY KEY); CREATE TABLE visit (id INT PRIMARY KEY);
    INSERT INTO customer SELECT seq, seq % 7 FROM seq_1_to_${ROWS}; INSERT INTO orders VALUES (1, 5), (2, 5), (3, 6);
    CREATE TRIGGER added AFTER INSERT ON customer FOR EACH ROW INSERT INTO audit VALUES (NULL)`);
  await operations.backUp("s3");
  before = await rows(members[0], DIGEST);
});

afterAll(async () => {
  if (shell) rmSync(shell.home, { recursive: true });
  await world?.stop();
});

const step = story("three members agree after an undo");

step("a DELETE comes back with its cascade, and fires no trigger on any member", async () => {
  const gtid = await commit("DELETE FROM customer WHERE id = 5");
  expect(await shell.ok(`refloat show db ${gtid} -n ${world.namespace}`)).toContain(
    "DELETE shop.customer id=5\n  tier: 5",
  );
  expect(await shell.ok(`refloat undo db ${gtid} --yes -n ${world.namespace}`)).toContain("3 rows brought back");
  await expectEveryMemberAsBefore();
});

step("a large one survives the loss of its pod between batches, while a client writes to another member", async () => {
  const gtids = await commit("UPDATE customer SET tier = tier + 1");
  let [visits, isWriting] = [0, true];
  const writing = (async () => {
    for (const client = await world.connect("db", 1); isWriting; await sleep(20))
      await client.query(`INSERT INTO shop.visit VALUES (${++visits})`);
  })();
  const { metadata } = await world.kube.create(undoKind, {
    metadata: world.id("large"),
    spec: { pxcCluster: "db", gtids },
  });
  const journal = `refloat_undo_${metadata.uid.replaceAll("-", "")}`;
  const done = () =>
    rows(members[2], `SELECT COUNT(*) FROM ${journal}.batches`).then(
      ([[count]]) => Number(count),
      () => 0,
    );

  // A locked row holds the undo up in the middle, so that its pod is sure to be lost there.
  for (const id of [95_000, 35_000]) {
    const holder = await world.connect("db", 0);
    await holder.query(`BEGIN; SELECT * FROM shop.customer WHERE id = ${id} FOR UPDATE`);
    members.push(holder);
  }
  for (const [holder, reached] of members.splice(3).map((one, at) => [one, [2, 8][at]] as const)) {
    await world.waitFor(`${reached} batches to be written`, async () => (await done()) === reached);
    const labelSelector = `refloat.dev/owner=${metadata.uid}`;
    const running = (await world.kube.list(podKind, { namespace: world.namespace, labelSelector })).filter(
      ({ status }) => status?.phase === "Running",
    );
    expect(running).toHaveLength(1);
    await world.kubectl("delete", "pod", running[0].metadata.name, "--grace-period=1");
    await holder.query("COMMIT");
  }
  const { status } = await operations.waitFor(undoKind, "large", (undo) => undo.status?.completed);
  isWriting = false;
  await writing;
  expect(status).toMatchObject({
    state: "Succeeded",
    rows: { updated: ROWS, unchanged: 0 },
    loggedAs: expect.any(String),
  });
  await expectEveryMemberAsBefore();
  expect(await rows(members[0], "SELECT COUNT(*) FROM shop.visit")).toEqual([[visits]]);
});
