import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { searchBinlog } from "../../../../shared/database/history/search-binlog.ts";
import { parseTablePattern } from "../../../../shared/engines/mysql/binlog/table-pattern.ts";
import { everyTypeChanges } from "../../../support/every-type.ts";

const binlog = readFileSync("test/fixtures/changes/mariadb.binlog");

async function search(criteria: object, bytes = binlog, size = bytes.length) {
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += size) yield Buffer.from(bytes.subarray(at, at + size));
  }
  const { hits } = await searchBinlog(chunks(), { since: 0, until: Infinity, minRows: 10, limit: 99, ...criteria });
  return hits.map(({ change }) => change);
}

test.each([binlog.length, 97])("counts MariaDB's rows, plain and compressed, in chunks of %i bytes", async (size) => {
  const changes = await search({ table: parseTablePattern("zoo.wide") }, binlog, size);
  expect(changes.map(({ operation, rows }) => [operation, rows])).toEqual([...everyTypeChanges, ...everyTypeChanges]);
  expect(changes[1]).toMatchObject({ gtid: "0-1-3", kind: "rows", destructive: false, tables: ["zoo.wide"] });
  expect(changes.at(-2)?.statement).toMatch(/^ALTER TABLE wide DROP COLUMN cc/);
});

test("lists account statements without their text, and keeps only the newest when there are too many", async () => {
  expect(binlog.includes("hunter2")).toBe(true);
  const changes = await search({});
  expect(changes.filter(({ operation }) => operation === "CREATE USER")).toHaveLength(2);
  expect(JSON.stringify(changes)).not.toContain("hunter2");
  expect(await search({ limit: 2 })).toEqual(changes.slice(-3));
  expect(await search({ table: parseTablePattern("shop.wide") })).toEqual([]);
});

test("refuses a binlog with a changed byte", async () => {
  const changed = Buffer.from(binlog);
  changed[changed.indexOf("changed")] ^= 1;
  await expect(search({}, changed)).rejects.toThrow("checksum");
});

test("passing over small transactions loses none that reaches the limit, wherever the chunks end", async () => {
  const all = await search({ minRows: 1 });
  expect(new Set(all.map(({ rows }) => rows)).size).toBeGreaterThan(4);
  for (const minRows of [2, 17, 18, 23, 24, 40, 41])
    for (const size of [19, 1021, binlog.length])
      expect(await search({ minRows }, binlog, size)).toEqual(
        all.filter(({ statement, kind, rows = 0 }) => statement || kind === "ddl" || rows >= minRows),
      );
  await expect(search({ minRows: 999 }, binlog.subarray(0, binlog.indexOf("changed")))).rejects.toThrow(
    "ends inside a transaction",
  );
});
