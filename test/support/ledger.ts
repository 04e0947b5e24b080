import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Connection, RowDataPacket } from "mysql2/promise";
import { expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";

export type Ledger = Awaited<ReturnType<typeof openLedger>>;
export type Entry = [n: number, token: string];

export async function rows(connection: Connection, sql: string, values: unknown[] = []) {
  const [result] = await connection.query({ sql, values, rowsAsArray: true });
  return result as RowDataPacket[];
}

/**
 * A table that several clients append to at once. Every transaction takes the next number under one row lock,
 * so the numbers are the commit order, and any point in time has exactly one right set of rows.
 */
export async function openLedger(connect: () => Promise<Connection>) {
  const acknowledged = new Map<string, number>();
  /** Commits whose answer was lost with the connection. */
  const inDoubt = new Set<string>();
  let writers: Promise<void>[] = [];
  let writing = false;

  async function sql(text: string, values: unknown[] = []) {
    const connection = await connect();
    return rows(connection, text, values).finally(() => connection.destroy());
  }

  async function append(connection: Connection) {
    const token = randomUUID();
    await connection.query("BEGIN; UPDATE shop.counter SET n = n + 1");
    const [[n]] = await rows(connection, "SELECT n FROM shop.counter");
    await connection.query("INSERT INTO shop.ledger (n, token) VALUES (?, ?)", [n, token]);
    inDoubt.add(token);
    await connection.query("COMMIT");
    inDoubt.delete(token);
    acknowledged.set(token, n);
  }

  async function write() {
    while (writing) {
      const connection = await connect();
      try {
        while (writing) await append(connection).then(() => sleep(25));
      } catch {
        await sleep(100);
      } finally {
        connection.destroy();
      }
    }
  }

  const read = async (from = connect) => {
    const connection = await from();
    return (await rows(connection, "SELECT n, token FROM shop.ledger ORDER BY n").finally(() =>
      connection.destroy(),
    )) as Entry[];
  };

  /** Holds the writers between two commits while `action` runs. */
  async function between<T>(action: (connection: Connection) => Promise<T>) {
    const gate = await connect();
    try {
      await gate.query("BEGIN; SELECT n FROM shop.counter FOR UPDATE");
      const other = await connect();
      return { entries: await read(), value: await action(other).finally(() => other.destroy()) };
    } finally {
      gate.destroy();
    }
  }

  const first = await connect();
  const isPostgres = "isPostgres" in first;
  first.destroy();
  await sql(`CREATE ${isPostgres ? "SCHEMA" : "DATABASE"} shop;
    CREATE TABLE shop.counter (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO shop.counter VALUES (1, 0);
    CREATE TABLE shop.ledger (n INT PRIMARY KEY, token CHAR(36) NOT NULL);
    CREATE TABLE shop.orders (id INT PRIMARY KEY, item VARCHAR(20)); INSERT INTO shop.orders VALUES (1, 'tea'), (2, 'jam')`);

  return {
    isPostgres,
    sql,
    read,
    between,
    start() {
      writing = true;
      writers = [write(), write(), write()];
    },
    async stop() {
      writing = false;
      await Promise.all(writers);
    },
    /** Waits until the writers have committed some more. */
    async grow(count = 15) {
      const goal = acknowledged.size + count;
      await poll("the writers to commit", async () => acknowledged.size >= goal);
    },
    /** Commits some entries while no writer runs. */
    async add(count = 5) {
      const connection = await connect();
      for (let done = 0; done < count; done++) await append(connection);
      connection.destroy();
    },

    /** A whole second, and the entries that were committed before it. */
    async markSecond() {
      const { entries, value } = await between(async () => {
        const at = Math.floor(Date.now() / 1000) * 1000 + 1000;
        await poll("the next second", async () => Date.now() > at + 20);
        return at;
      });
      return { entries, at: value, date: new Date(value).toISOString().slice(0, 19).replace("T", " ") };
    },

    /** Runs one statement as a transaction of its own. Gives its GTID or its id, and the entries committed before it. */
    async markStatement(statement: string) {
      const { entries, value } = await between(async (connection) => {
        if (isPostgres) return `${(await rows(connection, `${statement}; SELECT txid_current()`))[0][0]}`;
        await connection.query(statement);
        const [[version]] = await rows(connection, "SELECT VERSION()");
        if (version.includes("MariaDB")) return (await rows(connection, "SELECT @@gtid_binlog_pos"))[0][0];
        const [[uuid, executed]] = await rows(connection, "SELECT @@server_uuid, @@global.gtid_executed");
        return `${uuid}:${new RegExp(`${uuid}:(?:\\d+-)?(\\d+)`).exec(executed)?.[1]}`;
      });
      return { entries, gtid: value as string };
    },

    /** The table holds every acknowledged commit under its number, and nothing that was never sent. */
    async expectEveryCommit() {
      const entries = await read();
      expect(entries.map(([n]) => n)).toEqual(entries.map((_, index) => index + 1));
      const expected = [...acknowledged].map(([token, n]) => [n, token] as Entry).sort(([a], [b]) => a - b);
      expect(entries.filter(([, token]) => !inDoubt.has(token))).toEqual(expected);
    },

    /** The table holds exactly these entries. Later checks then count from them. */
    async expectRewoundTo(entries: Entry[]) {
      expect(await read()).toEqual(entries);
      acknowledged.clear();
      inDoubt.clear();
      for (const [n, token] of entries) acknowledged.set(token, n);
    },
  };
}

/** Queries on one connection without pause. `stop` gives the errors that it met. */
export async function watchClient(connection: Connection) {
  const errors: string[] = [];
  let answers = 0;
  let running = true;
  const loop = (async () => {
    while (running) {
      await connection.query("SELECT COUNT(*) FROM shop.ledger").then(
        () => answers++,
        (error) => errors.push(String(error)),
      );
      await sleep(50);
    }
  })();
  return {
    async stop() {
      running = false;
      await loop;
      expect(answers).toBeGreaterThan(0);
      return errors;
    },
  };
}
