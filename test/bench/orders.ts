import type { Connection } from "mysql2/promise";
import { rows } from "../support/ledger.ts";

export const DATA_BYTES = Number(process.env.REFLOAT_BENCH_GB ?? 2) * 1e9;

export const ORDER_COLUMNS =
  "customer INT, placed DATETIME, total DECIMAL(8, 2), reference CHAR(36), details VARCHAR(2000)";

/** Rows of about 1 kB: numbers, a time, hashes that hardly compress, and prose that does. */
export const ORDER_VALUES = `FLOOR(RAND() * 1e6), NOW() - INTERVAL RAND() * 3e7 SECOND, RAND() * 500, UUID(),
  CONCAT('{"payment":"', HEX(RANDOM_BYTES(100)), '","signature":"', TO_BASE64(RANDOM_BYTES(120)), '","note":"',
    REPEAT(ELT(1 + RAND() * 2, 'Leave the parcel with a neighbour. ', 'Ring twice, the bell is faint here. ', 'Gift wrap, and no price on the slip. '), 15), '"}')`;

/** Grows `shop.orders` on MySQL until its file has this size. It turns the connection's binlog off. */
export async function fillOrders(connection: Connection, bytes: number) {
  await connection.query(`SET sql_log_bin = 0, cte_max_recursion_depth = 20000; CREATE DATABASE IF NOT EXISTS shop;
    CREATE TABLE IF NOT EXISTS shop.orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, ${ORDER_COLUMNS});
    CREATE TABLE IF NOT EXISTS shop.numbers AS WITH RECURSIVE seq (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM seq WHERE n < 20000) SELECT n FROM seq`);
  const size = "SELECT file_size FROM information_schema.innodb_tablespaces WHERE name = 'shop/orders'";
  while (Number((await rows(connection, size))[0][0]) < bytes)
    await connection.query(`INSERT INTO shop.orders SELECT NULL, ${ORDER_VALUES} FROM shop.numbers`);
}
