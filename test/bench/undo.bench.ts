import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import type { Connection } from "mysql2/promise";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { coverOf } from "../../shared/recovery/survey-route.ts";
import { listSegments, openSegment } from "../../shared/repository/segment.ts";
import { Compactor } from "../../workers/agent/archive/compact.ts";
import { binlogMerging } from "../../workers/agent/engines/mysql/binlog/merge-binlogs.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { programs } from "../support/programs.ts";
import { shellIn } from "../support/shell.ts";
import { startWorld, type World } from "../support/world.ts";
import { startUndoRig } from "../workers/agent/engines/mysql/undo/rig.ts";
import { watchAgentMemory } from "./agent-memory.ts";
import { compare, figure, median, publish } from "./figures.ts";
import { DATA_BYTES, fillOrders } from "./orders.ts";
import { openShop } from "./recovery/shop.ts";

const TRANSACTIONS = Number(process.env.REFLOAT_BENCH_TRANSACTIONS ?? 200_000);
/** "Flat": ten times the data lengthens the undo by no more than this. */
const FLAT = 1.2;

let world: World;
let shell: ReturnType<typeof shellIn>;

beforeAll(async () => {
  world = await startWorld();
  shell = shellIn(world.home, world.env);
});

afterAll(() => world?.stop());

const refloat = (words: string) => shell.ok(`refloat ${words} -n ${world.namespace}`);

async function secondsOf(work: () => Promise<unknown>) {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

async function commit(db: Connection, sql: string) {
  const executed = async () => GtidSet.parse((await rows(db, "SELECT @@gtid_executed"))[0][0]);
  const before = await executed();
  await db.query(sql);
  return (await executed()).minus(before);
}

test("an undo of 1,000 rows", async () => {
  const SUM = "SELECT SUM(total) FROM shop.orders WHERE id <= 1000";
  async function shopOf(name: string, bytes: number) {
    // The archiver uploads at its default interval.
    await world.createMysql(name, {
      backup: { pitr: { ...archivingTo("s3").backup.pitr, timeBetweenUploads: undefined } },
    });
    await fillOrders(await world.mysql(name), bytes);
    await operationsOn(world, name, { timeoutMs: 3_600_000 }).backUp("s3");
    const db = await world.mysql(name);
    const before = await rows(db, SUM);
    const spoil = () => commit(db, "UPDATE shop.orders SET total = total + 1 WHERE id <= 1000");
    async function undo(gtid: GtidSet) {
      const undoing = refloat(`undo ${name} ${gtid} --yes`);
      const isBack = async () => `${await rows(db, SUM)}` === `${before}`;
      const [seconds] = await Promise.all([secondsOf(() => poll("the rows", isBack, { intervalMs: 20 })), undoing]);
      return seconds;
    }
    return { db, spoil, undo };
  }
  const [small, large] = [await shopOf("small", DATA_BYTES / 10), await shopOf("large", DATA_BYTES)];
  const atTenth: number[] = [];
  let gtid = GtidSet.EMPTY;
  const figures = await compare({
    name: "Undo of 1,000 rows, against a restore of their table",
    unit: "s",
    atMost: 0.2,
    async baseline() {
      gtid = await large.spoil();
      await poll("the archive", () => refloat(`show large ${gtid}`));
      const seconds = await secondsOf(() => refloat(`restore large --before ${gtid} --table shop.orders`));
      await large.db.query("DROP TABLE shop.orders_restored");
      return seconds;
    },
    async refloat() {
      // The restore has put its whole table into the archive, which an undo from before it would have to read.
      await large.undo(gtid);
      atTenth.push(await small.undo(await small.spoil()));
      return large.undo(await large.spoil());
    },
  });
  publish([
    ...figures,
    figure("Undo of 1,000 rows, growth at ten times the data", figures[1].value / median(atTenth), "×", FLAT),
  ]);
});

test.each(["UPDATE", "DELETE"])("an undo of the %s of 1,000,000 rows", async (verb) => {
  const rig = await startUndoRig("mysql");
  try {
    await rig.db.query(`SET cte_max_recursion_depth = 1000000, sql_log_bin = 0; CREATE DATABASE shop; USE shop;
      CREATE TABLE payments (id BIGINT PRIMARY KEY, account INT, amount DECIMAL(8, 2), paid DATETIME(6), reference CHAR(36), KEY (account));
      INSERT INTO payments WITH RECURSIVE seq (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM seq WHERE n < 1000000)
        SELECT n, n * 7919 % 20000, n % 50000 / 100, NOW(6), UUID() FROM seq; SET sql_log_bin = 1; SET GLOBAL sync_binlog = 1`);
    const checksum = await rig.sql("CHECKSUM TABLE payments");
    const peaks: number[] = [];
    let gtid = GtidSet.EMPTY;
    const figures = await compare({
      name: `Undo of 1,000,000 rows, against their ${verb}`,
      unit: "s",
      atMost: 3,
      baseline: () =>
        secondsOf(async () => {
          gtid = await rig.commit(
            verb === "UPDATE" ? "UPDATE payments SET amount = amount + 1" : "DELETE FROM payments",
          );
        }),
      async refloat() {
        // The accident is noticed once it is archived, and purged.
        await sleep(15_000);
        const startedAt = performance.now();
        const phases = new Map<string, number>();
        const { child, ended } = await rig.start("undoRows", rig.requestFor(gtid), (message) => {
          const phase = message.replace(/[:.].*/, "");
          if (!phases.has(phase)) phases.set(phase, (performance.now() - startedAt) / 1000);
        });
        const memory = watchAgentMemory(Number(child.pid));
        await ended;
        peaks.push(memory.stop());
        process.stdout.write(`${[...phases].map(([phase, at]) => `${at.toFixed(1)} s: ${phase}`).join("; ")}\n`);
        expect(await rig.sql("CHECKSUM TABLE payments")).toEqual(checksum);
        return phases.get("Waiting for the archive to hold the undo") as number;
      },
    });
    publish([...figures, figure(`Undo of 1,000,000 rows, memory after ${verb}`, Math.max(...peaks), "MiB", 256)]);
  } finally {
    await rig.stop();
  }
});

test("find over a compacted archive", async () => {
  const { mistake } = await openShop(world, "busy", { bytes: 1e6, transactions: TRANSACTIONS });
  await refloat(`show busy ${mistake}`);
  const [store, [timeline = ""]] = [world.stores.s3, mistake.split(":")];
  const compactor = new Compactor(store, timeline, new AbortController().signal, expect.fail, binlogMerging);
  while (await compactor.round(Date.now() + 86_400_000));
  const folder = join(world.home, "binlogs");
  mkdirSync(folder);
  const files: string[] = [];
  for (const segment of coverOf(await listSegments(store, timeline), 0, Number.POSITIVE_INFINITY)) {
    files.push(join(folder, `${files.length}`));
    writeFileSync(files.at(-1) as string, await buffer((await openSegment(store, segment)).bytes()));
  }
  const name = `Search of ${TRANSACTIONS.toLocaleString("en")} transactions, against mysqlbinlog`;
  publish(
    await compare({
      name,
      unit: "s",
      atMost: 1,
      baseline: () => secondsOf(() => execa(join(programs.mysqlBin, "mysqlbinlog"), files, { stdout: "ignore" })),
      refloat: () =>
        secondsOf(async () => expect(await refloat("find busy --table shop.payments --since 24h")).toContain(mistake)),
    }),
  );
});
