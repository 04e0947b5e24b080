import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import type { Dice } from "../../../../../faults/dice.ts";
import { diceFor } from "../../../../../faults/dice.ts";
import type { Rig } from "./rig.ts";

const RULES = ["RESTRICT", "CASCADE", "SET NULL"];
const TRANSACTIONS = 9;

interface Table {
  name: string;
  keyed: boolean;
  /** Those that hold plain numbers. */
  columns: string[];
  parent?: Table;
}

/** Writes a schema and a history that the source accepts, one transaction at a time. */
function historyOn(rig: Rig, dice: Dice) {
  let serial = 100;
  const fresh = () => ++serial;
  const tables: Table[] = [];
  const ids = async ({ name }: Table) =>
    (await rig.source.sql(`SELECT id FROM ${name} ORDER BY id`)).flat() as number[];

  function create() {
    const keyed = tables.length === 0 || dice.chance(0.85);
    const parent = dice.chance(0.6) ? tables.findLast((table) => table.keyed) : undefined;
    const table = { name: `t${fresh()}`, keyed, parent, columns: ["a", "b"] };
    tables.push(table);
    const reference = parent
      ? `, FOREIGN KEY (up) REFERENCES ${parent.name} (id) ON DELETE ${dice.pick(RULES)} ON UPDATE ${dice.pick(RULES)}`
      : "";
    const key = keyed ? `, PRIMARY KEY (${dice.pick(["id", "id", "id, note"])}), UNIQUE (id), UNIQUE (code)` : "";
    return `CREATE TABLE ${table.name} (note VARCHAR(20) NOT NULL DEFAULT 'n', a INT, id INT NOT NULL, b INT, code INT, up INT${key}${reference})`;
  }

  async function write(table: Table) {
    const present = await ids(table);
    const id = dice.pick(present);
    const column = dice.pick(table.columns);
    const up = (table.parent && dice.pick(await ids(table.parent))) ?? "NULL";
    const free = dice.pick([1, 2, 3, 4, 5, 6, fresh()].filter((one) => !present.includes(one)));
    const insert = `INSERT INTO ${table.name} (id, ${column}, code, up) VALUES (${free}, ${fresh()}, ${fresh()}, ${up})`;
    if (present.length < 2) return insert;
    const first = dice.between(0, present.length - 2);
    const range = `id BETWEEN ${present[first]} AND ${present[first + 1]}`;
    const update = (change: string, where = `id = ${id}`) => `UPDATE ${table.name} SET ${change} WHERE ${where}`;
    const change = `${column} = IFNULL(${column}, 0) % 1000 * 2 + ${fresh()}`;
    return dice.pick([
      insert,
      insert,
      update(change),
      update(change),
      update(`${change}, up = ${up}`),
      update(`${change}, code = ${dice.between(1, 7)}`),
      update(`id = ${free}`),
      update(change, range),
      `DELETE FROM ${table.name} WHERE id = ${id}`,
      `DELETE FROM ${table.name} WHERE ${dice.chance(0.5) ? range : `id = ${id}`}`,
    ]);
  }

  /** The statement, and what to remember if the source accepts it. */
  function alter(table: Table): [string, (() => unknown)?] {
    const { name, columns } = table;
    const [added, some, renamed] = [`c${fresh()}`, dice.pick(columns), `t${fresh()}`];
    const choices: [string, (() => unknown)?][] = [
      [`ALTER TABLE ${name} ADD ${added} INT DEFAULT 7 ${dice.pick(["FIRST", ""])}`, () => columns.push(added)],
      [`ALTER TABLE ${name} MODIFY ${some} INT FIRST`],
      [`CREATE INDEX i${fresh()} ON ${name} (${some})`],
      [`TRUNCATE ${name}`],
      [`RENAME TABLE ${name} TO ${renamed}`, () => Object.assign(table, { name: renamed })],
    ];
    if (columns.length > 1)
      choices.push([`ALTER TABLE ${name} DROP ${some}`, () => columns.splice(columns.indexOf(some), 1)]);
    if (tables.length > 2) choices.push([`DROP TABLE ${name}`, () => tables.splice(tables.indexOf(table), 1)]);
    return dice.pick(choices);
  }

  return {
    setUp() {
      const creations = Array.from({ length: dice.between(2, 4) }, create);
      const fill = tables.map(({ name, parent }) => {
        const values = [1, 2, 3, 4, 5].map((id) => `(${id}, ${id}, ${id}, ${parent ? dice.between(1, 5) : "NULL"})`);
        return `INSERT INTO ${name} (id, a, code, up) VALUES ${values}`;
      });
      return [...creations, ...fill].join(";");
    },
    async next() {
      for (;;) {
        const [first, second] = [dice.pick(tables), dice.pick(tables)];
        const [ddl, remember] = dice.chance(0.15) ? alter(first) : [];
        // Two tables of one family could take away each other's rows, and a write that finds none is not logged.
        const together = !first.parent && !second.parent && first !== second && dice.chance(0.5);
        const sql = ddl ?? `BEGIN; ${await write(first)}; ${together ? `${await write(second)};` : ""} COMMIT`;
        const gtids = await rig.commit(sql).catch(() => void rig.source.sql("ROLLBACK"));
        if (!gtids) continue;
        remember?.();
        return { sql, gtids };
      }
    },
  };
}

async function contents(server: Rig["copy"], schema: string) {
  const found: Record<string, unknown> = {};
  for (const [table] of await server.sql(`SHOW TABLES FROM ${schema}`)) {
    const columns = (await server.sql(`SHOW COLUMNS FROM ${schema}.${table}`)).map(([name]) => name);
    found[String(table)] = [
      columns,
      ...(await server.sql(`SELECT * FROM ${schema}.${table}`)).map((row) => JSON.stringify(row)).sort(),
    ];
  }
  return found;
}

/**
 * Skips one transaction of a random history, and compares with a database that never ran it.
 * The transaction counts as independent if running it last instead gives the same data.
 */
export async function skipAtRandom(rig: Rig, seed: number) {
  const dice = diceFor("skip", seed);
  const [schema, never] = [`case_${seed}`, `never_${seed}`];
  const history = historyOn(rig, dice);
  const setUp = history.setUp();
  await rig.commit(`CREATE DATABASE ${schema}; USE ${schema}; ${setUp}`);
  const transactions = [];
  while (transactions.length < TRANSACTIONS) transactions.push(await history.next());
  const skipped = dice.pick(transactions.slice(0, -2));
  const story = `Seed ${seed}: ${setUp}\n${transactions.map((it) => `${it === skipped ? "SKIPPED " : ""}${it.sql}`).join("\n")}`;

  let allRan = true;
  const run = (sql: string) =>
    rig.copy.sql(sql).catch(() => {
      allRan = false;
      return rig.copy.sql("ROLLBACK");
    });
  await rig.copy.sql(`CREATE DATABASE ${never}; USE ${never}; ${setUp}`);
  for (const { sql } of transactions.filter((it) => it !== skipped)) await run(sql);
  const expected = await contents(rig.copy, never);
  await run(skipped.sql);
  const independent = allRan && isDeepStrictEqual(await contents(rig.copy, never), await contents(rig.source, schema));

  const refusal = await rig.replay(skipped.gtids).then(
    () => undefined,
    (error) => error,
  );
  if (refusal) expect(["SkipUnsafe", "ReplayFailed"], `${refusal.stack}\n${story}`).toContain(refusal.reason);
  else expect(await contents(rig.copy, schema), story).toEqual(expected);
  return { independent, accepted: !refusal };
}

export async function skipInMany(rig: Rig, first: number, count: number) {
  const results = [];
  for (let seed = first; seed < first + count; seed++) results.push(await skipAtRandom(rig, seed));
  const independent = results.filter((result) => result.independent);
  const accepted = independent.filter((result) => result.accepted).length;
  console.info(
    `${count} histories: ${results.filter((it) => it.accepted).length} accepted, with ${accepted} of the ${independent.length} independent ones.`,
  );
  expect(independent.length).toBeGreaterThan(count / 4);
  expect(independent.length).toBeLessThan(count);
  expect(accepted).toBeGreaterThan(0.6 * independent.length);
}
