import { createHash } from "node:crypto";
import type { Connection, RowDataPacket } from "mysql2/promise";

/* Each row follows from its number, so the right data is known without asking any server. */

type Row = [id: number, note: string, digest: string];

const TABLE = "refloat_selftest.numbered";
const BATCH = 250;

function rowOf(id: number): Row {
  return [id, `Row ${id}: größer, 大きい, 🛟`, createHash("sha256").update(String(id)).digest("hex")];
}

export async function createTable(connection: Connection): Promise<void> {
  await connection.query("CREATE DATABASE refloat_selftest");
  await connection.query(
    `CREATE TABLE ${TABLE} (id INT PRIMARY KEY, note VARCHAR(80) CHARACTER SET utf8mb4 NOT NULL, digest BINARY(32) NOT NULL) ENGINE=InnoDB`,
  );
}

/** Adds the rows after `from` up to `to`, in several transactions. */
export async function addRows(connection: Connection, from: number, to: number): Promise<void> {
  for (let done = from; done < to; done += BATCH) {
    const rows = Array.from({ length: Math.min(BATCH, to - done) }, (_, index) => rowOf(done + index + 1));
    const values = rows.map(([id, note, digest]) => [id, note, Buffer.from(digest, "hex")]);
    await connection.query(`INSERT INTO ${TABLE} VALUES ?`, [values]);
  }
}

/** Changes, deletes and adds rows, so that a restore which replays any of it is found out. */
export async function spoilRows(connection: Connection): Promise<void> {
  await connection.query(`UPDATE ${TABLE} SET note = 'spoilt' WHERE id <= 10`);
  await connection.query(`DELETE FROM ${TABLE} WHERE id > 500`);
  await addRows(connection, 9000, 9010);
}

export async function readRows(connection: Connection): Promise<unknown[][]> {
  const sql = `SELECT id, note, LOWER(HEX(digest)) FROM ${TABLE} ORDER BY id`;
  return (await connection.query<RowDataPacket[][]>({ sql, rowsAsArray: true }))[0];
}

/** How the rows differ from the first `count`. Undefined if they are just those. */
export function differenceFrom(count: number, rows: unknown[][]): string | undefined {
  const wrong = rows.findIndex((row, index) => JSON.stringify(row) !== JSON.stringify(rowOf(index + 1)));
  if (wrong < 0 && rows.length === count) return undefined;
  const first = wrong < 0 ? "" : `, and row ${wrong + 1} is missing or not as it was written`;
  return `has ${rows.length} rows where ${count} are right${first}`;
}
