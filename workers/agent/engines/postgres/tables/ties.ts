import pg from "pg";
import { quoteIdentifier, showRelation } from "../../../../../shared/engines/postgres/relation-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { Query } from "../session.ts";
import { type Item, isSame } from "./choose.ts";

/* What ties a restored table to the live ones, and would let it change or hold up what the application does. */

/** Gathers, inside the restore's transaction, what could not be given back as it was. */
export const NOTES_TABLE = "pg_temp.refloat_notes";

export interface Outcome {
  /** What the live server does once it has the dump. */
  after: string[];
  remarks: string[];
}

const CROSSING_INHERITANCE = `SELECT inhrelid::regclass::text AS child, inhparent::regclass::text AS parent,
  relispartition AS "isPartition", inhrelid = ANY ($1) AS "isDumped" FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
  WHERE (inhrelid = ANY ($1)) <> (inhparent = ANY ($1))`;
const OUTWARD_KEYS = `SELECT conrelid::regclass::text AS owner, conname AS name, pg_get_constraintdef(oid) AS definition,
  conrelid = ANY ($2) AS "isAtHome" FROM pg_constraint
  WHERE contype = 'f' AND conparentid = 0 AND conrelid = ANY ($1) AND confrelid <> ALL ($1)`;
/** The views on these tables, and other tables' foreign keys to them, but for those that are dumped with them. */
const DEPENDENTS = `SELECT 'view' AS kind, ev_class::regclass::text AS owner, '' AS name FROM pg_rewrite r
  JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
  JOIN pg_class v ON v.oid = ev_class WHERE refobjid = ANY ($1) AND relkind IN ('v', 'm') AND relnamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname = ANY ($3))
  UNION SELECT 'key', conrelid::regclass::text, conname FROM pg_constraint
  WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY ($1) AND conrelid <> ALL ($2)`;
const HAS_READER =
  "EXISTS (SELECT FROM pg_replication_slots WHERE plugin = 'pgoutput' AND database = current_database())";
const OF_SCHEMA = `oid IN (SELECT pnpubid FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid WHERE nspname = $1)`;

/** A restored child would add its rows to the live parent's. */
export async function cutParents(copy: Query, dumped: number[], dump: Outcome): Promise<void> {
  type Tie = { child: string; parent: string; isPartition: boolean; isDumped: boolean };
  for (const { child, parent, isPartition, isDumped } of await copy<Tie>(CROSSING_INHERITANCE, [dumped])) {
    await copy(
      isPartition ? `ALTER TABLE ${parent} DETACH PARTITION ${child}` : `ALTER TABLE ${child} NO INHERIT ${parent}`,
    );
    dump.remarks.push(
      isDumped
        ? `${child} is no part of ${parent} until you attach it.`
        : `${parent} lacks the rows of ${child}, which is in another schema.`,
    );
  }
}

/** Under another name, a table's key would block the live table's deletes, or lose its rows to them. */
export async function cutForeignKeys(copy: Query, dumped: number[], atHome: number[], dump: Outcome): Promise<void> {
  type Key = { owner: string; name: string; definition: string; isAtHome: boolean };
  for (const { owner, name, definition, isAtHome } of await copy<Key>(OUTWARD_KEYS, [dumped, atHome])) {
    await copy(`ALTER TABLE ${owner} DROP CONSTRAINT ${quoteIdentifier(name)}`);
    const key = `The foreign key ${name} of ${owner}`;
    if (!isAtHome) {
      dump.remarks.push(
        `${key} is left out, so that the copy and the live tables leave each other alone: ${definition}.`,
      );
      continue;
    }
    // The rows that it refers to may have been deleted since, and the table is wanted all the same.
    const add = pg.escapeLiteral(`ALTER TABLE ${owner} ADD CONSTRAINT ${quoteIdentifier(name)} ${definition}`);
    const note = (text: string): string => `INSERT INTO ${NOTES_TABLE} VALUES (${pg.escapeLiteral(`${key} ${text}.`)})`;
    const body = `BEGIN
      BEGIN EXECUTE ${add};
      EXCEPTION WHEN foreign_key_violation THEN EXECUTE ${add} || ' NOT VALID'; ${note("is NOT VALID, since rows that it refers to are gone")}; END;
      EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name OR feature_not_supported THEN ${note("is left out, since it no longer fits the table that it refers to")};
    END`;
    dump.after.push(`DO ${pg.escapeLiteral(body)}`);
  }
}

/** What leant on a table went with it, or stayed with the table that was renamed away. It is no part of the table's dump. */
export async function noteDependents(
  copy: Query,
  dumped: number[],
  atHome: number[],
  schemas: string[],
  dump: Outcome,
): Promise<void> {
  type Dependent = { kind: "view" | "key"; owner: string; name: string };
  const found = await copy<Dependent>(DEPENDENTS, [atHome, dumped, schemas]);
  const names = found.map(({ kind, owner, name }) =>
    kind === "view" ? `the view ${owner}` : `the foreign key ${name} of ${owner}`,
  );
  if (names.length > 0) dump.remarks.push(`These referred to it, and are not brought back: ${firstFew(names.sort())}.`);
}

/** A subscriber stops at the first row of a table that it does not have. */
export async function checkPublications(live: Query, item: Item, dump: Outcome): Promise<void> {
  const hasSchemas =
    (await live("SELECT WHERE to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL")).length > 0;
  const [found] = await live<{ name: string }>(
    `SELECT pubname AS name FROM pg_publication WHERE pubinsert AND ${HAS_READER} AND (puballtables${hasSchemas ? ` OR ${OF_SCHEMA}` : ""})`,
    hasSchemas ? [item.to.schema] : [],
  );
  if (!found) return;
  const sends = `Publication ${found.name} sends the rows of ${showRelation(item.to)}`;
  if (!isSame(item)) {
    const mend =
      "Give it its old name or a place in another database, or bring back the whole database with --database.";
    throw new Refusal("TablePublished", `${sends}, and a subscriber that lacks that table would stop. ${mend}`);
  }
  dump.remarks.push(`${sends} again. Empty it on each subscriber that still has them.`);
}
