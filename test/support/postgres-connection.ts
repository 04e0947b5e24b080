import type { Connection } from "mysql2/promise";
import type { Client } from "pg";

/** A PostgreSQL client in the shape that the ledger uses. Of several statements, the last one's rows are given. */
export function asConnection(client: Client) {
  async function query(request: string | { sql: string; values?: unknown[] }, given: unknown[] = []) {
    const { sql, values = [] } = typeof request === "string" ? { sql: request, values: given } : request;
    let count = 0;
    const text = values.length > 0 ? sql.replaceAll("?", () => `$${++count}`) : sql;
    return [[await client.query({ text, values, rowMode: "array" })].flat().at(-1)?.rows];
  }
  return { isPostgres: true, query, destroy: () => void client.end().catch(() => {}) } as unknown as Connection;
}
