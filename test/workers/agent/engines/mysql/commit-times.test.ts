import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import type { Transaction } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { BINLOG_MAGIC } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { BinlogScanner } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { CommitTimes } from "../../../../../workers/agent/engines/mysql/binlog/commit-times.ts";

const binlog = readFileSync(new URL("../../../../fixtures/changes/mariadb.binlog", import.meta.url));
const scan = (bytes: Buffer) => [...new BinlogScanner("file").push(Buffer.from(bytes))];
const commits = (pieces: Piece[]) => pieces.flatMap((piece) => (piece.kind === "commit" ? piece.transaction : []));

test("a transaction gets the last second in which it was seen not to have committed, under a sound checksum", () => {
  const [first, second, third] = commits(scan(binlog));
  const late = commits(scan(binlog)).at(-1)?.committedAt ?? 0;
  const upTo = ({ gtid }: Transaction) => GtidSet.EMPTY.advancedTo(gtid);
  const times = new CommitTimes();
  times.note({ time: first.committedAt - 5000, position: GtidSet.EMPTY });
  times.note({ time: late + 3000, position: upTo(first) });
  times.note({ time: late + 60_900, position: upTo(first) });
  times.note({ time: late + 61_400, position: upTo(second) });

  const stored = [...times.restamp(scan(binlog))].flatMap((piece) =>
    piece.kind === "bytes" ? piece.bytes : piece.kind === "format" ? piece.event : [],
  );

  const stamps = commits(scan(Buffer.concat([BINLOG_MAGIC, ...stored]))).map(({ committedAt }) => committedAt);
  expect(third).toBeDefined();
  expect(stamps.slice(0, 3)).toEqual([first.committedAt, late + 60_000, late + 61_000]);
  expect(times.isUrgent).toBe(true);
});

test("commits count as seen only since the last long pause between two looks", () => {
  const times = new CommitTimes();
  expect(times.timedSince(100_000)).toBe(100_000);
  for (const time of [100_000, 104_000, 108_000]) times.note({ time, position: GtidSet.EMPTY });
  expect([times.timedSince(109_000), times.timedSince(120_000)]).toEqual([100_000, 120_000]);
  times.note({ time: 130_000, position: GtidSet.EMPTY });
  expect(times.timedSince(131_000)).toBe(130_000);
});
