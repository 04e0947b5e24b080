import { afterAll, expect, test } from "vitest";
import { connectMysql } from "../../infra/connect/database-connection.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { shellIn } from "../support/shell.ts";
import { startWorld } from "../support/world.ts";

const world = await startWorld();
afterAll(() => world.stop());

test("where only TLS is allowed, a backup from before a change of password restores to the last commit", async () => {
  const pxc = { configuration: "[mysqld]\nrequire_secure_transport=ON" };
  await world.createMysql("db", { pxc, ...archivingTo("s3") });
  const operations = operationsOn(world, "db");
  const shell = shellIn(world.home, world.env);
  const sql = (text: string) => shell.ok(`echo "${text}" | refloat sql db -n ${world.namespace}`);
  const before = await world.login("db");
  await expect(connectMysql(before, { ssl: undefined })).rejects.toThrow("insecure transport");

  await sql("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY); INSERT INTO shop.orders VALUES (1)");
  const { name } = await operations.backUp("s3");
  await world.patch(secretKind, "db-secrets", { stringData: { root: "a-new-password" } });
  await (await world.mysql("db")).query("INSERT INTO shop.orders VALUES (2)");
  await operations.restorableTo(name, Date.now());
  await operations.restore({ backupName: name, pitr: { type: "latest" } });

  expect(await sql("SELECT id FROM shop.orders ORDER BY id")).toBe("1\n2\n");
  await expect(connectMysql(before)).rejects.toThrow("Access denied");
});
