import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { PRIVILEGES } from "../../../../../../shared/engines/mysql/privileges.ts";
import { keepOrdering } from "../../../../../support/tied-shop.ts";
import { until } from "../../../../../support/until.ts";
import { startTablesRig, type TablesRig } from "./rig.ts";

const DROP_PARENT = "SET foreign_key_checks = 0; DROP TABLE shop.orders; SET foreign_key_checks = 1";
const SPOIL = "UPDATE shop.orders SET note = 'spoilt'";
const REPLACE = { replace: true };
const LONG = { timeout: 900_000 };

let rig: TablesRig;
const sql = (text: string) => rig.live.sql(text);
const column = async (text: string) => (await sql(text)).flat();
const schemas = async () => (await column("SHOW DATABASES")).filter((name) => /^(shop|refloat)/.test(`${name}`));
const clerksGrants = () => column("SHOW GRANTS FOR clerk@localhost");
const remarksOf = async (...request: Parameters<TablesRig["restoreOf"]>) =>
  (await rig.restoreOf(...request).run()).remarks?.join(" ");
const definitions = (dump: string) => dump.replace(/^INSERT INTO `[^;]*;\n| AUTO_INCREMENT=\d+/gm, "");

function serve(...which: Parameters<typeof startTablesRig>) {
  beforeAll(async () => {
    rig = await startTablesRig(...which);
  }, 300_000);
  afterEach(() => rig.watch());
  afterAll(() => rig.stop());

  test("a dropped parent comes back as it was, and its children's keys work again", async () => {
    await rig.reset();
    const before = await rig.dump();
    await sql(DROP_PARENT);
    expect(await remarksOf(["shop.orders=orders"])).toBe("No row is left without a parent.");
    expect(await rig.dump()).toBe(before);
    await sql("DELETE FROM shop.customers WHERE id = 1; INSERT INTO shop.items (`order`, sku) VALUES (3, 10)");
    expect(await column("SELECT sku FROM shop.items ORDER BY 1")).toEqual([9, 10]);
  });

  test("a dropped schema comes back under its own name, with its routines' grants and its events disabled", async () => {
    await rig.reset();
    const [before, grants] = [await rig.dump(), await clerksGrants()];
    await sql("DROP DATABASE shop");
    const { rows, names, remarks } = await rig.restoreOf(["shop.*"]).run();
    expect([rows, names]).toEqual([[11], [["shop.*", "shop.*"]]]);
    expect(remarks).toEqual([expect.stringMatching(/^Disabled.*event shop.nightly/)]);
    expect(await rig.dump()).toBe(before);
    expect(await clerksGrants()).toEqual(grants);
    expect(await column("SELECT status FROM information_schema.events")).toEqual(["DISABLED"]);
    expect(await schemas()).toEqual(["shop"]);
  });
}

async function expectRefusal(request: Parameters<TablesRig["restoreOf"]>, reason: string, message: RegExp) {
  const before = [await rig.dump(), await schemas()];
  const refusal = await rig
    .restoreOf(...request)
    .run()
    .catch((error) => error);
  expect(refusal).toMatchObject({ reason, message: expect.stringMatching(message) });
  expect([await rig.dump(), await schemas()]).toEqual(before);
  return refusal.message as string;
}

describe.each(["mysql", "mariadb"] as const)("%s", (engine) => {
  serve(engine);

  test("a table takes the live one's place, which is kept, and orphans are counted", async () => {
    await rig.reset();
    const before = await rig.dump();
    await sql(SPOIL);
    const restore = rig.restoreOf(["shop.orders"], REPLACE);
    const aside = `shop_replaced_${restore.id}`;
    expect((await restore.run()).remarks?.[0]).toContain(`${aside}.orders`);
    expect(await rig.dump()).toBe(before);
    await sql("DELETE FROM shop.customers WHERE id = 2; INSERT INTO shop.orders (customer) VALUES (1)");
    expect(await column(`SELECT note FROM ${aside}.orders`)).toEqual(["spoilt", "spoilt", "spoilt"]);
    expect(await column(`SELECT name FROM ${aside}.refloat_definitions`)).toHaveLength(6);

    await sql("INSERT INTO shop.items (`order`) VALUES (4), (4)");
    expect(await remarksOf(["shop.orders"], REPLACE)).toContain(
      "2 by foreign key items_ibfk_1 of shop.items, 1 by foreign key orders_ibfk_1 of shop.orders",
    );
    await sql("INSERT INTO shop.orders (customer) VALUES (1)");
    expect(await column("SELECT MAX(id) FROM shop.orders")).toEqual([5]);
  });

  test("a schema takes the live one's place, and all of it replays", LONG, async () => {
    await rig.reset(
      "CREATE DATABASE crm; CREATE TABLE crm.calls (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES shop.orders (id))",
    );
    const before = await rig.dump();
    await sql(`${SPOIL}; USE shop; DROP TABLE items; DROP TRIGGER z_first; DROP VIEW big; DROP FUNCTION twice;
      CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 3; GRANT EXECUTE ON FUNCTION twice TO clerk@localhost;
      CREATE TABLE newer (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES orders (id)); CREATE VIEW seen AS SELECT 1;
      CREATE TRIGGER z_first BEFORE INSERT ON newer FOR EACH ROW SET NEW.id = 1`);
    const grants = await clerksGrants();
    await sql("DROP PROCEDURE shop.later");
    expect(await remarksOf(["shop.*"], REPLACE)).toMatch(
      /\.newer.*Removed.*view shop.seen.*Given again: GRANT EXECUTE/,
    );
    expect(await rig.dump()).toBe(before);
    expect((await clerksGrants()).sort()).toEqual(grants.sort());
    expect((await sql("SHOW CREATE TABLE crm.calls"))[0][1]).toContain("REFERENCES `shop`.`orders`");
    expect(await rig.replayed()).toBe(before);
  });

  test.each(["shop.orders", "shop.*"])(
    "a client sees no fault and loses no order while %s is replaced",
    LONG,
    async (name) => {
      await rig.reset();
      const client = keepOrdering(await rig.live.connect());
      const places = ["shop"];
      for (let round = 0; round < 8; round++) {
        const count = client.ids.length;
        await until(async () => expect(client.ids.length).toBeGreaterThan(count));
        const restore = rig.restoreOf([name], REPLACE);
        await restore.run();
        places.push(`shop_replaced_${restore.id}`);
      }
      expect(await client.stop()).toEqual([]);
      const everywhere = places.map((place) => `SELECT id FROM ${place}.orders WHERE id > 3`).join(" UNION ALL ");
      expect(await column(`${everywhere} ORDER BY 1`)).toEqual(client.ids);
    },
  );

  test.each(["is tried again", "is deleted"])(
    "a swap that is killed at any change and %s leaves a client unharmed",
    LONG,
    async (then) => {
      for (let nth = 0, wasCut = true; wasCut; nth++) {
        await rig.reset();
        const before = definitions(await rig.dump());
        await sql(SPOIL);
        const client = keepOrdering(await rig.live.connect());
        const restore = rig.restoreOf(["shop.orders"], REPLACE);
        const isCut = rig.cutAt(nth);
        await restore.attempt().catch(() => {});
        wasCut = isCut();
        rig.watch();
        const count = client.ids.length;
        await until(async () => expect(client.ids.length).toBeGreaterThan(count + 1));
        if (then === "is tried again") await restore.attempt();
        const { published } = await restore.tidy();
        expect(await client.stop(), `cut at ${nth}`).toEqual([]);
        expect(definitions(await rig.dump()), `cut at ${nth}`).toBe(before);
        expect(published || then === "is deleted").toBe(true);
        expect(await column("SELECT note FROM shop.orders WHERE id = 1")).toEqual([published ? null : "spoilt"]);
        expect(await schemas()).toEqual(published ? ["shop", `shop_replaced_${restore.id}`] : ["shop"]);
        expect(wasCut || nth > 10).toBe(true);
      }
    },
  );

  test("a dropped schema comes back whole or not at all, wherever its task is killed", LONG, async () => {
    for (let nth = 0, wasCut = true; wasCut; nth++) {
      await rig.reset();
      const before = await rig.dump();
      await sql("DROP DATABASE shop");
      const restore = rig.restoreOf(["shop.*"]);
      const isCut = rig.cutAt(nth);
      await restore.attempt().catch(() => {});
      wasCut = isCut();
      rig.watch();
      if (nth % 2 === 0) await restore.attempt();
      if ((await restore.tidy()).published) expect(await rig.dump(), `cut at ${nth}`).toBe(before);
      else expect([nth % 2, await schemas()]).toEqual([1, []]);
      expect((await clerksGrants()).join()).toContain("EXECUTE");
    }
  });

  test("a swap that the server refuses midway is taken back", async () => {
    await rig.reset();
    await sql("ALTER TABLE shop.orders DROP FOREIGN KEY orders_ibfk_1; ALTER TABLE shop.customers MODIFY id BIGINT");
    await expectRefusal([["shop.orders"], REPLACE], "TableCopyFailed", /foreign key/i);
  });

  test("a copy of a schema under another name has its own keys, and nothing that could reach the live one", async () => {
    await rig.reset();
    const before = await rig.dump();
    expect(await remarksOf(["shop.*"])).toMatch(/^Left out.*trigger shop.z_first/);
    expect(await column("SHOW TABLES FROM shop_restored")).toEqual([
      "audit",
      "big",
      "customers",
      "items",
      "orders",
      "totals",
    ]);
    await sql("INSERT INTO shop_restored.orders (customer) VALUES (1); DELETE FROM shop_restored.customers");
    expect(
      await column("SELECT sku FROM shop_restored.items UNION ALL SELECT total FROM shop_restored.totals"),
    ).toEqual([]);
    expect(await rig.dump()).toBe(before);
    await expectRefusal([["shop.*"]], "TableExists", /shop_restored/);
    await expectRefusal([["shop.*=shop"]], "TableExists", /spec.replace/);
  });

  test("a grant that was revoked stays so, unless the backup is another database's", async () => {
    await rig.reset();
    const grants = await clerksGrants();
    await sql(`REVOKE UPDATE (note) ON shop.orders FROM clerk@localhost; ${DROP_PARENT}`);
    expect(await remarksOf(["shop.orders"], REPLACE)).toContain(
      "not given again: GRANT UPDATE (`note`) ON `shop`.`orders`",
    );
    expect(await clerksGrants()).not.toEqual(grants);
    await remarksOf(["shop.orders"], { replace: true, foreign: true });
    expect(await clerksGrants()).toEqual(grants);
    await sql("DROP USER clerk@localhost; DROP DATABASE shop");
    expect(await remarksOf(["shop.*"])).not.toContain("clerk");
  });

  test("an account with the usual privileges copies tables, and is told the GRANT for the rest", async () => {
    await rig.reset();
    await sql(
      `DROP USER IF EXISTS keeper@localhost; CREATE USER keeper@localhost; GRANT ${PRIVILEGES[engine]} ON *.* TO keeper@localhost`,
    );
    const user = "keeper";
    await sql("DROP TABLE shop.audit");
    expect((await rig.restoreOf(["shop.orders=crm.orders", "shop.audit=audit"], { user }).run()).rows).toEqual([3, 3]);
    const before = await rig.dump();
    const mend = async (message: string) => sql(/GRANT .*;/.exec(message)?.[0] ?? "");
    await mend(await expectRefusal([["shop.orders"], { user, replace: true }], "PrivilegeMissing", /TRIGGER/));
    await mend(await expectRefusal([["shop.orders"], { user, replace: true }], "PrivilegeMissing", /SUPER/));
    await remarksOf(["shop.orders"], { user, replace: true });
    await sql("DROP DATABASE shop");
    const refusal = await remarksOf(["shop.*"], { user }).catch((error) => error.message);
    expect(await schemas()).not.toContain("shop");
    await mend(refusal);
    await remarksOf(["shop.*"], { user });
    expect(await rig.dump()).toBe(before);
  });

  test("names that are taken, and keys that would not fit, are refused", async () => {
    await rig.reset();
    await sql(
      "CREATE TABLE shop.newer (id INT PRIMARY KEY); CREATE DATABASE crm; CREATE TABLE crm.c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES shop.newer (id))",
    );
    await expectRefusal([["shop.*"], REPLACE], "TableTied", /crm.c refers to shop.newer/);
    await sql(
      "ALTER TABLE shop.orders ADD code INT UNIQUE; ALTER TABLE crm.c ADD FOREIGN KEY (id) REFERENCES shop.orders (code)",
    );
    await expectRefusal([["shop.orders"], REPLACE], "TableTied", /index on \(code\)/);
    await sql("DROP VIEW shop.big, shop.totals, shop.doubled; RENAME TABLE shop.orders TO shop.bad");
    await expectRefusal([["shop.orders=orders"]], "TableTied", /taken by one of shop.bad/);
  });

  test("clients of its parent, its child and its views see no error while a table is replaced", LONG, async () => {
    await rig.reset();
    const faults: string[] = [];
    let going = true;
    const clients = [
      "BEGIN; INSERT INTO shop.customers (id) VALUES (9); INSERT INTO shop.orders (customer, total) VALUES (9, 1); DELETE FROM shop.customers WHERE id = 9; COMMIT",
      "INSERT INTO shop.items (`order`) VALUES (1)",
      "SELECT * FROM shop.big; SELECT * FROM shop.doubled",
      "UPDATE shop.orders SET total = total + 1 WHERE id = 3",
    ].map(async (text) => {
      const connection = await rig.live.connect();
      while (going) await connection.query(`${text}; DO SLEEP(0.002)`).catch((error) => faults.push(error.message));
      await connection.end();
    });
    try {
      for (let round = 0; round < 10; round++) await remarksOf([round % 2 ? "shop.*" : "shop.orders"], REPLACE);
    } finally {
      going = false;
      await Promise.all(clients);
    }
    expect(faults).toEqual([]);
  });

  test("odd names stay names", async () => {
    const [schema, table] = ["`shop?'.ä`", "`日``本 ?`"];
    await rig.reset(`CREATE DATABASE ${schema}; USE ${schema}; CREATE TABLE ${table} (\`a,\`\`b\` INT PRIMARY KEY);
      CREATE TABLE c (id INT PRIMARY KEY, CONSTRAINT \`k?\` FOREIGN KEY (id) REFERENCES ${table} (\`a,\`\`b\`));
      INSERT INTO ${table} VALUES (1); CREATE TRIGGER \`for each row\` BEFORE INSERT ON ${table} FOR EACH ROW SET @seen = '?'`);
    const shown = async () => [
      await sql(`SHOW CREATE TABLE ${schema}.c`),
      (await sql(`SHOW CREATE TRIGGER ${schema}.\`for each row\``))[0].slice(0, 6),
    ];
    const before = await shown();
    await remarksOf([`${schema}.${table}`], REPLACE);
    await sql(`DROP DATABASE ${schema}`);
    await remarksOf([`${schema}.*`]);
    await remarksOf([`${schema}.*`], REPLACE);
    expect(await shown()).toEqual(before);
    await sql(`INSERT INTO ${schema}.c VALUES (1)`);
  });

  test("a table whose triggers need what is gone says so", async () => {
    await rig.reset();
    await sql("DROP DATABASE shop");
    expect(await remarksOf(["shop.orders=orders"])).toMatch(
      /Keys refer to shop.customers.*Triggers name shop.audit, shop.twice,/,
    );
  });

  test("a table that takes one of the names meanwhile is left alone, and no other gets its name", async () => {
    await rig.reset();
    const restore = rig.restoreOf(["shop.audit=one", "shop.audit=two"]);
    rig.cutAt(0);
    await expect(restore.attempt()).rejects.toThrow();
    await until(() =>
      sql(`SELECT id FROM refloat_restore_${restore.id}.plan`).then((rows) => expect(rows).toHaveLength(1)),
    );
    await sql("CREATE TABLE shop.two (id INT)");
    await expect(restore.run()).rejects.toMatchObject({ reason: "TableExists" });
    expect(await column("SHOW TABLES FROM shop LIKE '___'")).toEqual(["big", "two"]);
  });

  test.runIf(engine === "mariadb")(
    "sequences and packages come back, and a copy draws on its own sequence",
    async () => {
      await rig.reset(`CREATE SEQUENCE numbers START WITH 100 NOCACHE; CREATE TABLE tickets (id INT DEFAULT NEXTVAL(numbers), n INT) ENGINE = Aria;
      INSERT INTO tickets (n) VALUES (1); SET sql_mode = ORACLE; CREATE PACKAGE pack AS PROCEDURE p; END;
      CREATE PACKAGE BODY pack AS PROCEDURE p AS BEGIN NULL; END; END`);
      const before = await rig.dump();
      await sql("DROP DATABASE shop");
      await remarksOf(["shop.*"]);
      await remarksOf(["shop.*=shop2"]);
      await sql("INSERT INTO shop2.tickets (n) VALUES (2)");
      expect(await column("SELECT id FROM shop2.tickets")).toEqual([100, 101]);
      await remarksOf(["shop.*"], REPLACE);
      expect(await rig.dump()).toBe(before);
    },
  );
});

describe("Galera", () => {
  serve("mariadb", { galera: true });

  test("only a table with no keys or triggers is swapped", async () => {
    await rig.reset();
    await expectRefusal([["shop.orders"], REPLACE], "TableTied", /Galera.*refloat undo/);
    const before = await rig.dump();
    await sql("DELETE FROM shop.audit");
    await remarksOf(["shop.audit"], REPLACE);
    expect(await rig.dump()).toBe(before);
  });
});
