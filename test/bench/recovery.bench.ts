import { basename } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connectMysql } from "../../infra/connect/database-connection.ts";
import { poll } from "../../infra/stack/poll.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { processFolders } from "../../workers/platform/local/layout.ts";
import { readLatestRun } from "../../workers/platform/local/process-log.ts";
import { rows } from "../support/ledger.ts";
import { startWorld, type World } from "../support/world.ts";
import { downtimeOf } from "./downtime.ts";
import { compare, figure, median, publish, sideBySide } from "./figures.ts";
import { DATA_BYTES } from "./orders.ts";
import { serverByHand } from "./recovery/by-hand.ts";
import { CHECKSUMS, openShop, type Shop } from "./recovery/shop.ts";

const TRANSACTIONS = Number(process.env.REFLOAT_BENCH_TRANSACTIONS ?? 200_000);
/** "Flat": ten times the data and the transactions lengthen the downtime by no more than this. */
const FLAT = 1.2;

let world: World;
let small: Shop;
let large: Shop;
let byHand: Awaited<ReturnType<typeof serverByHand>>;

beforeAll(async () => {
  world = await startWorld();
  small = await openShop(world, "small", { bytes: DATA_BYTES / 10, transactions: TRANSACTIONS / 10 });
  large = await openShop(world, "large", { bytes: DATA_BYTES, transactions: TRANSACTIONS });
  byHand = await serverByHand(world, large);
});

afterAll(async () => {
  await byHand?.stop();
  await world?.stop();
});

/** From the task's first word of the replay to its result: downloads, the clean shutdown and the flush are inside. */
async function timeReplay(restore: string) {
  const when = async (words: string) => {
    const said = () =>
      processFolders(world.home, "task").some(
        (folder) => basename(folder).includes(`_restore-${restore}-`) && readLatestRun(folder).includes(words),
      );
    await poll(`the task to say ${words}`, said, { intervalMs: 50, timeoutMs: 1_800_000 });
    return performance.now();
  };
  const startedAt = await when("Replaying binlogs");
  return ((await when('"type":"result"')) - startedAt) / 1000;
}

/** Restores while a client runs `statement` again and again, and counts the answers that it got. */
async function restore({ operations, backup, login }: Shop, pitr: object, statement: string) {
  let answers = 0;
  let replay = 0;
  const connect = async () => {
    const connection = await connectMysql(login);
    return { ask: () => connection.query(statement).then(() => answers++), close: () => connection.destroy() };
  };
  const downtime = await downtimeOf(connect, async () => {
    const name = await operations.startRestore({ backupName: backup.name, pitr });
    const [ended, seconds] = await Promise.all([operations.restoreEnded(name), timeReplay(name)]);
    replay = seconds;
    const steps = readProgress(ended)?.past ?? [];
    process.stdout.write(
      `${name}: ${steps.map(({ step, seconds }) => `${step} ${seconds.toFixed(2)} s`).join(", ")}\n`,
    );
  });
  return { downtime, replay, answers };
}

async function undoMistake(shop: Shop) {
  const times = await restore(shop, { type: "transaction", gtid: shop.mistake }, "SELECT 1");
  expect(await rows(await world.mysql(shop.name), CHECKSUMS)).toEqual(shop.checksums);
  return times;
}

test("replay, and the downtime of a restore", async () => {
  const theirs: { downtime: number; replay: number }[] = [];
  const ours: typeof theirs = [];
  const oursSmall: typeof theirs = [];
  const downtime = await compare({
    name: "Restore downtime",
    unit: "s",
    atMost: 0.2,
    async baseline(round) {
      theirs[round] = await byHand.restore();
      return theirs[round].downtime;
    },
    async refloat(round) {
      oursSmall[round] = await undoMistake(small);
      ours[round] = await undoMistake(large);
      return ours[round].downtime;
    },
  });
  const replays = { baseline: theirs.map(({ replay }) => replay), refloat: ours.map(({ replay }) => replay) };
  const name = `Replay of ${TRANSACTIONS.toLocaleString("en")} transactions`;
  const atTenth = median(oursSmall.map((round) => round.downtime));
  publish([
    ...sideBySide(name, "s", replays, 1 / 5),
    ...downtime,
    figure("Restore downtime, baseline less its replay", median(theirs.map((it) => it.downtime - it.replay)), "s"),
    figure("Restore downtime at a tenth of the data", atTenth, "s"),
    figure("Restore downtime, growth at ten times the data", downtime[1].value / atTenth, "×", FLAT),
  ]);
});

test("downtime of a restore to the latest transaction, while a client writes", async () => {
  const countPayments = async () =>
    Number((await rows(await world.mysql(small.name), "SELECT COUNT(*) FROM shop.payments"))[0][0]);
  const downtimes = [];
  for (let round = 0; round < 3; round++) {
    const before = await countPayments();
    const { downtime, answers } = await restore(small, { type: "latest" }, "CALL shop.pay(1)");
    // The stop may cut off the answer to one commit.
    expect([answers, answers + 1]).toContain((await countPayments()) - before);
    downtimes.push(downtime);
  }
  publish([figure("Restore downtime, to latest under writes", median(downtimes), "s")]);
});
