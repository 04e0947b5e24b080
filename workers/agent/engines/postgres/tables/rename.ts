import {
  LONGEST_NAME_BYTES,
  quoteIdentifier,
  type RelationPattern,
  showRelation,
} from "../../../../../shared/engines/postgres/relation-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { Query } from "../session.ts";
import { type Item, isSame } from "./choose.ts";
import { checkPublications, cutForeignKeys, cutParents, noteDependents, type Outcome } from "./ties.ts";

/* The copy is given the new names, so that pg_dump writes them wherever they belong. */

export interface Dump extends Outcome {
  args: string[];
  before: string[];
  /** Each item's rows. */
  rows: number[];
}

/** A table's partitions and children, and what each has that needs a name of its own in a schema. */
const FAMILY = `WITH RECURSIVE tables AS (SELECT $1::regclass::oid AS oid UNION SELECT inhrelid FROM pg_inherits JOIN tables ON inhparent = tables.oid)
  SELECT c.oid, nspname AS schema, relname AS name, relkind IN ('r', 'p') AS "isTable" FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE c.oid IN (TABLE tables) OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE tables))
  OR relkind = 'S' AND c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refobjid IN (TABLE tables))
  ORDER BY c.oid <> $1, c.oid`;

export async function prepareDump(copy: Query, live: Query, items: readonly Item[]): Promise<Dump> {
  const dump: Dump = { args: [], before: [], after: [], rows: [], remarks: [] };
  const [dumped, atHome]: [number[], number[]] = [[], []];
  for (const [index, item] of items.entries()) {
    await refuseTaken(live, item, index);
    await checkPublications(live, item, dump);
    const oids = await (item.from.table ? renameTable(copy, live, item, dump) : renameSchema(copy, item, dump));
    dump.rows.push(await countRows(copy, oids));
    dumped.push(...oids);
    if (isSame(item)) atHome.push(...oids);
  }
  await cutParents(copy, dumped, dump);
  await cutForeignKeys(copy, dumped, atHome, dump);
  const schemas = items.flatMap(({ to }) => (to.table ? [] : (to.schema ?? [])));
  await noteDependents(copy, dumped, atHome, schemas, dump);
  return dump;
}

export async function countRows(copy: Query, oids: readonly number[] | null): Promise<number> {
  const sql =
    "SELECT oid::regclass::text AS name FROM pg_class WHERE relkind = 'r' AND oid >= 16384 AND ($1::oid[] IS NULL OR oid = ANY ($1))";
  let rows = 0;
  for (const { name } of await copy<{ name: string }>(sql, [oids]))
    rows += Number((await copy<{ count: string }>(`SELECT count(*) FROM ONLY ${name}`))[0]?.count);
  return rows;
}

export function taken(to: RelationPattern, index: number): Refusal {
  return new Refusal(
    "TableExists",
    `The database already has ${showRelation(to)}, and a restore never replaces anything. Set spec.tables[${index}].as to a free name.`,
  );
}

async function refuseTaken(live: Query, { to }: Item, index: number): Promise<void> {
  if (await (to.table ? hasRelation(live, to.schema as string, to.table) : hasSchema(live, to.schema as string)))
    throw taken(to, index);
}

async function renameTable(copy: Query, live: Query, { from, to }: Item, dump: Dump): Promise<number[]> {
  const [{ schema: oldSchema = "", table: old = "" }, { schema = "", table = "" }] = [from, to];
  const family = await copy<{ oid: number; schema: string; name: string; isTable: boolean }>(FAMILY, [
    qualified(oldSchema, old),
  ]);
  const root = family[0]?.oid;
  const nameOf = async (oid: number | undefined): Promise<string> =>
    (await copy<{ name: string }>("SELECT $1::oid::regclass::text AS name", [oid]))[0]?.name ?? "";
  // Names that are free everywhere come first, so that the moves and the real names cannot collide.
  for (const { oid } of family) await copy(`ALTER TABLE ${await nameOf(oid)} RENAME TO refloat_moving_${oid}`);
  await copy(`CREATE SCHEMA IF NOT EXISTS ${quoteIdentifier(schema)}`);
  if (!(await hasSchema(live, schema))) dump.before.push(`CREATE SCHEMA IF NOT EXISTS ${quoteIdentifier(schema)}`);
  const tables = family.filter(({ isTable }) => isTable).map(({ oid }) => oid);
  for (const oid of tables) await copy(`ALTER TABLE ${await nameOf(oid)} SET SCHEMA ${quoteIdentifier(schema)}`);
  const freeName = async (name: string, isTaken: (name: string) => Promise<boolean>): Promise<string> => {
    const wanted = name.startsWith(old) ? table + name.slice(old.length) : name;
    for (let number = 0; ; number++) {
      const candidate = fitted(wanted, number > 0 ? `_restored${number > 1 ? number : ""}` : "");
      if (!(await isTaken(candidate))) return candidate;
    }
  };
  // The copy may hold what an earlier restore of this table brought back.
  if (await hasRelation(copy, schema, table))
    await copy(`ALTER TABLE ${qualified(schema, table)} RENAME TO refloat_aside_${root}`);
  for (const { oid, name, isTable } of family) {
    const isTaken = async (one: string): Promise<boolean> =>
      (await hasRelation(live, schema, one)) || hasRelation(copy, schema, one);
    const own = oid === root ? table : await freeName(name, isTaken);
    await copy(`ALTER TABLE ${await nameOf(oid)} RENAME TO ${quoteIdentifier(own)}`);
    if (isTable) dump.args.push(`--table=${qualified(schema, own)}`);
  }
  // pg_dump leaves a table's extended statistics out, or in newer versions does not.
  const statistics =
    "SELECT oid, stxnamespace::regnamespace::text AS home, stxname AS name FROM pg_statistic_ext WHERE stxrelid = ANY ($1)";
  for (const { oid, home, name } of await copy<{ oid: number; home: string; name: string }>(statistics, [tables])) {
    const own = await freeName(
      name,
      async (one) => (await live("SELECT FROM pg_statistic_ext WHERE stxname = $1", [one])).length > 0,
    );
    const [found] = await copy<{ sql: string }>("SELECT pg_get_statisticsobjdef($1) AS sql", [oid]);
    await copy(`DROP STATISTICS ${home}.${quoteIdentifier(name)}`);
    dump.after.push(
      `CREATE STATISTICS ${qualified(schema, own)}${found?.sql.replace(/^CREATE STATISTICS ("[^"]*"|[^\s"])+/, "")}`,
    );
  }
  dump.after.push(`ANALYZE ${qualified(schema, table)}`);
  return tables;
}

async function renameSchema(copy: Query, { from, to }: Item, dump: Dump): Promise<number[]> {
  const [old, schema] = [from.schema, to.schema].map((name) => quoteIdentifier(name as string));
  if (old !== schema) {
    if (await hasSchema(copy, to.schema as string))
      await copy(`ALTER SCHEMA ${schema} RENAME TO refloat_aside_${dump.rows.length}`);
    await copy(`ALTER SCHEMA ${old} RENAME TO ${schema}; CREATE SCHEMA ${old}`);
    // An extension is not dumped with its schema, and the live one stays where it is.
    const extensions =
      "SELECT extname AS name FROM pg_extension WHERE extrelocatable AND extnamespace = $1::regnamespace";
    for (const { name } of await copy<{ name: string }>(extensions, [schema]))
      await copy(`ALTER EXTENSION ${quoteIdentifier(name)} SET SCHEMA ${old}`);
    dump.remarks.push(`The bodies of functions in ${to.schema} are as they were, and may still name ${from.schema}.`);
  }
  dump.args.push(`--schema=${schema}`);
  const tables = await copy<{ oid: number }>(
    "SELECT oid FROM pg_class WHERE relnamespace = $1::regnamespace AND relkind IN ('r', 'p')",
    [schema],
  );
  return tables.map(({ oid }) => oid);
}

async function hasRelation(query: Query, schema: string, name: string): Promise<boolean> {
  return (
    (
      await query(
        "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2",
        [schema, name],
      )
    ).length > 0
  );
}

export async function hasSchema(query: Query, name: string): Promise<boolean> {
  return (await query("SELECT FROM pg_namespace WHERE nspname = $1", [name])).length > 0;
}

function qualified(schema: string, name: string): string {
  return `${quoteIdentifier(schema)}.${quoteIdentifier(name)}`;
}

function fitted(name: string, suffix: string): string {
  const characters = [...name];
  while (Buffer.byteLength(characters.join("") + suffix) > LONGEST_NAME_BYTES) characters.pop();
  return characters.join("") + suffix;
}
