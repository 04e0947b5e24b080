import { expect, test } from "vitest";
import { planCompaction, ROUND_MS } from "../../../../shared/database/retention/plan-compaction.ts";
import type { Segment } from "../../../../shared/repository/segment.ts";

const DAY_SECONDS = 86_400;
const LATER = 1e12;
const segment = (from: number, to: number, size = 1000, lastCommit = to * 1000): Segment => ({
  key: `${from}-${to}`,
  from,
  to,
  size,
  lastCommit,
});
const singles = (from: number, to: number, size?: number) =>
  Array.from({ length: to - from }, (_, index) => segment(from + index, from + index + 1, size));
const listed = (segments: Segment[]) => segments.sort((a, b) => a.from - b.from || a.to - b.to);
const merges = (segments: Segment[], now = LATER, avoided?: Set<string>) =>
  planCompaction(listed(segments), now, avoided).merges.map((run) => `${run[0]?.from}-${run.at(-1)?.to}`);

/** Carries a round out on names alone. */
function round(segments: Segment[], now: number) {
  const plan = planCompaction(segments, now);
  const gone = new Set(plan.redundancies.flatMap(({ redundant }) => redundant));
  const merged = plan.merges.map((run) => {
    const size = run.reduce((sum, source) => sum + source.size, 0);
    return segment(run[0]?.from ?? 0, run.at(-1)?.to ?? 0, size, run.at(-1)?.lastCommit);
  });
  const written = merged.reduce((sum, { size }) => sum + size, 0);
  return { segments: listed([...segments.filter((one) => !gone.has(one)), ...merged]), written };
}

function expectUnbroken(segments: Segment[], end: number) {
  expect(segments.map(({ from }) => from)).toEqual([0, ...segments.slice(0, -1).map(({ to }) => to)]);
  expect(segments.at(-1)?.to).toBe(end);
}

test.each([0, 7 * 3600 + 13 * 60 + 29])(
  "a day of one-second segments from second %i never has 200 objects",
  (start) => {
    let segments: Segment[] = [];
    let most = 0;
    let written = 0;
    for (let second = 0; second < DAY_SECONDS; second++) {
      const now = (start + second) * 1000;
      most = Math.max(most, segments.push(segment(second, second + 1, 1000, now)));
      if (now % ROUND_MS > 0) continue;
      const result = round(segments, now);
      segments = result.segments;
      written += result.written;
    }
    expect(most).toBeLessThan(200);
    expect(written).toBeLessThan(4 * DAY_SECONDS * 1000);
    for (let rounds = 0; rounds < 4; rounds++) segments = round(segments, (start + DAY_SECONDS + 300) * 1000).segments;
    expect(segments.length).toBeLessThan(40);
    expectUnbroken(segments, DAY_SECONDS);
  },
);

test("a day that was never compacted is caught up with in a few rounds", () => {
  let segments = singles(0, DAY_SECONDS);
  for (let rounds = 0; rounds < 2; rounds++) segments = round(segments, (DAY_SECONDS + 10) * 1000).segments;
  expect(segments.length).toBeLessThan(200);
  expectUnbroken(segments, DAY_SECONDS);
});

test("merges neither across a gap, nor what is recent, large or unusable, nor past 64 MiB", () => {
  expect(merges([...singles(0, 5), ...singles(6, 11), ...singles(12, 14)])).toEqual(["0-5", "6-11"]);
  expect(merges(singles(0, 200), 179_000)).toEqual(["0-59"]);
  expect(merges([...singles(0, 5), segment(5, 6, 8 * 2 ** 20), ...singles(6, 11)])).toEqual(["0-5", "6-11"]);
  expect(merges(singles(0, 11), LATER, new Set(["5-6"]))).toEqual(["0-5", "6-11"]);
  expect(merges(singles(0, 20, 7 * 2 ** 20))).toEqual(["0-9", "9-18"]);
});

test("only a segment that one other holds whole is redundant, and of two alike one stays", () => {
  const twin = { ...segment(0, 4), key: "twin" };
  const segments = listed([segment(0, 4), twin, ...singles(0, 2), segment(3, 6), segment(4, 9), segment(9, 10)]);
  const { redundancies } = planCompaction(segments, 0);
  expect(redundancies.map(({ holder, redundant }) => [holder.key, redundant.map(({ key }) => key)])).toEqual([
    ["0-4", ["0-1", "twin", "1-2"]],
  ]);
});
