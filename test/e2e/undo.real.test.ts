import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Connection } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { expireReports } from "../../shared/repository/undo-report.ts";
import { eventKind, secretKind } from "../../shared/resources/core.ts";
import { undoKind } from "../../shared/resources/operations/undo.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { configMapKind } from "../../shared/resources/workloads.ts";
import { createAccount } from "../support/accounts.ts";
import { apiClient } from "../support/api-client.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { shellIn } from "../support/shell.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let db: Connection;
let shell: ReturnType<typeof shellIn>;
let before: unknown[][];
let bad: string;

const refloat = (words: string) => `refloat ${words} -n ${world.namespace}`;
const customers = () => rows(db, "SELECT * FROM shop.customer ORDER BY id");
async function commit(sql: string) {
  await db.query(sql);
  return (await rows(db, "SELECT @@gtid_executed"))[0][0].replace(/:\d+-/, ":") as string;
}

beforeAll(async () => {
  world = await startWorld();
  shell = shellIn(world.home, world.env);
  await world.kube.create(secretKind, {
    metadata: world.id("keys"),
    stringData: { a: randomBytes(32).toString("base64") },
  });
  await world.create(backupPolicyKind, "db", {
    targetRef: { kind: pxcClusterKind.kind, name: "db" },
    encryption: { secretName: "keys" },
  });
  await world.createMysql("db", archivingTo("s3"));
  db = await world.mysql("db");
  await db.query(`CREATE DATABASE shop; USE shop;
    CREATE TABLE customer (id INT UNSIGNED PRIMARY KEY, email VARCHAR(40) CHARSET latin1, tier ENUM('plain', 'gold'));
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT UNSIGNED, FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE);
    INSERT INTO customer VALUES (5, 'zoë@private.example', 'gold'), (6, 'max@private.example', 'gold'), (4000000000, NULL, 'gold');
    INSERT INTO orders VALUES (1, 5), (2, 5), (3, 6)`);
  await operationsOn(world, "db").backUp("s3");
  before = await customers();
  bad = await commit("UPDATE customer SET email = 'all@private.example', tier = 'plain'");
});

afterAll(() => world?.stop());

const step = story("a bad update is found, read and undone while the database serves");

step("show names the rows and their values, and find tells one row's changes apart", async () => {
  const shown = await shell.ok(refloat(`show db ${bad}`));
  expect(shown).toContain("shop.customer: 3 rows updated");
  expect(shown).toContain(
    'UPDATE shop.customer id=5\n  email: "zoë@private.example" -> "all@private.example"\n  tier: "gold" -> "plain"',
  );
  expect(shown).toContain("id=4000000000\n  email: NULL ->");
  expect((await shell.json(refloat("find db --table shop.customer --key 5"))).restore.undo).toBe(
    refloat(`undo db ${bad}`),
  );

  const later = await commit("UPDATE customer SET email = 'later@private.example' WHERE id = 6");
  await shell.ok(refloat(`show db ${later}`));
  const { changes, restore } = await shell.json(refloat("find db --table customer --key id=6"));
  expect(changes.map(({ operation }: { operation: string }) => operation)).toEqual([
    "UPDATE",
    "UPDATE",
    "INSERT",
    "CREATE TABLE",
  ]);
  expect(changes[0]).toMatchObject({
    gtid: later,
    row: [{ changed: ["email"], after: { email: "later@private.example" } }],
  });
  expect(restore).toBeUndefined();
  expect(await shell.run(refloat("find db --key 6"))).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("Name it too"),
  });
});

step("a conflict refuses the whole undo, and so does a lack of consent", async () => {
  const damaged = await customers();
  const refused = await shell.run(refloat(`undo db ${bad} --yes`));
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("--on-conflict leave") });
  expect(refused.stdout).toMatch(/conflict with the undo of 1 row.*No row was changed/);
  expect(refused.stdout).toContain(
    'shop.customer id=6: changed again\n  email: was "max@private.example", became "all@private.example", then "later@private.example"',
  );
  const unasked = await shell.run(refloat(`undo db ${bad} --on-conflict overwrite`));
  expect(unasked).toMatchObject({ code: 3, stderr: expect.stringMatching(/3 rows set back.*Add --yes/s) });
  expect(await shell.ok(refloat(`undo db ${bad} --on-conflict leave --sql`))).toContain(
    "UPDATE `shop`.`customer` SET `email` = NULL, `tier` = 2 WHERE `id` = 4000000000 LIMIT 1;",
  );
  expect(await shell.ok(refloat(`undo db ${bad} --on-conflict leave --dry-run -o yaml`))).toMatch(
    /dryRun: true.*updated: 2/s,
  );
  expect(await customers()).toEqual(damaged);
});

step("the other rows go back, the user gets the key of the one that is left, and find knows of the undo", async () => {
  const undone = await shell.json(refloat(`undo db ${bad} --on-conflict leave --yes`));
  expect(undone).toMatchObject({
    phase: "Succeeded",
    rows: { updated: 2, conflicts: 1 },
    conflicts: [{ key: { id: "6" } }],
  });
  expect(await customers()).toEqual(before.with(1, [6, "later@private.example", "plain"]));
  expect(await shell.ok(refloat(`show db undo/${undone.name}`))).toContain("shop.customer id=6: changed again");
  const reader = await createAccount(world, "reader");
  await reader.grant([{ apiGroups: ["refloat.dev", "pxc.percona.com"], resources: ["*"], verbs: ["get", "list"] }]);
  const [api, path] = [apiClient(world.url, reader.token), `/undos/${world.namespace}/${undone.name}`];
  expect([await api.status(path), await api.status(`${path}/conflicts`)]).toEqual([200, 403]);
  const { changes, restore } = await shell.json(refloat("find db --table shop.customer --key 5"));
  expect(changes[0]).toMatchObject({
    gtid: undone.loggedAs,
    undoes: bad,
    destructive: false,
    tables: ["shop.customer"],
  });
  expect(restore).toBeUndefined();
});

step("a cascade comes back from a scratch copy", async () => {
  const [all, orders] = [await customers(), await rows(db, "SELECT * FROM orders")];
  const deleted = await commit("DELETE FROM customer WHERE id = 5");
  expect(await shell.ok(refloat(`undo db ${deleted} --yes`))).toContain("3 rows brought back");
  expect([await customers(), await rows(db, "SELECT * FROM orders")]).toEqual([all, orders]);
  expect((await rows(db, "SHOW DATABASES LIKE 'refloat%'")).flat()).toEqual([]);
});

step("no value is in an object, an Event, a log or the bucket in the clear, and reports expire", async () => {
  const objects = await Promise.all(
    [undoKind, eventKind, configMapKind].map((kind) => world.kube.list(kind, { namespace: world.namespace })),
  );
  const logs = readdirSync(world.home, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".log"));
  expect(logs.length).toBeGreaterThan(1);
  expect(JSON.stringify(objects) + logs.map((name) => readFileSync(join(world.home, name), "utf8"))).not.toContain(
    "private.example",
  );
  const reports = await keysOf(world.stores.s3, "undo-reports/");
  expect(reports).toHaveLength(5);
  for (const key of reports) expect(`${await world.stores.s3.get(key)}`).toContain('"algorithm":"AES-256-GCM"');
  await expireReports(world.stores.s3, Date.now() + 6 * 86_400_000);
  expect(await keysOf(world.stores.s3, "undo-reports/")).toEqual(reports);
  await expireReports(world.stores.s3, Date.now() + 7 * 86_400_000);
  expect(await keysOf(world.stores.s3, "undo-reports/")).toEqual([]);
});
