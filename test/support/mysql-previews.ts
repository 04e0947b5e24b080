import { type Connection, createConnection } from "mysql2/promise";
import { expect } from "vitest";
import { PREVIEW_USER } from "../../shared/resources/operations/preview.ts";
import { rows } from "./ledger.ts";
import { clientSocket, type OpenPreview } from "./previews.ts";

/** A shop whose routines would write, read a file or lift the protection, with their definer's privileges. */
export async function createShop(db: Connection) {
  await db.query(`CREATE DATABASE shop;
    CREATE TABLE shop.orders (id INT PRIMARY KEY, item VARCHAR(20));
    INSERT INTO shop.orders VALUES (1, 'rope'), (2, 'Bøje');
    CREATE VIEW shop.items AS SELECT item FROM shop.orders;
    CREATE TRIGGER shop.trim BEFORE INSERT ON shop.orders FOR EACH ROW SET NEW.item = TRIM(NEW.item);
    CREATE FUNCTION shop.total() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM shop.orders);
    CREATE FUNCTION shop.peek() RETURNS TEXT READS SQL DATA RETURN LOAD_FILE('/etc/passwd');
    CREATE PROCEDURE shop.purge_all() DELETE FROM shop.orders;
    CREATE PROCEDURE shop.unlock_all() SET GLOBAL read_only = OFF;
    CREATE PROCEDURE shop.export_all() SELECT * FROM shop.orders INTO OUTFILE 'orders.txt';
    CREATE EVENT shop.nightly ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY DO DELETE FROM shop.orders;
    CREATE USER clerk@localhost IDENTIFIED BY 'Clerks-0wn-password';
    GRANT ALL ON shop.* TO clerk@localhost`);
}

const DENIED = /denied|read-only|you need/i;

/** Tries each way to write or to reach outside, through the socket that the client has. */
export async function expectOnlyReading(preview: OpenPreview) {
  const { socket: socketPath } = await clientSocket(preview);
  const reader = await createConnection({ socketPath, user: PREVIEW_USER });
  const before = await rows(reader, "SELECT * FROM shop.orders");
  for (const sql of [
    "INSERT INTO shop.orders VALUES (9, 'x')",
    "UPDATE shop.orders SET item = 'x'",
    "DROP TABLE shop.orders",
    "CREATE DATABASE more",
    "DROP TRIGGER shop.trim",
    "DROP EVENT shop.nightly",
    "CREATE EVENT shop.soon ON SCHEDULE EVERY 1 SECOND DO DO 1",
    "CALL shop.purge_all()",
    "CALL shop.unlock_all()",
    "CALL shop.export_all()",
    "SET GLOBAL read_only = OFF",
    "SET GLOBAL event_scheduler = ON",
    "START REPLICA",
    "SELECT 1 INTO OUTFILE 'one.txt'",
    "CREATE SERVER far FOREIGN DATA WRAPPER mysql OPTIONS (HOST '127.0.0.1')",
    "INSTALL PLUGIN federated SONAME 'ha_federated.so'",
    "SELECT authentication_string FROM mysql.user",
  ])
    await expect(reader.query(sql), sql).rejects.toThrow(DENIED);
  const [outside] = await rows(reader, "SELECT LOAD_FILE('/etc/passwd'), shop.peek(), @@event_scheduler");
  expect(outside).toEqual([null, null, "OFF"]);
  expect(await rows(reader, "SELECT * FROM shop.orders")).toEqual(before);

  expect(await rows(reader, "SELECT * FROM shop.items")).toEqual(before.map(([, item]) => [item]));
  expect(Number((await rows(reader, "SELECT shop.total()"))[0][0])).toBe(before.length);
  expect(`${await rows(reader, "SHOW CREATE TRIGGER shop.trim")}`).toContain("TRIM(NEW.item)");
  expect(`${await rows(reader, "SHOW CREATE PROCEDURE shop.purge_all")}`).toContain("DELETE FROM shop.orders");
  await reader.end();

  const clerk = createConnection({ socketPath, user: "clerk", password: "Clerks-0wn-password" });
  await expect(clerk).rejects.toThrow(/account is locked/i);
  await expect(createConnection({ socketPath, user: "root" })).rejects.toThrow(/denied|locked/i);
}
