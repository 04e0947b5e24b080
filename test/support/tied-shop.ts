import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import type { Connection } from "mysql2/promise";
import { onTestFinished } from "vitest";

/** A schema with cascades, triggers, views, routines and events, made under several settings. */
const TIED_SHOP = `
  CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci; USE shop;
  CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(20), tier ENUM('a b', 'it''s') COLLATE utf8mb4_bin);
  CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, customer INT, total INT, note VARCHAR(20), follows INT,
    CONSTRAINT positive CHECK (total >= 0), CHECK (total < 1000000),
    FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE,
    CONSTRAINT \`größe\` FOREIGN KEY (follows) REFERENCES orders (id) ON DELETE SET NULL ON UPDATE RESTRICT);
  CREATE TABLE items (id INT AUTO_INCREMENT PRIMARY KEY, \`order\` INT, sku INT,
    FOREIGN KEY (\`order\`) REFERENCES orders (id) ON DELETE CASCADE, KEY sku (sku));
  CREATE TABLE audit (id INT PRIMARY KEY);
  CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n;
  CREATE TRIGGER z_first BEFORE INSERT ON shop.orders FOR EACH ROW SET NEW.total = twice(NEW.total);
  CREATE TRIGGER a_second BEFORE INSERT ON orders FOR EACH ROW BEGIN SET NEW.total = NEW.total + 1; END;
  SET @mode = @@sql_mode, sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT', NAMES latin1;
  CREATE DEFINER = owner@localhost TRIGGER "on" AFTER INSERT /* on */ ON "orders" FOR EACH ROW
    INSERT INTO shop.audit SELECT NEW.id FROM DUAL WHERE 'é' || '?' <> '';
  CREATE DEFINER = owner@localhost PROCEDURE empty_orders() DELETE FROM shop."orders" WHERE note = 'é;';
  SET sql_mode = @mode, NAMES utf8mb4;
  CREATE TRIGGER tidy AFTER DELETE ON orders FOR EACH ROW SET @gone = 1; DO 0;
  CREATE VIEW totals AS SELECT customer, SUM(total) AS total, 'ü' AS mark FROM orders GROUP BY customer;
  CREATE DEFINER = owner@localhost VIEW big AS SELECT * FROM totals WHERE total > 5;
  CREATE VIEW doubled AS SELECT twice(total) AS total FROM orders;
  SET time_zone = '+02:00';
  CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01 03:00:00' COMMENT 'ENABLE' DO CALL empty_orders();
  SET time_zone = DEFAULT;
  CREATE PROCEDURE later() SELECT 1;
  ALTER DATABASE shop COLLATE utf8mb4_general_ci;
  CREATE PROCEDURE other() SELECT 2;
  ALTER DATABASE shop COLLATE utf8mb4_unicode_ci;
  INSERT INTO customers VALUES (1, 'Ada', 'a b'), (2, 'Bo', NULL);
  INSERT INTO orders (customer, total) VALUES (1, 1), (1, 2), (2, 3);
  INSERT INTO items (\`order\`, sku) VALUES (1, 7), (2, 8), (3, 9);
  GRANT SELECT, UPDATE (note) ON shop.orders TO clerk@localhost;
  GRANT EXECUTE ON PROCEDURE shop.later TO clerk@localhost;`;

/** The accounts that the shop names. */
const SHOP_ACCOUNTS = `DROP USER IF EXISTS owner@localhost, clerk@localhost;
  CREATE USER owner@localhost, clerk@localhost; GRANT ALL ON shop.* TO owner@localhost;`;

/** One line at a time, since MySQL keeps the semicolon of a definition that another statement follows. */
export async function createTiedShop(connection: Connection) {
  for (const line of `${SHOP_ACCOUNTS}${TIED_SHOP}`.split(";\n")) await connection.query(line);
}

/** What the stock program dumps of the shop. Events count as disabled. */
export async function dumpShop(program: string, login: string[]): Promise<string> {
  const options = ["--routines", "--triggers", "--events", "--skip-comments", "--loose-set-gtid-purged=OFF"];
  const { stdout } = await execa(program, ["--no-defaults", ...login, ...options, "--databases", "shop"], {
    encoding: "latin1",
  });
  return stdout.replaceAll("PRESERVE ENABLE", "PRESERVE DISABLE");
}

/** A client that commits an order with an item again and again, and sees that keys and triggers act on each. */
export function keepOrdering(connection: Connection) {
  const [faults, ids] = [[] as string[], [] as number[]];
  let going = true;
  const first = async (sql: string) => ((await connection.query(sql))[0] as Record<string, number>[])[0];
  async function order() {
    await connection.query("BEGIN");
    await connection.query("INSERT INTO shop.orders (customer, total) VALUES (1, 10)");
    const { id, total, audited } =
      await first(`SELECT id, total, (SELECT COUNT(*) FROM shop.audit a WHERE a.id = o.id) AS audited
      FROM shop.orders o WHERE id = LAST_INSERT_ID()`);
    if (total !== 21 || audited !== 1) faults.push(`order ${id} missed a trigger`);
    await connection.query(`INSERT INTO shop.items (\`order\`) VALUES (${id})`);
    await connection.query("COMMIT");
    ids.push(id);
    for (const stray of ["shop.items (`order`) VALUES (-1)", "shop.orders (customer, total) VALUES (-1, 1)"]) {
      const code = await connection.query(`INSERT INTO ${stray}`).then(
        () => "no error",
        (error) => error.code,
      );
      if (!code.startsWith("ER_NO_REFERENCED_ROW")) faults.push(`${stray}: ${code}`);
    }
  }
  const running = (async () => {
    while (going) {
      await order().catch(async (error) => {
        faults.push(error.message);
        await connection.query("ROLLBACK");
      });
      await sleep(1);
    }
  })();
  onTestFinished(async () => {
    going = false;
    await running;
  });
  return {
    ids,
    async stop() {
      going = false;
      await running;
      await connection.end();
      return faults;
    },
  };
}
