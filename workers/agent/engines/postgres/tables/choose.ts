import { HOLDING_PREFIX } from "../../../../../shared/engines/holding.ts";
import type { RelationCopy } from "../../../../../shared/engines/postgres/relation-copies.ts";
import {
  covers,
  LONGEST_NAME_BYTES,
  type RelationPattern,
  showRelation,
} from "../../../../../shared/engines/postgres/relation-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import { type Endpoint, inEachDatabase } from "../session.ts";

/** What a request means in the restored copy. All of it is in one database. */
export interface Chosen {
  database: string;
  /** The database that it goes into. */
  into: string;
  items: Item[];
}

/** A table, or without one a schema, or without that the whole database. */
export interface Item {
  from: RelationPattern;
  to: RelationPattern;
}

/** It comes back under the name that it had. */
export function isSame({ from, to }: Item): boolean {
  return from.database === to.database && from.schema === to.schema && from.table === to.table;
}

const CONTENTS = `SELECT nspname AS schema, relname AS table FROM pg_namespace n
  LEFT JOIN LATERAL (SELECT relname FROM pg_class WHERE relnamespace = n.oid AND relkind IN ('r', 'p') UNION ALL SELECT NULL) c ON true
  WHERE nspname !~ '^(pg_|information_schema$|${HOLDING_PREFIX})'`;
const SUFFIX = "_restored";

export async function chooseItems(copy: Endpoint, wanted: readonly RelationCopy[]): Promise<Chosen> {
  const all = await inEachDatabase<RelationPattern>(copy, async (query, database) => {
    if (database === "template1") return [];
    const rows = await query<{ schema: string; table: string | null }>(CONTENTS);
    return [{ database }, ...rows.map(({ schema, table }) => ({ database, schema, table: table ?? undefined }))];
  });
  const items = wanted.map(({ from, to }, index): Item => {
    const found = findOne(all, from, index);
    const own = to.table ?? `${found.table ?? found.schema ?? found.database}${SUFFIX}`;
    if (Buffer.byteLength(own) > LONGEST_NAME_BYTES)
      throw invalid(`${own} is too long for a name. Set spec.tables[${index}].as.`);
    if (!found.table)
      return { from: found, to: found.schema ? { database: found.database, schema: own } : { database: own } };
    return {
      from: found,
      to: { database: to.database ?? found.database, schema: to.schema ?? found.schema, table: own },
    };
  });
  const [{ from, to }] = items as [Item];
  const overlap = (a: Item, b: Item): boolean => a !== b && (covers(a.from, b.from) || covers(a.to, b.to));
  if (items.some((item) => item.from.database !== from.database || item.to.database !== to.database))
    throw invalid("spec.tables names things of several databases. Bring back those of each in a restore of its own.");
  if (items.some((a) => items.some((b) => overlap(a, b))))
    throw invalid("spec.tables names something twice, or gives two things one name. Leave one out.");
  return { database: from.database as string, into: to.database as string, items };
}

function findOne(all: RelationPattern[], wanted: RelationPattern, index: number): RelationPattern {
  const depth = ({ schema, table }: RelationPattern): number => (table ? 3 : schema ? 2 : 1);
  const isMeant = (one: RelationPattern, anyCase = false): boolean =>
    depth(one) === depth(wanted)
      ? covers({ ...wanted, short: wanted.short && depth(one) === 3 }, one, { anyCase })
      : wanted.short === true && !wanted.table && depth(one) === 1 && one.database === wanted.schema;
  const [found, other] = all.filter((one) => isMeant(one));
  const shown = showRelation(wanted).replace(/^(\*\.)+/, "");
  if (found && other)
    throw invalid(
      `${shown} may mean ${showRelation(found)} or ${showRelation(other)}. Write spec.tables[${index}].name in three parts.`,
    );
  if (found) return found;
  const near = all
    .filter((one) => isMeant(one, true) || (wanted.table && one.table === wanted.table))
    .map(showRelation);
  const mend = near.length > 0 ? `It has ${firstFew(near)}.` : "Check the name, or go to an earlier point.";
  throw new Refusal("TableNotFound", `The database had no ${shown} at that point. ${mend}`);
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidTables", message);
}
