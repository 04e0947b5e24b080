import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { poll } from "../../../../../../infra/stack/poll.ts";
import { PRIVILEGES } from "../../../../../../shared/engines/mysql/privileges.ts";
import { diceFor } from "../../../../../faults/dice.ts";
import { AWKWARD, createAwkwardTables, readAwkward } from "../../../../../support/awkward-tables.ts";
import { startUndoRig, type UndoRig } from "./rig.ts";

const SHOP = `
  CREATE TABLE customer (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, tier INT, note TEXT,
    touched TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6));
  CREATE TABLE orders (id INT PRIMARY KEY, customer INT, total DECIMAL(8,2),
    FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE ON UPDATE CASCADE);
  CREATE TABLE line (orders INT, n INT, PRIMARY KEY (orders, n), FOREIGN KEY (orders) REFERENCES orders (id) ON DELETE CASCADE);
  CREATE TABLE tag (orders INT, word CHAR(3), FOREIGN KEY (orders) REFERENCES orders (id) ON DELETE CASCADE);
  CREATE TABLE ticket (id INT PRIMARY KEY, email VARCHAR(40),
    touched TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6),
    FOREIGN KEY (email) REFERENCES customer (email) ON DELETE SET NULL ON UPDATE SET NULL);
  CREATE TABLE remark (id INT PRIMARY KEY, orders INT, reply INT,
    FOREIGN KEY (orders) REFERENCES orders (id) ON DELETE CASCADE, FOREIGN KEY (reply) REFERENCES remark (id) ON DELETE CASCADE);
  CREATE TABLE audit (id INT AUTO_INCREMENT PRIMARY KEY, what VARCHAR(20));
  INSERT INTO customer (id, email, tier) VALUES (1, 'ann@x', 1), (2, 'bob@x', 1), (3, 'cy@x', 2);
  INSERT INTO orders VALUES (10, 1, 9.5), (11, 1, 3), (20, 2, 7), (30, 3, 1);
  INSERT INTO line VALUES (10, 1), (10, 2), (11, 1), (20, 1), (30, 1);
  INSERT INTO tag VALUES (10, 'new'), (10, 'new'), (20, 'old');
  INSERT INTO ticket (id, email) VALUES (1, 'ANN@x'), (2, 'bob@x');
  INSERT INTO remark VALUES (5, 10, NULL), (3, 10, 5), (7, 30, 3), (8, 20, NULL), (9, 20, 9);
  CREATE TRIGGER added AFTER INSERT ON customer FOR EACH ROW INSERT INTO audit (what) VALUES ('added');
  CREATE TRIGGER edited BEFORE UPDATE ON customer FOR EACH ROW INSERT INTO audit (what) VALUES ('edited');
  CREATE TRIGGER gone AFTER DELETE ON customer FOR EACH ROW INSERT INTO audit (what) VALUES ('gone');
  CREATE TRIGGER unordered AFTER DELETE ON orders FOR EACH ROW INSERT INTO audit (what) VALUES ('unordered');
  CREATE VIEW spent AS SELECT customer, SUM(total) AS total FROM orders GROUP BY customer;
  CREATE PROCEDURE forget(who INT) DELETE FROM customer WHERE id = who`;

const numbers = (digits: number) => {
  const places = Array.from({ length: digits }, (_, at) => at);
  const digit =
    "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
  return `(SELECT ${places.map((at) => `d${at}.n * ${10 ** at}`).join(" + ")} AS n FROM ${places.map((at) => `${digit} d${at}`)}) numbers`;
};

describe.each(["mysql", "mariadb"] as const)("on %s", (engine) => {
  let rig: UndoRig;
  beforeAll(async () => {
    rig = await startUndoRig(engine);
  });
  afterAll(() => rig?.stop());

  const fresh = (sql: string) => rig.db.query(`DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop; ${sql}`);
  /** An undo leaves the counters of AUTO_INCREMENT where they are. */
  const dump = async () => {
    const options = [
      "--routines",
      "--skip-dump-date",
      "--skip-extended-insert",
      ...(engine === "mysql" ? ["--set-gtid-purged=OFF"] : []),
    ];
    const text = await rig.client("mysqldump", [...options, "shop"]);
    // A table without a key has no order.
    return text
      .replace(/ AUTO_INCREMENT=\d+/g, "")
      .replace(/(^INSERT INTO `tag`.*\n)+/gm, (rows) => rows.split("\n").sort().join("\n"));
  };
  const kinds = ({ conflicts }: { conflicts: { table: string; key: object; kind: string }[] }) =>
    conflicts.map(({ table, key, kind }) => `${table} ${Object.values(key)} ${kind}`).sort();

  test("what a parent's DELETE or a change of its key cascaded to comes back, and no trigger fires twice", async () => {
    await fresh(SHOP);
    await rig.backUp();
    await rig.db.query("INSERT INTO line VALUES (11, 2)");
    const before = await dump();

    const deleted = await rig.commit("CALL forget(1)");
    expect(await rig.sql("SELECT COUNT(*) FROM remark")).toEqual([[2]]);
    const damaged = await dump();
    const undone = await rig.undo(deleted);
    expect(undone).toMatchObject({
      why: expect.stringContaining("cascade"),
      counts: { inserted: 12, updated: 1, deleted: 1, conflicts: 0 },
    });
    expect(await dump()).toBe(before);
    await rig.undo(undone.loggedAs);
    expect(await dump()).toBe(damaged);
    await rig.client("mysql", [], (await rig.undo(deleted, { mode: "Sql" })).script);
    expect(await dump()).toBe(before);

    const moved = await rig.commit(
      "BEGIN; UPDATE orders SET total = 0 WHERE id = 30; UPDATE customer SET id = 33 WHERE id = 3; COMMIT",
    );
    expect(await rig.undo(moved)).toMatchObject({ why: undefined, applied: true });
    expect(await dump()).toBe(before);

    const renamed = await rig.commit("UPDATE customer SET email = 'robert@x' WHERE id = 2");
    await rig.db.query("INSERT INTO orders VALUES (21, 2, 1)");
    const emptied = await rig.commit("DELETE FROM customer");
    expect(await rig.undo(renamed.union(emptied))).toMatchObject({ applied: true, conflicts: [] });
    await rig.db.query(
      "SET @kept = (SELECT total FROM orders WHERE id = 21); DELETE FROM orders WHERE id = 21; DELETE FROM audit",
    );
    expect(await rig.sql("SELECT @kept + 0")).toEqual([[expect.toSatisfy((total) => Number(total) === 1)]]);
    expect(await dump()).toBe(before);
  });

  test("a row that others refer to stays, and a new owner of a key does not get the old one's children", async () => {
    await fresh(SHOP);
    const added = await rig.commit("INSERT INTO customer (id, email) VALUES (4, 'di@x'), (5, 'ed@x'), (6, 'flo@x')");
    await rig.db.query("INSERT INTO orders VALUES (40, 4, 1); INSERT INTO ticket (id, email) VALUES (5, 'ED@x')");
    const referred = await rig.undo(added, { onConflict: "Overwrite" });
    expect(kinds(referred)).toEqual(["shop.customer 4 Referenced", "shop.customer 5 Referenced"]);
    expect(
      await rig.sql(
        "SELECT MAX(id), (SELECT MAX(id) FROM orders), (SELECT email FROM ticket WHERE id = 5) FROM customer",
      ),
    ).toEqual([[5, 40, "ED@x"]]);

    await rig.backUp();
    const deleted = await rig.commit("DELETE FROM customer WHERE id IN (2, 3)");
    await rig.db.query("INSERT INTO customer (id, email) VALUES (3, 'other@x')");
    const left = await rig.undo(deleted, { onConflict: "Leave" });
    expect(kinds(left)).toEqual([
      "shop.customer 3 KeyReused",
      "shop.line 30,1 ParentMissing",
      "shop.orders 30 ParentMissing",
      "shop.remark 7 ParentMissing",
    ]);
    expect(await rig.sql("SELECT customer FROM orders WHERE customer IN (2, 3)")).toEqual([[2]]);
  });

  test("an account with only the documented privileges sees every cascade and CHECK, and fires no trigger", async () => {
    await fresh(
      `${SHOP}; ALTER TABLE orders ADD low INT, ADD high INT, ADD CHECK (low < high); UPDATE orders SET low = 5, high = 9`,
    );
    await rig.backUp();
    const before = await dump();
    await rig.db.query(`REVOKE ALL, GRANT OPTION FROM refloat@'%'; GRANT ${PRIVILEGES[engine]} ON *.* TO refloat@'%'`);
    onTestFinished(() => rig.db.query("GRANT ALL ON *.* TO refloat@'%'").then(() => {}));
    const deleted = await rig.commit("CALL forget(1)");
    await rig.undo(deleted);
    expect(await dump()).toBe(before);
    await rig.client(
      "mysql",
      [],
      (await rig.undo(await rig.commit("UPDATE customer SET tier = 0"), { mode: "Sql" })).script,
    );
    expect(await dump()).toBe(before);
    const lowered = await rig.commit("UPDATE orders SET low = 1");
    await rig.db.query("UPDATE orders SET high = 2");
    await expect(rig.undo(lowered)).rejects.toThrow("RowsRefused");
  });

  test("odd names, invisible columns, keys on expressions and partitions come back exactly", async () => {
    await createAwkwardTables(rig.db);
    onTestFinished(() => rig.db.query("DROP DATABASE `läger.1`").then(() => {}));
    await fresh(`CREATE TABLE parted (id INT, day DATE, n INT, PRIMARY KEY (day, id)) PARTITION BY HASH (id) PARTITIONS 3;
      INSERT INTO parted VALUES (1, '2026-01-01', 1), (2, '2026-01-01', 2); SET @unused = 0 /*!80030 , sql_generate_invisible_primary_key = ON */;
      CREATE TABLE unseen (n INT); INSERT INTO unseen VALUES (1), (1); SET @unused = 0 /*!80030 , sql_generate_invisible_primary_key = OFF */`);
    const before = [await readAwkward(rig.db, AWKWARD), await dump()];
    const changed = `UPDATE ${AWKWARD} SET d = 5, hidden = 0, u = 'x', j = '1'; UPDATE parted SET id = id + 10; DELETE FROM unseen LIMIT 1`;
    for (const accident of [changed, `DELETE FROM ${AWKWARD}; DELETE FROM parted`]) {
      await rig.undo(await rig.commit(`BEGIN; ${accident}; COMMIT`));
      expect([await readAwkward(rig.db, AWKWARD), await dump()]).toEqual(before);
      expect((await rig.sql(`CHECK TABLE ${AWKWARD} EXTENDED`)).map((row) => row[3])).toEqual(["OK"]);
    }
  });

  test("a later write to another column stays, with its ON UPDATE time", async () => {
    await fresh(SHOP);
    const read = () => rig.sql("SELECT tier, note, CAST(touched AS CHAR) FROM customer ORDER BY id");
    const before = await read();
    const bad = await rig.commit("UPDATE customer SET tier = 0");
    await rig.db.query("UPDATE customer SET note = 'later' WHERE id = 2");
    const [, [, , touched]] = await read();
    expect(await rig.undo(bad)).toMatchObject({ counts: { updated: 3, deleted: 3, conflicts: 0 } });
    expect(await read()).toEqual(before.with(1, [1, "later", touched]));
    expect(await rig.sql("SELECT what FROM audit")).toEqual([["edited"]]);
    expect(await rig.undo(bad)).toMatchObject({ applied: false, counts: { unchanged: 6 } });
  });

  test("partial row images are filled from a copy, and compressed ones are read", async () => {
    await fresh(`CREATE TABLE doc (id INT PRIMARY KEY, n INT, body TEXT, j JSON, twice INT AS (2 * n) STORED, more INT AS (n + 1) VIRTUAL, KEY (more));
      INSERT INTO doc (id, n, body, j) SELECT n, n, REPEAT('text ', 100), JSON_OBJECT('a', REPEAT('x', 99), 'b', n) FROM ${numbers(1)}`);
    await rig.backUp();
    const before = await dump();
    const accident =
      "BEGIN; UPDATE doc SET n = n + 1, j = JSON_SET(j, '$.b', 77) WHERE id < 5; DELETE FROM doc WHERE id > 7; INSERT INTO doc (id) VALUES (50); COMMIT";
    const settings = [
      ["binlog_row_image = MINIMAL", "binlog_row_image = FULL", true],
      ["binlog_row_image = NOBLOB", "binlog_row_image = FULL", true],
      ...(engine === "mysql"
        ? [
            ["binlog_row_value_options = PARTIAL_JSON", "binlog_row_value_options = ''", true],
            ["binlog_transaction_compression = ON", "binlog_transaction_compression = OFF", false],
          ]
        : [["GLOBAL log_bin_compress = ON", "GLOBAL log_bin_compress = OFF", false]]),
    ];
    for (const [on, off, needsCopy] of settings) {
      const { why } = await rig.undo(await rig.commit(`SET ${on}; ${accident}; SET ${off}`));
      expect(Boolean(why), `${on}`).toBe(needsCopy);
      expect(await dump(), `${on}`).toBe(before);
      expect((await rig.sql("CHECK TABLE doc EXTENDED"))[0][3]).toBe("OK");
      expect(await rig.sql("SELECT SUM(twice) - 2 * SUM(n) = 0 FROM doc")).toEqual([[1]]);
      await rig.backUp();
    }
  });

  test("later DDL is followed by column name, or refused", async () => {
    const table =
      "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c VARCHAR(5)); INSERT INTO t VALUES (1, 1, 1, 'x'), (2, 2, 2, 'y')";
    await fresh(table);
    const bad = await rig.commit(
      "BEGIN; UPDATE t SET a = 9 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t (id) VALUES (3), (4); COMMIT",
    );
    await rig.db.query(`ALTER TABLE t ADD z INT NOT NULL DEFAULT 7 AFTER id, ADD KEY (b, a), ADD COLUMN w TEXT FIRST;
      ALTER TABLE shop.t RENAME COLUMN a TO b, RENAME COLUMN b TO a; CREATE INDEX more ON t (c); UPDATE t SET z = 8 WHERE id IN (1, 4)`);
    expect(kinds(await rig.undo(bad, { onConflict: "Leave" }))).toEqual(["shop.t 4 Changed"]);
    expect(await rig.sql("SELECT * FROM t")).toEqual([
      [null, 1, 8, 1, 1, "x"],
      [null, 2, 7, 2, 2, "y"],
      [null, 4, 8, null, null, null],
    ]);

    const after = async (ddl: string, accident = "UPDATE t SET a = 9") => {
      await fresh(table);
      const gtid = await rig.commit(accident);
      await rig.db.query(ddl);
      return rig.undo(gtid);
    };
    await after("ALTER TABLE t MODIFY c VARCHAR(500)");
    expect(await rig.sql("SELECT a, c FROM t")).toEqual([
      [1, "x"],
      [2, "y"],
    ]);
    for (const ddl of [
      "ALTER TABLE t MODIFY a INT AFTER b",
      "ALTER TABLE t MODIFY a INT UNSIGNED",
      "ALTER TABLE t DROP a, ADD a INT AFTER id",
      "TRUNCATE t",
      "CREATE TABLE u LIKE t; RENAME TABLE t TO old, u TO t",
      "SET sql_log_bin = 0; ALTER TABLE t MODIFY a BIGINT; SET sql_log_bin = 1",
    ])
      await expect(after(ddl), ddl).rejects.toThrow("TableChanged");
    await fresh(table);
    const unlogged = (ddl: string) => rig.db.query(`SET sql_log_bin = 0; ALTER TABLE t ${ddl}; SET sql_log_bin = 1`);
    for (const [ddl, back] of [
      ["MODIFY a INT AFTER b", "MODIFY b INT AFTER a"],
      ["MODIFY a INT UNSIGNED", "MODIFY a INT"],
    ]) {
      const gtid = await rig.commit("DELETE FROM t");
      await rig.undo(gtid, { mode: "Plan" });
      await unlogged(ddl);
      await expect(rig.undo(gtid), ddl).rejects.toThrow("DDL that was not logged");
      await unlogged(back);
      await rig.undo(gtid);
    }
    await unlogged("MODIFY a INT AFTER b");
    expect(await rig.undo(await rig.commit("DELETE FROM t"))).toMatchObject({ applied: true });
    await expect(after("ALTER TABLE t ADD made DATETIME DEFAULT CURRENT_TIMESTAMP", "DELETE FROM t")).rejects.toThrow(
      "no constant default",
    );
  });

  test("what cannot be undone exactly is refused, with no value in the message", async () => {
    await fresh(`CREATE TABLE t (id INT PRIMARY KEY, low INT, high INT, CHECK (low < high)); INSERT INTO t VALUES (1, 7654321, 8000000);
      CREATE TABLE isam (id INT PRIMARY KEY) ENGINE = MyISAM; CREATE TABLE bag (n INT); INSERT INTO bag VALUES (1), (1)`);
    const refusal = async (sql: string) => rig.undo(await rig.commit(sql)).then(() => "done", String);
    expect(await refusal("CREATE TABLE u (id INT)")).toMatch(/NotUndoable.*is CREATE TABLE/);
    expect(await refusal("INSERT INTO isam VALUES (1)")).toMatch(/TableUnsupported.*MyISAM/);
    expect(
      await refusal("SET binlog_format = STATEMENT; INSERT INTO bag VALUES (2); SET binlog_format = ROW"),
    ).toContain("logged as a statement");
    expect(
      await refusal("XA START 'x'; INSERT INTO bag VALUES (3); XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x'"),
    ).toContain("XA transaction");
    await expect(rig.undo("3e11fa47-71ca-11e1-9e33-c80aa9429562:42")).rejects.toThrow("TransactionNotFound");

    const lowered = await rig.commit("UPDATE t SET low = 1");
    await rig.db.query("UPDATE t SET high = 2");
    const broken = await rig.undo(lowered).then(({ conflicts }) => `${conflicts.length} conflict`, String);
    expect(broken).toContain("RowsRefused");
    expect(broken).not.toContain("7654321");
    expect(await rig.sql("SELECT low, high FROM t")).toEqual([[1, 2]]);

    const emptied = await rig.commit("DELETE FROM bag WHERE n = 1");
    const { loggedAs } = await rig.undo(emptied);
    await expect(rig.undo(emptied)).rejects.toThrow("AlreadyUndone");
    await rig.undo(loggedAs);
    await rig.undo(emptied);
    expect(await rig.sql("SELECT COUNT(*) FROM bag WHERE n = 1")).toEqual([[2]]);
  });

  test("another row under the key of one that has left is a conflict, and a second undo never moves rows again", async () => {
    await fresh(
      "CREATE TABLE t (id INT PRIMARY KEY, name CHAR(3), n INT); INSERT INTO t VALUES (1, 'ann', 1), (2, 'bob', 2), (3, 'cy', 3), (4, 'di', 4), (5, 'ed', 5)",
    );
    const bad = await rig.commit(
      "BEGIN; UPDATE t SET id = id * 10 WHERE id IN (1, 3, 5); UPDATE t SET n = 0 WHERE id = 4; COMMIT",
    );
    await rig.db.query(`DELETE FROM t WHERE id IN (4, 10); UPDATE t SET id = 10 WHERE id = 2; UPDATE t SET id = 31 WHERE id = 30;
      INSERT INTO t VALUES (4, 'new', 0), (30, 'new', 3)`);
    const undone = await rig.undo(bad, { onConflict: "Leave" });
    expect(kinds(undone)).toEqual(["shop.t 10 KeyReused", "shop.t 30 KeyReused", "shop.t 4 KeyReused"]);
    expect((await rig.sql("SELECT CONCAT_WS(' ', id, name, n) FROM t")).flat()).toEqual([
      "4 new 0",
      "5 ed 5",
      "10 bob 2",
      "30 new 3",
      "31 cy 3",
    ]);
    await expect(rig.undo(bad)).rejects.toThrow(new RegExp(`AlreadyUndone.*first undo ${undone.loggedAs}`));

    await rig.db.query("CREATE TABLE bag (n INT); INSERT INTO bag VALUES (1), (2)");
    const emptied = await rig.commit("DELETE FROM bag");
    await rig.client("mysql", [], (await rig.undo(emptied, { mode: "Sql" })).script);
    await expect(rig.undo(emptied)).rejects.toThrow("AlreadyUndone");
    expect(await rig.sql("SELECT n FROM bag ORDER BY n")).toEqual([[1], [2]]);
  });

  test("a small undo that is killed at any of its stages, or after its end, gives the same result", async () => {
    await fresh(
      "CREATE TABLE bag (n INT); CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO bag VALUES (1), (1); INSERT INTO t VALUES (1, 1)",
    );
    for (const stage of ["Reading", "Comparing", "Reversing", "Waiting", "none"]) {
      const request = rig.requestFor(await rig.commit("BEGIN; DELETE FROM bag; UPDATE t SET n = n + 1; COMMIT"));
      const task = await rig.start(
        "undoRows",
        request,
        (message) => void (message.startsWith(stage) && task.child.kill("SIGKILL")),
      );
      await task.ended.catch(() => {});
      expect(await rig.finish(request), stage).toMatchObject({
        counts: { inserted: 2, updated: 1 },
        loggedAs: expect.stringMatching(/:\d+$/),
      });
      expect(await rig.sql("SELECT (SELECT COUNT(*) FROM bag), n FROM t"), stage).toEqual([[2, 1]]);
    }
  });

  test("a row that changes after the plan is found under its lock", async () => {
    await fresh("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)");
    const bad = await rig.commit("UPDATE t SET n = 0");
    const client = await rig.connect();
    await client.query("BEGIN; UPDATE shop.t SET n = 5 WHERE id = 1");
    const undoing = rig.undo(bad);
    await poll(
      "the undo to wait for the row",
      async () =>
        (await rig.sql("SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT%FOR UPDATE' AND time > 0"))
          .length,
    );
    await client.query("COMMIT");
    await client.end();
    const refused = await undoing;
    expect([refused.applied, kinds(refused)]).toEqual([false, ["shop.t 1 Changed"]]);
    expect(await rig.sql("SELECT n FROM t")).toEqual([[5], [0]]);
  });

  test("a large undo that is killed again and again applies each row once, while a client writes to the same rows", async () => {
    await fresh(`CREATE TABLE big (id INT PRIMARY KEY, n INT, hits INT NOT NULL DEFAULT 0, code VARCHAR(12) UNIQUE); CREATE TABLE bag (n INT);
      INSERT INTO big (id, n, code) SELECT n, n, CONCAT('c', n) FROM ${numbers(5)} WHERE n < 60000; INSERT INTO bag SELECT n % 1000 FROM ${numbers(5)} WHERE n < 25000`);
    const read = () =>
      rig.sql(
        "SELECT COUNT(*), SUM(CRC32(CONCAT_WS(',', id, n, code))), (SELECT CONCAT(COUNT(*), ' ', SUM(n)) FROM bag) FROM big WHERE id % 20000 <> 7",
      );
    const before = await read();
    const bad = await rig.commit(
      "BEGIN; UPDATE big SET n = n + 1; DELETE FROM bag; UPDATE big SET n = -n, code = CONCAT('x', id); COMMIT",
    );
    await rig.db.query("UPDATE big SET n = 123 WHERE id % 20000 = 7");

    const dice = diceFor("kills", engine);
    const client = await rig.connect();
    let [hits, isWriting] = [0, true];
    const writing = (async () => {
      for (; isWriting; hits += 2) {
        const [a, b] = [dice.between(0, 59_999), dice.between(0, 59_999)];
        await client.query(
          `BEGIN; UPDATE shop.big SET hits = hits + 1 WHERE id = ${a}; UPDATE shop.big SET hits = hits + 1 WHERE id = ${b}; COMMIT`,
        );
        await sleep(10);
      }
    })();
    const request = rig.requestFor(bad, { onConflict: "Leave" });
    const batches = () =>
      rig.sql(`SELECT COUNT(*) FROM ${request.journal}.batches`).then(
        ([[count]]) => Number(count),
        () => 0,
      );
    for (const wanted of [1, 6, 8]) {
      const { child, ended } = await rig.start("undoRows", request);
      const outcome = ended.then(() => "ended", String);
      while ((await batches()) < wanted && child.exitCode === null) await sleep(dice.between(1, 40));
      child.kill("SIGKILL");
      expect(await outcome).toBe("Error: killed");
    }
    const { done, total } = await rig.run("examineUndo", request);
    expect([Math.ceil(done / 10_000), total]).toEqual([await batches(), 145_000]);
    const undone = await rig.finish(request);
    isWriting = false;
    await writing.finally(() => client.end());

    expect(undone.counts).toEqual({
      inserted: 25_000,
      updated: 119_994,
      deleted: 0,
      unchanged: 0,
      conflicts: 3,
      overwritten: 0,
    });
    expect(kinds(undone)).toEqual(["shop.big 20007 Changed", "shop.big 40007 Changed", "shop.big 7 Changed"]);
    expect(await read()).toEqual(before);
    expect(await rig.sql("SELECT n, code FROM big WHERE id = 7")).toEqual([[123, "x7"]]);
    expect(Number((await rig.sql("SELECT SUM(hits) FROM big"))[0][0])).toBe(hits);
  });
});
