import { expect, test } from "vitest";
import { parseTableName, parseTables, showCopy, showTable } from "../../../../shared/engines/mysql/table-name.ts";
import type { Restore } from "../../../../shared/resources/operations/restore.ts";
import { requestedTables } from "../../../../workers/operations/restore/requested-tables.ts";

const PERCONAS = "PerconaXtraDBClusterRestore";
const tables = [{ name: "shop.orders" }];

function restore(kind: string, spec: object, applied?: object) {
  const annotations = applied && {
    "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify({ spec: applied }),
  };
  return { kind, metadata: { annotations }, spec } as Restore;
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
  expect(copies.map((copy) => showCopy(copy)[1])).toEqual(["shop.orders_restored", "shop.old", "x.y"]);
  expect(() => parseTables([...tables, { name: "shop.b", as: "orders_restored" }])).toThrow("twice");
  expect(() => parseTables([{ name: `a.${"b".repeat(60)}` }])).toThrow("Set spec.tables[0].as");
});

test("shop.* is the schema, as it is to find, and a table named * is written in back-ticks", () => {
  expect(parseTables([{ name: "shop.*" }, { name: "`a.b`.*", as: "c.*" }, { name: "x.`*`", as: "y" }])).toEqual([
    { schema: "shop" },
    { schema: "a.b", as: "c" },
    { from: { schema: "x", table: "*" }, to: { schema: "x", table: "y" } },
  ]);
  for (const name of ["*", "*.*", "mysql.*"]) expect(() => parseTables([{ name }])).toThrow("spec.tables[0].name");
  expect(() => parseTables([{ name: "shop.*", as: "a.b" }])).toThrow("spec.tables[0].as");
  expect(() => parseTables([{ name: "shop.orders", as: "a.*" }])).toThrow("spec.tables[0].as");
  expect(() => parseTables([...tables, { name: "shop.*" }])).toThrow("one inside the other");
});

test("what replaces keeps its name, and only on MySQL", () => {
  const replacing = (entries: object[]) => restore("Restore", { tables: entries, replace: true });
  expect(parseTables([...tables, { name: "crm.*" }], true).map((copy) => showCopy(copy)[1])).toEqual([
    "shop.orders",
    "crm.*",
  ]);
  expect(() => requestedTables(replacing([{ name: "shop.orders", as: "b" }]))).toThrow("Leave out spec.tables[0].as");
  expect(() => requestedTables(replacing(tables), "postgres")).toThrow("spec.replace is for MySQL and MariaDB");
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
    restore("Restore", { schema: "shop" }),
    restore("Restore", { replace: true }),
    restore("Restore", { replace: false }),
    restore(PERCONAS, whole, { replace: true }),
    restore("Restore", { pitr: { type: "latest", tables } }),
  ])
    expect(() => requestedTables(doubtful)).toThrow(/whole database/);
});
