import { afterAll, beforeAll, expect, test } from "vitest";
import { connectMysql } from "../../infra/connect/database-connection.ts";
import { findLogin, requireDatabase } from "../../infra/connect/database-login.ts";
import { poll } from "../../infra/stack/poll.ts";
import { readDatabase } from "../../shared/database/kinds.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { startWorld, type World } from "../support/world.ts";

const TABLE = "`dätá base.1`.`or``ders 日本.x`";
const PASSWORD = `a'b"c$HOME#d\\e \`f`;
/** With "-backup-1" or "-restore-3", the longest name that an object may have. */
const LONG = "n".repeat(243);

let world: World;
let other: Sandbox;

beforeAll(async () => {
  other = await startSandbox();
  world = await startWorld((namespace) => ({ WATCH_NAMESPACE: `${namespace},${other.namespace}`, TZ: "Asia/Kolkata" }));
});

afterAll(async () => {
  await world?.stop();
  await other?.stop();
});

test("equal names in two namespaces and one prefix, the longest names, and odd tables and passwords all stay apart", async () => {
  await world.kube.create(secretKind, { metadata: other.id("db-secrets"), stringData: { root: PASSWORD } });
  const { spec } = await world.createMysql("db", archivingTo("s3"));
  await other.create(pxcClusterKind, "db", spec ?? {});
  await other.waitFor(pxcClusterKind, "db", (cluster) => readDatabase(cluster).status.state === "ready");
  const sql = async (place: Sandbox, text: string) => {
    const login = async () => findLogin(world.kube, world.hosts, await requireDatabase(world.kube, place.id("db")));
    const connection = await connectMysql(await poll("the database to answer", login), { multipleStatements: true });
    return rows(connection, text).finally(() => connection.destroy());
  };
  const places = [world, other].map((place) => ({ place, operations: operationsOn(place, "db", { prefix: LONG }) }));
  for (const { place } of places)
    await sql(place, `CREATE DATABASE \`dätá base.1\`; CREATE TABLE ${TABLE} (id INT PRIMARY KEY, owner TEXT)`);

  const backups = await Promise.all(
    places.flatMap(({ operations }) => [operations.backUp("s3"), operations.backUp("s3")]),
  );
  expect(new Set(backups.map(({ folder }) => folder)).size).toBe(4);
  expect(new Set(backups.map(({ name }) => name)).size).toBe(2);
  for (const { place } of places) await sql(place, `INSERT INTO ${TABLE} VALUES (1, '${place.namespace}')`);
  const date = new Date(Date.now() + 20);
  await poll("that moment to pass", () => Date.now() > date.getTime() + 20);
  await sql(other, `DROP TABLE ${TABLE}`);

  await places[1].operations.restore({
    backupName: backups[2].name,
    pitr: { type: " DATE", date: date.toISOString().slice(0, -1) },
  });

  for (const { place } of places) expect(await sql(place, `SELECT owner FROM ${TABLE}`)).toEqual([[place.namespace]]);
  expect(await other.readSecret({ secretName: "db-secrets", secretKey: "root" })).toBe(PASSWORD);
});
