import { Refusal } from "../../errors.ts";
import { abridged } from "../../format.ts";
import { parseRelation, type RelationPattern } from "./relation-name.ts";

/** A table, a schema or a database of a backup, and what it becomes in the live server. Missing parts are the source's. */
export interface RelationCopy {
  from: RelationPattern;
  to: RelationPattern;
}

const MOST_ENTRIES = 100;

/** Reads a Restore's `spec.tables` for PostgreSQL. `SCHEMA.*` is a schema, and `DATABASE.*.*` a database. */
export function parseRelationCopies(entries: readonly { name: string; as?: string }[] | null): RelationCopy[] {
  const invalid = (message: string): Refusal => new Refusal("InvalidTables", message);
  if (!entries?.length)
    throw invalid("spec.tables is empty. List the tables to bring back, or remove it to replace the whole database.");
  if (entries.length > MOST_ENTRIES)
    throw invalid(`spec.tables lists ${entries.length} tables. Bring back at most ${MOST_ENTRIES} in one restore.`);
  return entries.map(({ name, as }, index) => {
    const field = `spec.tables[${index}]`;
    const from = parseRelation(name, `${field}.name`);
    if (!(from.table ?? from.schema ?? from.database))
      throw invalid(`${field}.name is "${abridged(name)}". Name a table, SCHEMA.* or DATABASE.*.*.`);
    if (/^(pg_|information_schema$)/.test(from.schema ?? ""))
      throw invalid(`${field}.name is "${abridged(name)}", which is the server's own. Name one of yours.`);
    if (as === undefined) return { from, to: {} };
    const to = parseRelation(as, `${field}.as`);
    const [own, more] = [to.database, to.schema, to.table].filter((part) => part !== undefined);
    if (!own || (from.table ? !to.table : more !== undefined))
      throw invalid(
        `${field}.as is "${abridged(as)}". Give a table TABLE or SCHEMA.TABLE, and a schema or a database one name.`,
      );
    return { from, to: from.table ? to : { table: own } };
  });
}
