import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { listSegments } from "../../shared/repository/segment.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { startWorld, type World } from "../support/world.ts";
import { figure, median, percentile, publish } from "./figures.ts";

const SECONDS = 10;
const LOOK_MS = 50;
const INSERT = "INSERT INTO shop.events (details) VALUES (TO_BASE64(RANDOM_BYTES(750)))";

let world: World;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
  await (await world.mysql("db")).query(
    "CREATE DATABASE shop; CREATE TABLE shop.events (id BIGINT AUTO_INCREMENT PRIMARY KEY, details TEXT)",
  );
});

afterAll(() => world?.stop());

/** For each commit, the seconds from its acknowledgement until a listing of the bucket shows a segment that holds it. */
async function lags() {
  const connection = await world.mysql("db");
  const [[timeline, executed]] = await rows(connection, "SELECT @@server_uuid, @@global.gtid_executed");
  const before = GtidSet.parse(executed).size;
  /** How many of this round's commits are stored. With one writer, the count of transactions names each. */
  const countStored = async () =>
    Math.max(0, ...(await listSegments(world.stores.s3, timeline)).map(({ to }) => to)) - before;
  await poll("the archiver to catch up", async () => (await countStored()) === 0);

  const committedAt: number[] = [];
  const storedAt: number[] = [];
  let writing = true;
  const write = async () => {
    for (const end = performance.now() + SECONDS * 1000; performance.now() < end; await sleep(1)) {
      await connection.query(INSERT);
      committedAt.push(performance.now());
    }
    writing = false;
  };
  const look = async () => {
    for (const count = await countStored(); storedAt.length < count; ) storedAt.push(performance.now());
    return !writing && storedAt.length >= committedAt.length;
  };
  await Promise.all([write(), poll("every commit to be stored", look, { intervalMs: LOOK_MS })]);
  expect(storedAt).toHaveLength(committedAt.length);
  return committedAt.map((at, index) => ((storedAt[index] as number) - at) / 1000);
}

test("commit to stored, at one-second uploads", async () => {
  const rounds = [await lags(), await lags(), await lags()];
  const across = (of: (round: number[]) => number) => median(rounds.map(of));
  publish([
    figure(
      "commit to stored, commits",
      across((round) => round.length / SECONDS),
      "per s",
    ),
    figure("commit to stored, median", across(median), "s"),
    figure(
      "commit to stored, p99",
      across((round) => percentile(round, 0.99)),
      "s",
      2,
    ),
  ]);
});
