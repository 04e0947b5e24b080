import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { findChanges, foundChangesSchema } from "../../../../shared/database/history/find.ts";
import { searchArchive } from "../../../../shared/database/history/search-archive.ts";
import { readDatabase } from "../../../../shared/database/kinds.ts";
import { BINLOG_MAGIC } from "../../../../shared/engines/mysql/binlog/event-fields.ts";
import { BinlogScanner } from "../../../../shared/engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { Archives } from "../../../../shared/repository/archives.ts";
import { listSegments, writeSegment } from "../../../../shared/repository/segment.ts";
import { writeFork, writeHead } from "../../../../shared/repository/timeline.ts";
import { streamOf } from "../../../../shared/repository/zstd.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";

/** The recorded binlog's format description, and its transactions by number. */
const start = [BINLOG_MAGIC];
const transactions: { bytes: Buffer[]; at: number }[] = [];
for (const piece of new BinlogScanner("file").push(readFileSync("test/fixtures/changes/mariadb.binlog"))) {
  if (piece.kind === "format") start.push(piece.event);
  if (piece.kind === "begin") transactions.push({ bytes: [], at: piece.transaction.committedAt });
  if (piece.kind === "bytes") transactions.at(-1)?.bytes.push(piece.bytes);
}
const upTo = (last: number) => GtidSet.of([["0", [1, last]]]);

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox();
});
afterAll(() => sandbox.stop());

/** A cluster without backups, whose archive has a segment between each pair of transaction numbers. */
async function archived(cuts: number[][]) {
  const store = sandbox.stores.s3;
  const database = { namespace: sandbox.namespace, name: randomUUID(), uid: randomUUID() };
  const spec = { backup: { storages: sandbox.storages, pitr: { storageName: "s3" } } };
  const cluster = { apiVersion: "pxc.percona.com/v1", kind: "PerconaXtraDBCluster", metadata: database, spec };
  async function add(timeline: string, pairs: number[][]) {
    for (const [from, to] of pairs) {
      const held = transactions.slice(from, to);
      const bytes = Buffer.concat([...start, ...held.flatMap((one) => one.bytes)]);
      const lastCommitAt = new Date(held.at(-1).at).toISOString();
      const header = { timeline, before: upTo(from), after: upTo(to), lastCommitAt };
      await writeSegment(store, header, { size: bytes.length, bytes: streamOf(bytes) });
    }
    await writeHead(store, timeline, { database, position: upTo(Math.max(...pairs.flat())) });
  }
  const timeline = randomUUID();
  await add(timeline, cuts);
  const find = async (query = {}) =>
    foundChangesSchema.parse(
      await findChanges(sandbox.kube, readDatabase(cluster), { since: 0, until: 4e12, minRows: 10, ...query }),
    );
  return { store, database, timeline, add, find, segments: () => listSegments(store, timeline) };
}

const numbers = ({ changes }) => changes.map(({ gtid }) => Number(gtid.split("-")[2]));
const singles = (count: number) => Array.from({ length: count }, (_, at) => [at, at + 1]);

test("lists each change once, newest first, and says when it stopped early", async () => {
  const { find } = await archived([
    [0, 4],
    [2, 7],
    [7, 11],
  ]);
  const all = await find();
  expect(numbers(all)).toEqual([11, 10, 9, 8, 7, 5, 4, 3, 2, 1]);
  expect(all).toMatchObject({ gaps: [], archivedFrom: new Date(transactions[0].at).toISOString() });
  expect(all.stoppedEarly).toBeUndefined();

  const few = await find({ limit: 2 });
  expect([numbers(few), few.stoppedEarly?.reason]).toEqual([[11, 10], "limit"]);
  const hurried = await find({ timeLimitMs: 0 });
  expect([numbers(hurried), hurried.stoppedEarly?.reason]).toEqual([[11, 10, 9, 8], "time"]);
  expect(numbers(await find({ since: transactions.at(-1).at + 1000 }))).toEqual([]);
  await expect(find({ since: 5, until: 4 })).rejects.toThrow("would start after it ends");
});

test("goes on past missing and damaged segments, and names both", async () => {
  const { find, store, segments } = await archived([
    [0, 2],
    [4, 7],
    [7, 9],
    [9, 11],
  ]);
  const { key } = (await segments())[2];
  await store.put(key, (await store.get(key)).subarray(0, -9));
  const found = await find();
  expect(numbers(found)).toEqual([11, 10, 7, 5, 2, 1]);
  expect(found.gaps.map(({ message }) => message)).toEqual([
    expect.stringContaining("2 transactions of timeline"),
    expect.stringContaining(`${key} is damaged`),
  ]);
});

test("lists again when segments are compacted during the search", async () => {
  const { database, store, timeline, add, segments } = await archived(singles(11));
  const archives = new Archives([store]);
  const stale = await archives.readHistory({ database, backups: [] }, { search: true });
  const small = (await segments()).slice(0, 9);
  await add(timeline, [
    [0, 10],
    [10, 11],
  ]);
  await store.delete(small.map(({ key }) => key));
  const found = await searchArchive(archives, stale, { since: 0, until: 4e12, minRows: 10, limit: 50 });
  expect([numbers(found), found.gaps]).toEqual([[11, 10, 9, 8, 7, 5, 4, 3, 2, 1], []]);
});

test("follows a restore's timeline, marks what it undid, and leaves out other databases' forks", async () => {
  const { find, store, database, timeline, add } = await archived([[0, 5]]);
  const [own, other] = [randomUUID(), randomUUID()];
  const fork = { parent: timeline, forkedAt: upTo(3), skipped: GtidSet.EMPTY };
  const startedAt = new Date(transactions[5].at + 1).toISOString();
  await writeFork(store, own, { ...fork, database, startedAt });
  await add(own, [[3, 4]]);
  await writeFork(store, other, { ...fork, database: { ...database, name: "copy" }, startedAt });
  await add(other, [[3, 11]]);
  await writeHead(store, other, { database: { ...database, name: "copy" }, position: upTo(11) });
  const { changes } = await find({ table: "zoo.wide" });
  expect(changes.map((change) => [change.gtid, change.timeline === own, change.undone]).sort()).toEqual([
    ["0-1-2", false, undefined],
    ["0-1-3", false, undefined],
    ["0-1-4", false, true],
    ["0-1-4", true, undefined],
    ["0-1-5", false, true],
  ]);
});
