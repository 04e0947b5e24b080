import { poll } from "../../../infra/stack/poll.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import { rows } from "../../support/ledger.ts";
import { DATA_BYTES, ORDER_COLUMNS, ORDER_VALUES } from "../orders.ts";
import type { Mariadb } from "./mariadb.ts";

/** The data is this many tables of one size, so the first is a tenth of it. */
export const TABLES = Array.from({ length: 10 }, (_, index) => `shop.orders_${index}`);

const BYTES_PER_ROW = 1150;
export const ROWS_PER_TABLE = Math.ceil(DATA_BYTES / BYTES_PER_ROW / TABLES.length);

export function fillFirstTable(server: Mariadb) {
  return fill(server, TABLES.slice(0, 1), `SELECT seq, ${ORDER_VALUES} FROM shop.seq_1_to_${ROWS_PER_TABLE}`);
}

/** Copies are quicker to make, and zstd never looks far enough back to gain by them. */
export function fillOtherTables(server: Mariadb) {
  return fill(server, TABLES.slice(1), `SELECT * FROM ${TABLES[0]}`);
}

async function fill(server: Mariadb, tables: string[], select: string) {
  await mapAll(tables, { limit: 2 }, (table) =>
    // With both checks off, MariaDB builds an empty table in bulk.
    query(
      server,
      `CREATE DATABASE IF NOT EXISTS shop; CREATE TABLE ${table} (id BIGINT PRIMARY KEY, ${ORDER_COLUMNS}, KEY (customer));
       SET wsrep_on = OFF, sql_log_bin = 0, unique_checks = 0, foreign_key_checks = 0; INSERT INTO ${table} ${select}`,
    ),
  );
  await checkpoint(server);
}

/** Changes a row on one page in fifty, picked anew for each round. A page holds 14 rows. */
export async function scatterChanges(server: Mariadb, round: number) {
  await mapAll(TABLES.entries(), { limit: 2 }, ([index, table]) => {
    const ids = `SELECT 1 + FLOOR(RAND(${1000 * round + index}) * ${ROWS_PER_TABLE}) AS id FROM shop.seq_1_to_${Math.round(ROWS_PER_TABLE / 14 / 50)}`;
    return query(
      server,
      `SET wsrep_on = OFF, sql_log_bin = 0; UPDATE (${ids}) picked JOIN ${table} USING (id) SET reference = UUID()`,
    );
  });
  await checkpoint(server);
}

/** Afterwards a backup carries no redo log of earlier writes. */
async function checkpoint(server: Mariadb) {
  await query(server, "SET GLOBAL innodb_max_dirty_pages_pct = 0");
  await poll("a checkpoint", async () => {
    const [[, age]] = await query(server, "SHOW STATUS LIKE 'Innodb_checkpoint_age'");
    return Number(age) < 100_000;
  });
  await query(server, "SET GLOBAL innodb_max_dirty_pages_pct = DEFAULT");
}

export function checksums(server: Mariadb) {
  return mapAll(TABLES, { limit: 2 }, (table) => query(server, `CHECKSUM TABLE ${table}`));
}

async function query(server: Mariadb, sql: string) {
  const connection = await server.connect();
  return rows(connection, sql).finally(() => connection.destroy());
}
