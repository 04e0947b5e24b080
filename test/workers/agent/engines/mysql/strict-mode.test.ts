import { expect, test } from "vitest";
import type { Session } from "../../../../../workers/agent/engines/mysql/server/session.ts";
import { allowKeyless } from "../../../../../workers/agent/engines/mysql/tables/primary-keys.ts";
import { StrictMode } from "../../../../support/strict-mode.ts";

function denial(sql: string) {
  const mode = new StrictMode();
  mode.denial("CREATE TABLE shop.`no key` (n INT)");
  mode.denial("CREATE TABLE legacy (n INT PRIMARY KEY) ENGINE = MyISAM");
  return mode.denial(sql);
}

test.each([
  "SELECT GET_LOCK('refloat.backup', 2)",
  "do release_lock ('a')",
  "/*!40000 LOCK TABLES t WRITE */",
  "FLUSH TABLES `a`.`b`, c WITH READ LOCK",
  "FLUSH LOCAL TABLES t FOR EXPORT",
  "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE",
  "SET transaction_isolation = 'SERIALIZABLE'",
  "CREATE TABLE t (id INT PRIMARY KEY)\nAS SELECT 1 AS id",
  "ALTER TABLE t DISCARD TABLESPACE",
  "XA START 'a'",
  "SET GLOBAL wsrep_replicate_myisam = ON",
  "SET binlog_format = 'STATEMENT'",
  "SET GLOBAL log_output = 'TABLE'",
  "SET SESSION sql_require_primary_key = OFF",
  "CREATE TABLE t (n INT COMMENT 'no PRIMARY KEY')",
  "INSERT INTO `shop`.`no key` VALUES (1)",
  "DELETE FROM shop.legacy",
  "CHECK TABLE `legacy`",
  "TRUNCATE legacy",
])("the stand-in for ENFORCING denies %j", (sql) => {
  expect(denial(sql)).toBeDefined();
});

test.each([
  "FLUSH TABLES WITH READ LOCK",
  "SELECT 'GET_LOCK(a)'",
  "XA RECOVER",
  "CHECKSUM TABLE legacy",
  "ALTER TABLE legacy ENGINE=InnoDB",
  "CREATE TABLE `select` (id INT, PRIMARY KEY (id)) ENGINE=InnoDB",
  "CREATE TEMPORARY TABLE t AS SELECT 1",
  "INSERT INTO orders SELECT n FROM legacy",
])("the stand-in for ENFORCING allows %j", (sql) => {
  expect(denial(sql)).toBeUndefined();
});

test("a table without a primary key is refused where strict mode would not let it be made, with no denied statement", async () => {
  const sent: string[] = [];
  const live = (pxc_strict_mode: string) =>
    ({
      globals: async () => ({ sql_require_primary_key: "ON", pxc_strict_mode }),
      query: async (sql: string) => sent.push(sql),
    }) as unknown as Session;
  const table = (hasKey: boolean) => [{ from: { schema: "shop", table: "notes" }, hasKey }];

  await allowKeyless(live("ENFORCING"), table(true));
  await expect(allowKeyless(live("ENFORCING"), table(false))).rejects.toThrow(/ENFORCING.*shop\.notes.*PERMISSIVE/);
  expect(sent).toEqual([]);
  await allowKeyless(live("PERMISSIVE"), table(false));
  expect(sent).toEqual(["SET SESSION sql_require_primary_key = OFF"]);
});
