import type pg from "pg";
import { batchesOf } from "../batches.ts";
import type { Pair } from "./carry.ts";
import type { Relation } from "./contents.ts";
import type { Link } from "./links.ts";

const TABLES_AT_ONCE = 100;
/** Going back to it frees the last table's locks, which would hold up the application's TRUNCATE and DDL. */
export const UNLOCK = "ROLLBACK TO unlocked";

interface Digest {
  rows: string;
  sum: string | null;
}

/** Both sessions must be in a transaction at the same position, with the savepoint `unlocked`. */
export async function compareRows(
  { live, copy }: Pair,
  tables: readonly Relation[],
): Promise<{ rows: number; differing: Relation[] }> {
  const result = { rows: 0, differing: [] as Relation[] };
  for (const batch of batchesOf(tables, TABLES_AT_ONCE)) {
    const [ofLive, ofCopy] = await Promise.all([digestsOf(live, batch), digestsOf(copy, batch)]);
    for (const [at, table] of batch.entries()) {
      const [one, other] = [ofLive[at], ofCopy[at]];
      if (one && one.rows === other?.rows && one.sum === other.sum) result.rows += Number(one.rows);
      else result.differing.push(table);
    }
  }
  return result;
}

/** A sum does not depend on the rows' order, and every version has this hash, since hash partitions rest on it. */
async function digestsOf({ client }: Link, tables: readonly Relation[]): Promise<Digest[]> {
  const statements = tables.map(
    ({ name }) =>
      `SELECT count(*) AS rows, sum(hashtextextended(ROW(t.*)::text COLLATE "C", 0)) AS sum FROM ONLY ${name} t; ${UNLOCK};`,
  );
  const results = (await client.query(statements.join(""))) as unknown as pg.QueryResult<Digest>[];
  return results.flatMap(({ rows }) => rows);
}
