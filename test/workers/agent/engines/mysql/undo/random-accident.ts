import { expect } from "vitest";
import { type Dice, diceFor } from "../../../../../faults/dice.ts";
import { type ColumnType, columnTypes } from "./column-types.ts";
import type { UndoRig } from "./rig.ts";

/* The model knows each row only as it was before the accident, after it, and now. It reads no binlog. */

/** SQL literals: the id, the unique name, and then the random columns. */
type Row = string[];

interface Story {
  before?: Row;
  after?: Row;
  now?: Row;
  /** The literals that each column has had. No write brings one back, but for `mend`. */
  had: Set<string>[];
  /** How often the accident wrote it. */
  writes: number;
  isTwin?: boolean;
}

const KEYS = {
  integer: "PRIMARY KEY (id), UNIQUE KEY named (name)",
  text: "PRIMARY KEY (code), UNIQUE KEY named (name)",
  pair: "PRIMARY KEY (code, id), UNIQUE KEY named (name(12))",
  unique: "UNIQUE KEY found (id), UNIQUE KEY named (name) /*M! USING HASH */",
  none: "KEY (name)",
};
const MOVED = 1000;

class Table {
  readonly stories: Story[] = [];
  /** Rows that later writes added. */
  readonly strangers: Row[] = [];
  readonly name: string;
  readonly types: ColumnType[];
  readonly key: keyof typeof KEYS;
  readonly isDerived: boolean;
  readonly #dice: Dice;
  #names = 0;

  constructor(name: string, types: ColumnType[], key: keyof typeof KEYS, dice: Dice) {
    [this.name, this.types, this.key, this.#dice] = [name, types, key, dice];
    this.isDerived = dice.chance(0.5);
  }

  create(name: string) {
    const columns = this.types.map(({ type }, at) => `c${at} ${type} NULL`);
    const base = this.types.findIndex(({ type }) => !/CHAR\(|BINARY\(/.test(type));
    const derived = this.isDerived
      ? `kept BIGINT AS (id + LENGTH(name) + 100 * ISNULL(c${base})) STORED, seen INT AS (LENGTH(name)) VIRTUAL`
      : "kept INT, seen INT";
    return `CREATE TABLE ${name} (id INT NOT NULL, code VARCHAR(9) NOT NULL, name VARCHAR(20), ${columns}, ${derived}, KEY (seen), ${KEYS[this.key]});`;
  }

  insert(row: Row, name = this.name) {
    const columns = this.types.map((_, at) => `c${at}`);
    return `INSERT INTO ${name} (code, id, name, ${columns}) VALUES ('k${row[0]}', ${row});`;
  }

  read(name: string) {
    const columns = this.types.map(
      ({ exact = (column) => column }, at) => `MD5(CAST(${exact(`c${at}`)} AS BINARY)) AS c${at}`,
    );
    return `SELECT id, code, name, kept, seen, ${columns} FROM ${name} FORCE INDEX (seen) ORDER BY ${["id", "name", ...this.types.map((_, at) => at + 6)]}`;
  }

  fresh(id: number): Story {
    const now = [`${id}`, this.#name(), ...this.types.map(({ values }) => this.#dice.pick([...values, "NULL"]))];
    return { now, had: now.map((value) => new Set([value])), writes: 0 };
  }

  update(story: Story, mayMove: boolean) {
    const [old, next] = [story.now as Row, [...(story.now as Row)]];
    if (this.#dice.chance(0.3)) next[1] = this.#name();
    if (mayMove && this.#dice.chance(0.2)) next[0] = `${Number(old[0]) + MOVED}`;
    for (const [at, { values }] of this.types.entries()) {
      const unused = [...values, "NULL"].filter((value) => !story.had[at + 2].has(value));
      if (unused.length > 0 && this.#dice.chance(0.25)) next[at + 2] = this.#dice.pick(unused);
    }
    return this.set(story, next);
  }

  set(story: Story, next: Row) {
    const old = story.now as Row;
    const columns = ["id", "name", ...this.types.map((_, at) => `c${at}`)];
    const set = columns.flatMap((column, at) => (next[at] === old[at] ? [] : `${column} = ${next[at]}`));
    for (const [at, value] of next.entries()) story.had[at].add(value);
    story.now = next;
    return set.length === 0 ? "" : `UPDATE ${this.name} SET code = 'k${next[0]}', ${set} WHERE id = ${old[0]} LIMIT 1;`;
  }

  delete(story: Story) {
    const id = story.now?.[0];
    story.now = undefined;
    return `DELETE FROM ${this.name} WHERE id = ${id} LIMIT 1;`;
  }

  #name() {
    return `'n${++this.#names}${"x".repeat(this.#dice.between(0, 14))}'`;
  }
}

const isSame = (a?: Row, b?: Row) => a?.join("\0") === b?.join("\0");

function accident(table: Table, dice: Dice) {
  const statements: string[] = [];
  for (let left = dice.between(1, 12); left > 0; left--) {
    const mayRepeat = table.key !== "none";
    const open = table.stories.filter(
      (one) => one.before && one.now && (mayRepeat || (one.writes === 0 && !one.isTwin)),
    );
    const story = open.length === 0 || dice.chance(0.2) ? table.fresh(100 + table.stories.length) : dice.pick(open);
    if (!story.before) table.stories.push(story);
    story.writes++;
    if (!story.before) statements.push(table.insert(story.now as Row));
    else statements.push(dice.chance(0.3) ? table.delete(story) : table.update(story, story.writes === 1));
  }
  return statements;
}

function laterWrites(table: Table, dice: Dice, odds: number) {
  const statements: string[] = [];
  const hasTwin = (story: Story) =>
    table.stories.some((other) => other.isTwin && other.before?.[0] === story.before?.[0]);
  for (const story of table.stories.filter((one) => !hasTwin(one) && dice.chance(odds))) {
    const { before, after } = story;
    const stranger = table.fresh(500 + table.strangers.length).now as Row;
    const choice = dice.pick(["update", "update", "delete", "take key", "take name", "mend"]);
    if (choice === "update" && after) statements.push(table.update(story, false));
    if (choice === "delete" && after && (!before || before[0] === after[0])) statements.push(table.delete(story));
    if (choice === "mend" && before && after && story.writes === 1 && table.key !== "none")
      statements.push(table.set(story, before));
    if (choice === "take key" && before && before[0] !== after?.[0] && (story.writes === 1 || story.had[0].size === 1))
      stranger[0] = before[0];
    else if (choice === "take name" && before && before[1] !== after?.[1]) stranger[1] = before[1].toUpperCase();
    else continue;
    table.strangers.push(stranger);
    statements.push(table.insert(stranger));
  }
  return statements;
}

/** The rows after an undo, and the ids of those in conflict. */
function expected({ stories, strangers, key }: Table, overwrites: boolean) {
  const rows = new Set([...strangers, ...stories.flatMap(({ now }) => (now ? [now] : []))]);
  const conflicts: number[] = [];
  for (const { before, after, now } of stories) {
    if (isSame(before, after)) continue;
    const holder = (at: number) =>
      key === "none" ? undefined : strangers.find((row) => row[at].toLowerCase() === before?.[at]);
    const changed = (before ?? []).flatMap((value, at) => (value === after?.[at] ? [] : at));
    const target = before && now ? now.map((value, at) => (changed.includes(at) ? before[at] : value)) : before;
    let isConflict = Boolean(holder(0));
    if (key === "none") isConflict = Boolean(after) && !isSame(now, after);
    else if (!before) isConflict = Boolean(now) && !isSame(now, after);
    else if (after) isConflict ||= !now || changed.some((at) => now[at] !== after[at] && now[at] !== before[at]);
    const isBarred = Boolean(holder(1)) || (isConflict && (key === "none" || Boolean(after && holder(0))));
    if (isConflict || isBarred) conflicts.push(Number((before ?? after)?.[0]));
    if (isBarred || (isConflict && !overwrites)) continue;
    rows.delete((now ?? holder(0)) as Row);
    if (target) rows.add(target);
  }
  return { rows: [...rows], conflicts };
}

/** One seed's tables, accident, later writes and undo. Gives the types that it used, and how many conflicts it had. */
export async function undoRandomAccident(rig: UndoRig, seed: number) {
  const dice = diceFor("undo", rig.engine, seed);
  const all = columnTypes(rig.engine);
  const keys = Object.keys(KEYS) as (keyof typeof KEYS)[];
  // The types go round, so that a few seeds have them all, each with a key and without.
  const typesFrom = (first: number) => Array.from({ length: 13 }, (_, at) => all[(first + at) % all.length]);
  const tables = [keys[seed % 4], dice.pick(keys), "none" as const].map(
    (key, at) => new Table(`r${seed}.t${at}`, typesFrom(at === 1 ? dice.between(0, all.length) : 13 * seed), key, dice),
  );
  const session = "SET sql_mode = 'ALLOW_INVALID_DATES,STRICT_ALL_TABLES', time_zone = '+05:30';";
  await rig.db.query(
    `${session} CREATE DATABASE r${seed} CHARSET utf8mb4; ${tables.map((table) => table.create(table.name)).join("")}`,
  );
  for (const table of tables) {
    for (let id = 1; id <= 10; id++) table.stories.push(table.fresh(id));
    if (table.key === "none")
      table.stories.push(...table.stories.slice(0, 3).map((one) => ({ ...structuredClone(one), isTwin: true })));
    for (const story of table.stories) story.before = story.now;
    await rig.db.query(table.stories.map(({ now }) => table.insert(now as Row)).join(""));
  }
  const statements = tables.flatMap((table) => accident(table, dice));
  const cut = dice.chance(0.3) ? dice.between(0, statements.length) : 0;
  const gtids = await rig.commit(
    `BEGIN; ${statements.slice(0, cut).join("")} COMMIT; BEGIN; ${statements.slice(cut).join("")} COMMIT`,
  );
  for (const story of tables.flatMap(({ stories }) => stories)) story.after = story.now;
  const odds = dice.pick([0, 0.3, 0.7]);
  await rig.db.query(`${tables.flatMap((table) => laterWrites(table, dice, odds)).join("")} DO 0`);

  const context = `seed ${seed} on ${rig.engine}`;
  const readAll = () => Promise.all(tables.map((table) => rig.sql(table.read(table.name))));
  const damaged = await readAll();
  const idsIn = ({ conflicts }: { conflicts: { table: string; key: Record<string, string> }[] }) =>
    [...new Set(conflicts.map(({ table, key }) => `${table} ${Number(key.id ?? key.code.slice(1)) % MOVED}`))].sort();
  const onConflict = dice.pick(["Leave", "Overwrite"]);
  const models = tables.map((table) => expected(table, onConflict === "Overwrite"));
  const conflicts = [
    ...new Set(models.flatMap((model, at) => model.conflicts.map((id) => `${tables[at].name} ${id}`))),
  ].sort();
  if (conflicts.length > 0) {
    const refused = await rig.undo(gtids);
    expect(idsIn(refused), `${context}: ${JSON.stringify(refused.conflicts)}`).toEqual(conflicts);
    expect(refused.applied, context).toBe(false);
    expect(await readAll(), context).toEqual(damaged);
  }
  const byScript = seed % 3 === 0;
  const undone = await rig.undo(gtids, {
    onConflict: conflicts.length > 0 ? onConflict : "Refuse",
    mode: byScript ? "Sql" : "Apply",
  });
  expect(idsIn(undone), context).toEqual(conflicts);
  if (byScript) await rig.client("mysql", [], undone.script);
  for (const [at, table] of tables.entries()) {
    expect(
      (await rig.sql(`CHECK TABLE ${table.name} EXTENDED`)).map((row) => row[3]),
      context,
    ).toEqual(["OK"]);
    const twin = `${table.name}_model`;
    await rig.db.query(table.create(twin) + models[at].rows.map((row) => table.insert(row, twin)).join(""));
    expect(
      await rig.sql(table.read(table.name)),
      `${context}, ${table.key}, ${table.types.map(({ type }) => type.slice(0, 20))}`,
    ).toEqual(await rig.sql(table.read(twin)));
  }
  if (undone.applied) {
    expect(await rig.undo(undone.loggedAs), context).toMatchObject({ applied: true, conflicts: [] });
    expect(await readAll(), `${context}, taken back`).toEqual(damaged);
  }
  await rig.db.query(`DROP DATABASE r${seed}`);
  return { types: tables[0].types, conflicts: conflicts.length };
}

export async function undoRandomAccidents(rig: UndoRig, first: number, count: number) {
  const results = [];
  for (let seed = first; seed < first + count; seed++) results.push(await undoRandomAccident(rig, seed));
  expect(new Set(results.flatMap(({ types }) => types)).size).toBe(columnTypes(rig.engine).length);
  expect(results.some(({ conflicts }) => conflicts > 0)).toBe(true);
}
