import type { Family } from "../database/database.ts";
import { parseTables, type TableCopy } from "./mysql/table-name.ts";
import { parseRelationCopies, type RelationCopy } from "./postgres/relation-copies.ts";

/** One entry of a Restore's `spec.tables`, as its engine reads it. */
export type Copy = TableCopy | RelationCopy;

export function parseCopies(family: Family, entries: readonly { name: string; as?: string }[] | null): Copy[] {
  return family === "mysql" ? parseTables(entries) : parseRelationCopies(entries);
}
