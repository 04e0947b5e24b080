import { readFileSync } from "node:fs";

export const everyTypeSql = readFileSync("test/fixtures/changes/every-type.sql", "utf8");

/** What one run of it does to zoo.wide in changes of ten rows or more, oldest first. */
export const everyTypeChanges = [
  ["CREATE TABLE", undefined],
  ["INSERT", 40],
  ["UPDATE", 31],
  ["UPDATE", 23],
  ["DELETE, UPDATE", 17],
  ["ALTER TABLE", undefined],
  ["DROP DATABASE", undefined],
];
