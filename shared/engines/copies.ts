import type { Family } from "../database/database.ts";
import { Refusal } from "../errors.ts";
import { type MysqlCopy, parseTables } from "./mysql/table-name.ts";
import { parseRelationCopies, type RelationCopy } from "./postgres/relation-copies.ts";

/** One entry of a Restore's `spec.tables`, as its engine reads it. */
export type Copy = MysqlCopy | RelationCopy;

export function parseCopies(
  family: Family,
  entries: readonly { name: string; as?: string }[] | null,
  replace = false,
): Copy[] {
  if (family === "mysql") return parseTables(entries, replace);
  if (!replace) return parseRelationCopies(entries);
  throw new Refusal(
    "InvalidTables",
    "spec.replace is for MySQL and MariaDB. On PostgreSQL, leave it out, and swap the copy in with ALTER TABLE … RENAME.",
  );
}
