import { expect, test } from "vitest";
import { classifyStatement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import { namesMadeBy, TableSet } from "../../../../../shared/engines/mysql/binlog/table-set.ts";

test.each([
  ["CREATE TABLE c (n INT)", "a b c", "c"],
  ["CREATE TEMPORARY TABLE c (n INT)", "a b", ""],
  ["CREATE OR REPLACE TABLE a (n INT)", "a b", ""],
  ["CREATE INDEX i ON a (n)", "a b", ""],
  ["DROP TABLE A, shop.b", "", ""],
  ["DROP DATABASE shop", "", ""],
  ["DROP DATABASE other", "a b", ""],
  ["RENAME TABLE a TO c", "b c", "c"],
  ["RENAME TABLE a TO old, b TO a", "a old", "old"],
  ["RENAME TABLE a TO tmp, b TO a, tmp TO b", "a b", "tmp"],
  ["ALTER TABLE a ADD n INT, RENAME TO c", "b c", "c"],
  ["ALTER TABLE a RENAME COLUMN n TO m", "a b", ""],
  ["ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b", "a b", ""],
])("%s leaves the tables [%s], and makes the names [%s]", (sql, left, made) => {
  const tables = new TableSet(["a", "b"].map((table) => ({ schema: "shop", table })));
  const statement = classifyStatement(sql, "shop");

  tables.follow(statement);

  expect(
    tables
      .list()
      .map(({ table }) => table)
      .sort()
      .join(" "),
  ).toBe(left);
  expect((statement ? namesMadeBy(statement) : []).map(({ table }) => table).join(" ")).toBe(made);
});
