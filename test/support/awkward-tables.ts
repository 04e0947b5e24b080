import type { Connection } from "mysql2/promise";
import { rows } from "./ledger.ts";

/** As SQL and `spec.tables` both write them. */
export const AWKWARD = "`läger.1`.`we``ird? 表.x`";
export const AWKWARD_RESTORED = "`läger.1`.`we``ird? 表.x_restored`";

/** A table with every sort of column and the values that a dump gets wrong, tied to others by a key and a trigger. */
export async function createAwkwardTables(connection: Connection) {
  const [[version]] = await rows(connection, "SELECT VERSION()");
  const mariadb = version.includes("MariaDB");
  const ownColumns = mariadb ? "own UUID DEFAULT UUID(), ip INET6 DEFAULT '::1'" : "KEY computed ((d * 2))";
  await connection.query(`SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '+05:30';
    CREATE DATABASE \`läger.1\` COLLATE utf8mb4_bin; USE \`läger.1\`;
    CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
    CREATE TABLE audit (id INT AUTO_INCREMENT PRIMARY KEY);
    CREATE TABLE ${AWKWARD} (
      id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, parent INT, \`a\`\`b.c?\` VARBINARY(20), big LONGBLOB,
      l VARCHAR(9) CHARSET latin1, u TEXT CHARSET utf8mb4, w VARCHAR(9) CHARSET utf16, f FLOAT, d DOUBLE,
      n DECIMAL(65,30), bits BIT(64), e ENUM('', 'x'), s SET('a', 'b'), y YEAR, t TIME(6), dt DATETIME(6),
      ts TIMESTAMP(6) NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), j JSON, g GEOMETRY,
      hidden INT INVISIBLE DEFAULT 7, kept INT AS (parent + 1) STORED, derived INT AS (parent + 2) VIRTUAL,
      ${ownColumns}, KEY (derived), CONSTRAINT positive CHECK (parent > 0),
      CONSTRAINT to_parent FOREIGN KEY (parent) REFERENCES parent (id));
    CREATE TRIGGER noted AFTER INSERT ON ${AWKWARD} FOR EACH ROW INSERT INTO audit VALUES (NULL);
    INSERT INTO ${AWKWARD} (id, parent, \`a\`\`b.c?\`, big, l, u, w, f, d, n, bits, e, s, y, t, dt, ts, j, g, hidden) VALUES
      (0, 1, X'00FF275C0A1A', REPEAT(RANDOM_BYTES(1000), 2000), X'81E9', '😀 ''\\\\', '😀', 16777217 / 3e0, 1e0 / 3e0,
       '-12345678901234567890123456789012345.123456789012345678901234567891', ~0, 'nonsense', 'a,b', 0, '-838:59:59',
       '2026-02-30 01:02:03.000004', '2026-03-29 02:30:00.999999',
       JSON_OBJECT('money', 1.10, 'at', TIMESTAMP '2026-01-02 03:04:05.6', 'most', 18446744073709551615),
       ST_GeomFromText('LINESTRING(0.1 0.30000000000000004, 50 8)', 4326), 42),
      (5, NULL, '', '', '', '', '', -3.4028234e38, -0e0, 0, 0, '', '', 2155, 0, '0000-00-00', '0000-00-00', 'null', NULL, NULL);
    INSERT INTO ${AWKWARD} (id) VALUES (6), (900); DELETE FROM ${AWKWARD} WHERE id = 900;
    CREATE TABLE digits (n INT PRIMARY KEY); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    SET sql_mode = DEFAULT, time_zone = DEFAULT`);
}

/** Every value as bytes, with floats at their full width and the types inside JSON. */
export function readAwkward(connection: Connection, table: string) {
  const exact = `f + 0e0, CAST(d AS CHAR), HEX(l), HEX(w), e + 0, UNIX_TIMESTAMP(ts), HEX(g), hidden,
    JSON_TYPE(JSON_EXTRACT(j, '$.money')), JSON_TYPE(JSON_EXTRACT(j, '$.at'))`;
  const sql = `SELECT x.*, ${exact} FROM ${table} x ORDER BY id`;
  const typeCast = (field: { buffer(): Buffer | null }) => field.buffer()?.toString("latin1");
  return connection.query({ sql, rowsAsArray: true, typeCast }).then(([found]) => found as string[][]);
}

/** Adds `läger.1`.many, whose rows fill more than one slice and many batches. */
export async function createManyRows(connection: Connection) {
  await connection.query(`USE \`läger.1\`; CREATE TABLE many (id INT PRIMARY KEY, note CHAR(32));
    INSERT INTO many SELECT id - 500, MD5(id) FROM (SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n AS id
      FROM digits a, digits b, digits c, digits d, digits e) ids;
    INSERT INTO many SELECT n + 200000, NULL FROM digits`);
}
