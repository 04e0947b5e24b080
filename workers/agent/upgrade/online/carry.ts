import { pipeline } from "node:stream/promises";
import copyStreams from "pg-copy-streams";
import { batchesOf } from "../batches.ts";
import type { Relation } from "./contents.ts";
import { type Link, onlyRow } from "./links.ts";

/* What logical replication leaves out is copied from the live server, in place of what the copy has. */

/** One database on both servers. */
export interface Pair {
  live: Link;
  copy: Link;
}

const AT_ONCE = 200;
/** Neither server converts the text. */
const AS_IT_IS = "(ENCODING 'SQL_ASCII')";

const SHAPE = `SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid = $1) OR relispartition AS "isReferenced",
    (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
      WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped  AND attgenerated <> 'v') AS columns
  FROM pg_class WHERE oid = $1`;
const MAKE_PLAIN = `WITH computed AS (UPDATE pg_attribute SET attgenerated = '' WHERE attrelid = $1 AND attgenerated = 's' RETURNING attnum)
  UPDATE pg_class c SET relkind = 'r', relchecks = 0, relispopulated = true FROM pg_class was WHERE c.oid = $1 AND was.oid = $1
  RETURNING was.relkind AS kind, was.relchecks AS checks, ARRAY(TABLE computed) AS generated`;
const PUT_BACK = `WITH computed AS (UPDATE pg_attribute SET attgenerated = 's' WHERE attrelid = $1 AND attnum = ANY ($5))
  UPDATE pg_class SET relkind = $2, relchecks = $3, relispopulated = $4 WHERE oid = $1`;

/**
 * The rows arrive exactly as the live server has them: no CHECK is tried, no column is computed, and a materialized view
 * is filled like a table. The catalogs say so only inside the transaction.
 */
export async function carryRows(pair: Pair, { oid, name, isPopulated }: Relation): Promise<void> {
  const { live, copy } = pair;
  const { isReferenced, columns } = await onlyRow<{ isReferenced: boolean; columns?: string }>(live, SHAPE, [oid]);
  await copy.query("BEGIN");
  const was = await onlyRow<{ kind: string; checks: number; generated: number[] }>(copy, MAKE_PLAIN, [oid]);
  await copy.query(isReferenced ? `DELETE FROM ONLY ${name}` : `TRUNCATE ONLY ${name}`);
  if (isPopulated)
    await pour(pair, `SELECT ${columns ?? ""} FROM ONLY ${name}`, columns ? `${name} (${columns})` : name);
  await copy.query(PUT_BACK, [oid, was.kind, was.checks, isPopulated, was.generated]);
  await copy.query("COMMIT");
}

export async function carrySequences({ live, copy }: Pair, sequences: readonly Relation[]): Promise<void> {
  for (const batch of batchesOf(sequences, AT_ONCE)) {
    const reads = batch.map(({ oid, name }) => `SELECT ${oid}::oid AS oid, last_value, is_called FROM ${name}`);
    await copy.query(
      "SELECT setval(oid, last_value, is_called) FROM json_to_recordset($1) s (oid oid, last_value bigint, is_called boolean)",
      [JSON.stringify(await live.query(reads.join(" UNION ALL ")))],
    );
  }
}

/** Applications store transactions' ids, and rely on later ones being higher. The copy has used fewer. */
export async function carryTransactionId(copy: Link, xid: number): Promise<void> {
  await copy.query(`DO 'BEGIN WHILE txid_current() < ${xid} LOOP ROLLBACK; END LOOP; END'`);
}

const LARGE_OBJECTS = `SELECT oid, concat(lomowner, lomacl, (SELECT sum(hashtextextended(encode(sha256(data), 'hex'), pageno))
  FROM pg_largeobject WHERE loid = m.oid)) AS digest FROM pg_largeobject_metadata m`;
const THIS_DATABASE = "(SELECT oid FROM pg_database WHERE datname = current_database())";

/** Reads all large objects on both servers, and copies those that differ, with their owners and grants. */
export async function carryLargeObjects(pair: Pair): Promise<void> {
  const list = async ({ query }: Link): Promise<Map<number, string>> =>
    new Map((await query<{ oid: number; digest: string }>(LARGE_OBJECTS)).map(({ oid, digest }) => [oid, digest]));
  const [wanted, had] = await Promise.all([list(pair.live), list(pair.copy)]);
  const differing = [...new Set([...wanted.keys(), ...had.keys()])].filter((oid) => wanted.get(oid) !== had.get(oid));
  for (const batch of batchesOf(differing, AT_ONCE)) {
    const among = `= ANY ('{${batch.join()}}')`;
    const dependencies = `pg_shdepend WHERE dbid = ${THIS_DATABASE} AND classid = 'pg_largeobject'::regclass AND objid ${among}`;
    const { oid } = await onlyRow<{ oid: number }>(pair.copy, `SELECT ${THIS_DATABASE} AS oid`);
    for (const [table, columns, rows] of [
      ["pg_largeobject_metadata", "*", `pg_largeobject_metadata WHERE oid ${among}`],
      ["pg_largeobject", "*", `pg_largeobject WHERE loid ${among}`],
      ["pg_shdepend", `${oid}, classid, objid, objsubid, refclassid, refobjid, deptype`, dependencies],
    ] as const) {
      await pair.copy.query(`DELETE FROM ${rows}`);
      await pour(pair, `SELECT ${columns} FROM ${rows}`, table);
    }
  }
}

function pour({ live, copy }: Pair, select: string, into: string): Promise<void> {
  return pipeline(
    live.client.query(copyStreams.to(`COPY (${select}) TO STDOUT ${AS_IT_IS}`)),
    copy.client.query(copyStreams.from(`COPY ${into} FROM STDIN ${AS_IT_IS}`)),
  );
}
