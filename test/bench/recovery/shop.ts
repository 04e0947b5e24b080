import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { volumeFolder } from "../../../workers/platform/local/layout.ts";
import { rows } from "../../support/ledger.ts";
import { archivingTo, operationsOn } from "../../support/operations.ts";
import type { World } from "../../support/world.ts";
import { fillOrders } from "../orders.ts";

export type Shop = Awaited<ReturnType<typeof openShop>>;

/** Each payment is one transaction, which inserts a row and updates one of 20,000 accounts. */
const PAYMENTS = `
  CREATE TABLE shop.accounts (id INT PRIMARY KEY, balance DECIMAL(12, 2), changed DATETIME(6))
    AS SELECT n AS id, 0 AS balance, NOW(6) AS changed FROM shop.numbers;
  CREATE TABLE shop.payments (id BIGINT AUTO_INCREMENT PRIMARY KEY, account INT, amount DECIMAL(8, 2),
    paid DATETIME(6), reference CHAR(36), KEY (account));
  CREATE PROCEDURE shop.pay(remaining INT) WHILE remaining > 0 DO
    SET @account = 1 + FLOOR(RAND() * 20000), @amount = ROUND(RAND() * 500, 2), remaining = remaining - 1;
    START TRANSACTION;
    INSERT INTO shop.payments VALUES (NULL, @account, @amount, NOW(6), UUID());
    UPDATE shop.accounts SET balance = balance + @amount, changed = NOW(6) WHERE id = @account;
    COMMIT;
  END WHILE`;

const durability = (level: 0 | 1) => `SET GLOBAL sync_binlog = ${level}, innodb_flush_log_at_trx_commit = ${level}`;

export const CHECKSUMS = "CHECKSUM TABLE shop.orders, shop.accounts, shop.payments";

/** A database with a backup of `bytes`, then `transactions` payments, then a mistake that drops them. */
export async function openShop(world: World, name: string, size: { bytes: number; transactions: number }) {
  await world.createMysql(name, archivingTo("s3"));
  const operations = operationsOn(world, name, { timeoutMs: 3_600_000 });
  const loader = await world.mysql(name);
  await fillOrders(loader, size.bytes);
  await loader.query(PAYMENTS);
  const backup = await operations.backUp("s3");

  const client = await world.mysql(name);
  await client.query("FLUSH BINARY LOGS");
  const [[file]] = await rows(client, "SHOW BINARY LOG STATUS");
  await client.query(`${durability(0)}; CALL shop.pay(?); ${durability(1)}; FLUSH BINARY LOGS`, [size.transactions]);
  const binlog = join(world.home, `${name}.binlog`);
  copyFileSync(join(volumeFolder(world.home, "mysql", world.id(name)), "data", file), binlog);
  const checksums = await rows(client, CHECKSUMS);
  await client.query("DROP TABLE shop.payments");
  const [[uuid, executed]] = await rows(client, "SELECT @@server_uuid, @@global.gtid_executed");
  const mistake = `${uuid}:${GtidSet.parse(executed).size}`;

  return { name, operations, backup, checksums, mistake, binlog, login: await world.login(name) };
}
