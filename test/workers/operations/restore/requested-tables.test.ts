import { expect, test } from "vitest";
import { parseTableName, parseTables, showTable } from "../../../../shared/engines/mysql/table-name.ts";
import type { PxcRestore } from "../../../../shared/resources/operations/restore.ts";
import { requestedTables } from "../../../../workers/operations/restore/requested-tables.ts";

const PERCONAS = "PerconaXtraDBClusterRestore";
const tables = [{ name: "shop.orders" }];

function restore(kind: string, spec: object, applied?: object) {
  const annotations = applied && {
    "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify({ spec: applied }),
  };
  return { kind, metadata: { annotations }, spec } as PxcRestore;
}

test.each([
  ["shop.orders", "shop", "orders"],
  ["my shop.größe?", "my shop", "größe?"],
  ["`a.b`.`c.d`", "a.b", "c.d"],
  ["a`b.```c`", "a`b", "`c"],
])("%s is read, and is shown in a form that reads back", (text, schema, table) => {
  expect(parseTableName(text, "name")).toEqual({ schema, table });
  expect(parseTableName(showTable({ schema, table }), "name")).toEqual({ schema, table });
});

test.each(["", "orders", "a.b.c", ".b", "a.", "`a.b", "a.`b`c", "a.b ", "a.😀", "MySQL.user", `a.${"b".repeat(65)}`])(
  "the name %j is refused with its field",
  (name) => expect(() => parseTables([...tables, { name }])).toThrow("spec.tables[1].name"),
);

test("a new name defaults to the table's own database and to _restored, and is used once", () => {
  const copies = parseTables([...tables, { name: "shop.orders", as: "old" }, { name: "shop.orders", as: "x.y" }]);
  expect(copies.map(({ to }) => showTable(to))).toEqual(["shop.orders_restored", "shop.old", "x.y"]);
  expect(() => parseTables([...tables, { name: "shop.b", as: "orders_restored" }])).toThrow("twice");
  expect(() => parseTables([{ name: `a.${"b".repeat(60)}` }])).toThrow("Set spec.tables[0].as");
});

test("only a request with no sign of tables restores the whole database", () => {
  const whole = { backupName: "b", pitr: { type: "latest" } };
  expect(requestedTables(restore("Restore", whole, whole))).toBeUndefined();
  expect(requestedTables(restore(PERCONAS, whole))).toBeUndefined();
  expect(requestedTables(restore("Restore", { tables }))).toHaveLength(1);
  for (const doubtful of [
    restore(PERCONAS, { tables }),
    restore(PERCONAS, whole, { tables }),
    restore("Restore", { tables: [] }),
    restore("Restore", { tables: null }),
    restore("Restore", whole, { tables: null }),
    restore("Restore", { table: "shop.orders" }),
    restore("Restore", { pitr: { type: "latest", tables } }),
  ])
    expect(() => requestedTables(doubtful)).toThrow(/whole database/);
});
