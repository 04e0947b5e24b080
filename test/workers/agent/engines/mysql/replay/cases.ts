import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { TemporaryTableLost } from "../../../../../../workers/agent/engines/mysql/replay/exact-replay.ts";
import { holdBackEvents, remarksOn } from "../../../../../../workers/agent/engines/mysql/restore/before-serving.ts";
import type { Engine, Rig } from "./rig.ts";
import { startRig } from "./rig.ts";

const ORDERS = "CREATE TABLE o (id INT PRIMARY KEY, n INT); INSERT INTO o VALUES (1, 1), (2, 2), (3, 3)";
const FAMILY = `${ORDERS}; CREATE TABLE line (id INT PRIMARY KEY, o INT, n INT, FOREIGN KEY (o) REFERENCES o (id) ON DELETE SET NULL);
  INSERT INTO line VALUES (1, 1, 0), (2, 2, 0)`;
const asText = (sql: string) => `SET binlog_format = STATEMENT; ${sql}; SET binlog_format = ROW`;

/** Each: the schema, the transaction that is skipped, what follows it, and the refusal or else the rows of `o`. */
const SKIPS: [string, string, string, string, RegExp | number[][]][] = [
  [
    "a dropped column, and a later row",
    "CREATE TABLE u (id INT PRIMARY KEY, phone TEXT, email TEXT)",
    "ALTER TABLE u DROP phone",
    "INSERT INTO u VALUES (1, 'a@example.com'); INSERT INTO u VALUES (2, 'b@example.com')",
    /:\d+-\d+ wrote to \w+\.u, whose definition/,
  ],
  [
    "an update, and another of its rows",
    ORDERS,
    "UPDATE o SET n = 0",
    "UPDATE o SET n = n - 1 WHERE id = 2",
    /rows of \w+\.o .*\(id=2\)/,
  ],
  [
    "an update of a row with a key of text and a negative number",
    "CREATE TABLE k (a VARCHAR(300), b MEDIUMINT, n INT, PRIMARY KEY (a, b)); INSERT INTO k VALUES ('thé', -4, 1)",
    "UPDATE k SET n = 0",
    "DELETE FROM k",
    /\(a="thé" and b=-4\)/,
  ],
  [
    "an update, and another with minimal images",
    `${ORDERS}; SET binlog_row_image = MINIMAL`,
    "UPDATE o SET n = 0 WHERE id = 2",
    "UPDATE o SET n = n - 1 WHERE id = 2; SET binlog_row_image = FULL",
    /\(id=2\)/,
  ],
  [
    "a delete, and an update of every row",
    ORDERS,
    "DELETE FROM o WHERE id = 1",
    "UPDATE o SET n = n + 1",
    /several rows of \w+\.o/,
  ],
  [
    "a delete, and its key taken again",
    ORDERS,
    "DELETE FROM o WHERE id = 1",
    "INSERT INTO o VALUES (1, 9)",
    /Duplicate entry '1'/,
  ],
  [
    "a cascade, and an update of the child",
    FAMILY,
    "DELETE FROM o WHERE id = 1",
    "UPDATE line SET n = 1 WHERE id = 1",
    /rows of \w+\.line/,
  ],
  ["an update, and the table renamed", ORDERS, "UPDATE o SET n = 0", "RENAME TABLE o TO p", /RENAME TABLE on \w+\.o/],
  ["a dropped table that is made again", ORDERS, "DROP TABLE o", "CREATE TABLE o (id INT)", /CREATE TABLE on \w+\.o/],
  [
    "a dropped column, and a copy of the table",
    ORDERS,
    "ALTER TABLE o DROP n",
    "CREATE TABLE p LIKE o",
    /CREATE TABLE on \w+\.o/,
  ],
  [
    "a dropped trigger, and a later row",
    "CREATE TABLE t (n INT); CREATE TRIGGER twice BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 2 * NEW.n",
    "DROP TRIGGER twice",
    "INSERT INTO t VALUES (4)",
    /wrote to \w+\.t/,
  ],
  [
    "a statement in text, and a later row",
    ORDERS,
    asText("UPDATE o SET n = 0 WHERE id = 1"),
    "UPDATE o SET n = n + 1 WHERE id = 1",
    /cannot be told/,
  ],
  [
    "an update, and a statement in text that reads it through a view",
    `${ORDERS}; CREATE VIEW v AS SELECT * FROM o; CREATE TABLE p LIKE o`,
    "UPDATE o SET n = 0",
    asText("INSERT INTO p SELECT * FROM v"),
    /may reach any table/,
  ],
  [
    "a delete, and the table rebuilt",
    ORDERS,
    "DELETE FROM o WHERE id < 3",
    "CREATE TABLE p LIKE o; INSERT INTO p SELECT * FROM o; DROP TABLE o; RENAME TABLE p TO o",
    /DROP TABLE on \w+\.o/,
  ],
  [
    "a function's change, and a row whose trigger calls it",
    `CREATE TABLE s (n INT); CREATE FUNCTION five() RETURNS INT DETERMINISTIC RETURN 5;
      CREATE TRIGGER fill BEFORE INSERT ON s FOR EACH ROW SET NEW.n = five()`,
    "DROP FUNCTION five; CREATE FUNCTION five() RETURNS INT DETERMINISTIC RETURN 0",
    "INSERT INTO s VALUES (1)",
    /wrote to \w+\.s/,
  ],
  [
    "an update, and another through a MERGE table",
    "CREATE TABLE part (id INT PRIMARY KEY, n INT) ENGINE = MyISAM; INSERT INTO part VALUES (1, 1); CREATE TABLE whole (id INT PRIMARY KEY, n INT) ENGINE = MERGE UNION = (part)",
    "UPDATE part SET n = 0",
    "UPDATE whole SET n = n + 1",
    /through \w+\.whole/,
  ],
  [
    "an emptied partition, and a new row",
    `${ORDERS}; ALTER TABLE o PARTITION BY HASH (id) PARTITIONS 2`,
    "ALTER TABLE o TRUNCATE PARTITION p1",
    "INSERT INTO o VALUES (4, 4)",
    [
      [1, 1],
      [2, 2],
      [3, 3],
      [4, 4],
    ],
  ],
  [
    "a delete, and writes to other rows",
    ORDERS,
    "DELETE FROM o WHERE id < 3",
    "INSERT INTO o VALUES (4, 4); ALTER TABLE o ADD m INT DEFAULT 0 FIRST; UPDATE o SET n = 9 WHERE id = 3",
    [
      [0, 1, 1],
      [0, 2, 2],
      [0, 3, 9],
      [0, 4, 4],
    ],
  ],
  [
    "a truncation, and a new row",
    ORDERS,
    "TRUNCATE o",
    "INSERT INTO o VALUES (4, 4)",
    [
      [1, 1],
      [2, 2],
      [3, 3],
      [4, 4],
    ],
  ],
  [
    "an index, and an update",
    ORDERS,
    "ALTER TABLE o ADD INDEX (n, id), ALGORITHM = INPLACE",
    "UPDATE o SET n = 0",
    [
      [1, 0],
      [2, 0],
      [3, 0],
    ],
  ],
  [
    "an update of a parent, and one of its child",
    FAMILY,
    "UPDATE o SET n = 0",
    "UPDATE line SET n = 1",
    [
      [1, 1],
      [2, 2],
      [3, 3],
    ],
  ],
];

/** What a replay must get right on either engine. */
export function replayCases(engine: Engine) {
  let rig: Rig;
  let schemas = 0;
  beforeAll(async () => {
    rig = await startRig(engine);
  });
  afterAll(() => rig?.stop());

  /** Each test works in a database of its own, which both servers then use. */
  async function begin(sql: string) {
    const schema = `shop${++schemas}`;
    await rig.commit(`CREATE DATABASE ${schema} CHARACTER SET utf8mb4; USE ${schema}; ${sql}`);
    await rig.replay();
    await rig.copy.sql(`USE ${schema}`);
    return schema;
  }

  test.each(SKIPS)("skipping %s", async (_, schema, skipped, later, expected) => {
    await begin(schema);
    const skip = await rig.commit(skipped);
    await rig.commit(later);
    if (expected instanceof RegExp) return expect(rig.replay(skip)).rejects.toThrow(expected);
    await rig.replay(skip);
    expect(await rig.copy.sql("SELECT * FROM o ORDER BY id")).toEqual(expected);
  });

  test("a later replay on the same copy knows what an earlier one skipped, also in compressed events", async () => {
    const compression =
      engine === "mysql"
        ? "SESSION binlog_transaction_compression"
        : "GLOBAL log_bin_compress_min_len = 10, GLOBAL log_bin_compress";
    await begin(`${ORDERS}; SET ${compression} = ON`);
    const skip = await rig.commit("UPDATE o SET n = 0");
    const state = await rig.replay(skip);
    await rig.commit(`UPDATE o SET n = 5 WHERE id = 3; SET ${compression} = OFF`);
    await expect(rig.replay(skip, state)).rejects.toThrow("(id=3)");
  });

  test("the two halves of an XA transaction are skipped together or not at all", async () => {
    await begin(ORDERS);
    const xa = (id: string) =>
      rig.commit(`XA START '${id}'; DELETE FROM o WHERE id = ${id}; XA END '${id}'; XA PREPARE '${id}'`);
    await rig.replay((await xa("1")).union(await rig.commit("XA COMMIT '1'")));
    expect(await rig.copy.sql("SELECT COUNT(*) FROM o")).toEqual([[3]]);
    await xa("2");
    await expect(rig.replay(await rig.commit("XA COMMIT '2'"))).rejects.toThrow("two halves");

    expect(await remarksOn(rig.copy.server, {})).toContainEqual(
      expect.stringMatching(/hold their locks: '2'\. End each with XA COMMIT/),
    );
    await rig.copy.sql("XA COMMIT '2'");
  });

  test("a temporary table outlives rotations and a scheduled event, and is missed by the next replay", async () => {
    await begin(ORDERS);
    const session = await rig.source.connect();
    onTestFinished(() => session.destroy());
    await session.query(
      `USE shop${schemas}; SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE event (id INT); INSERT INTO event VALUES (4)`,
    );
    await rig.commit(
      "FLUSH BINARY LOGS; CREATE EVENT e ON SCHEDULE EVERY 1 YEAR DISABLE DO SELECT 1; FLUSH BINARY LOGS",
    );
    await session.query("INSERT INTO o SELECT id, 0 FROM event");

    const state = await rig.replay();
    expect(await rig.copy.sql("SELECT * FROM o WHERE id = 4")).toEqual([[4, 0]]);
    await session.query("INSERT INTO o SELECT id + 1, 0 FROM event; DROP TEMPORARY TABLE event");
    await expect(rig.replay(undefined, state)).rejects.toThrow(TemporaryTableLost);
  });

  test("a MEMORY table stays empty, follows its DDL, and gives its lost rows to no other table", async () => {
    await begin(`${ORDERS}; CREATE TABLE m (id INT PRIMARY KEY, n INT) ENGINE = MEMORY; INSERT INTO m VALUES (1, 1)`);
    await rig.copy.sql("TRUNCATE m");
    await rig.commit(`UPDATE m SET n = 2; UPDATE o SET n = 2; RENAME TABLE m TO cache;
      ALTER TABLE cache ADD more INT; UPDATE cache SET n = 3`);
    await rig.replay();
    expect(
      await rig.copy.sql("SELECT n FROM o WHERE id = 1 UNION ALL SELECT COUNT(more) + COUNT(*) FROM cache"),
    ).toEqual([[2], [0]]);

    await rig.commit(asText("INSERT INTO o SELECT id + 10, n FROM cache"));
    await expect(rig.replay()).rejects.toThrow(/rows of the MEMORY table \w+\.cache/);
    await rig.commit("ALTER TABLE cache ENGINE = InnoDB");
    await expect(rig.replay()).rejects.toThrow(/rows of the MEMORY table \w+\.cache/);
  });

  const withLostRows = async (more: string) => {
    await begin(
      `${ORDERS}; CREATE TABLE online (id INT PRIMARY KEY, n INT) ENGINE = MEMORY; INSERT INTO online VALUES (1, 10); ${more}`,
    );
    await rig.copy.sql("TRUNCATE online");
  };

  test("a MEMORY table gets its grants, loses its trigger, and may be replaced or emptied and then used", async () => {
    await withLostRows(
      "CREATE USER bob; ALTER TABLE o ADD online INT; CREATE TRIGGER wipe AFTER INSERT ON online FOR EACH ROW DELETE FROM o WHERE id < 0",
    );
    await rig.commit(`GRANT SELECT ON online TO bob; DROP TRIGGER wipe;
      ${asText("UPDATE o SET n = 5, online = 1; DELETE FROM online; INSERT INTO online VALUES (9, 9); INSERT INTO o (id, n) SELECT * FROM online")};
      ${engine === "mysql" ? "DROP TABLE online; CREATE" : "CREATE OR REPLACE"} TABLE online (id INT); INSERT INTO online VALUES (7)`);
    await rig.replay();

    for (const sql of ["SHOW GRANTS FOR bob", "SHOW TRIGGERS", "SELECT * FROM o", "SELECT * FROM online"])
      expect(await rig.copy.sql(sql)).toEqual(await rig.source.sql(sql));
  });

  test.each([
    ["a join", "DO 1", "DELETE o FROM online JOIN o USING (id)"],
    ["a view", "CREATE VIEW seen AS SELECT * FROM online", "INSERT INTO o SELECT id + 10, n FROM seen"],
  ])("the lost rows of a MEMORY table are not read through %s", async (_, more, statement) => {
    await withLostRows(more);
    await rig.commit(asText(statement));
    await expect(rig.replay()).rejects.toThrow("rows of the MEMORY table");
    await rig.copy.sql("DROP TABLE online");
  });

  test("an overdue event is disabled and keeps its definer, and others are left alone", async () => {
    const schema = await begin("CREATE USER 'ann@home'@'%'");
    await rig.copy.sql(`SET time_zone = '+05:00', timestamp = UNIX_TIMESTAMP() - 3600;
      CREATE DEFINER = 'ann@home'@'%' EVENT late ON SCHEDULE AT NOW() + INTERVAL 50 MINUTE DO SELECT 1;
      SET time_zone = '-05:00'; CREATE EVENT soon ON SCHEDULE AT NOW() + INTERVAL 2 HOUR DO SELECT 1;
      CREATE EVENT often ON SCHEDULE EVERY 1 MINUTE DO SELECT 1; SET timestamp = DEFAULT`);

    expect(await holdBackEvents(rig.copy.server.session)).toEqual([`${schema}.late`]);
    expect(
      await rig.copy.sql(
        `SELECT event_name, status, definer FROM information_schema.events WHERE event_schema = '${schema}' ORDER BY 1`,
      ),
    ).toEqual([
      ["late", "DISABLED", "ann@home@%"],
      ["often", "ENABLED", "root@localhost"],
      ["soon", "ENABLED", "root@localhost"],
    ]);
  });

  return () => rig;
}
