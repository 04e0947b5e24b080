import fc from "fast-check";
import { expect, test } from "vitest";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { RouteRequest } from "../../../shared/recovery/route.ts";
import { chooseRoute } from "../../../shared/recovery/route.ts";
import { checkReach, segmentsOf, segmentsUpTo, surveyRoute } from "../../../shared/recovery/survey-route.ts";
import type { Target } from "../../../shared/recovery/target.ts";
import type { Timeline } from "../../../shared/recovery/timeline.ts";
import type { Segment } from "../../../shared/repository/segment.ts";
import { database, segment, time, upTo } from "../../support/numbered-history.ts";

const readHeader = async ({ from, to }: Segment) => ({
  format: 1 as const,
  timeline: "",
  before: upTo(from),
  after: upTo(to),
  lastCommitAt: "",
});

function timeline(
  id: string,
  segments: Segment[],
  completeUntil: number,
  fork?: { parent: string; at: number; second: number; skipped?: string; uid?: string },
): Timeline {
  const position = upTo(Math.max(...segments.map(({ to }) => to)));
  return {
    id,
    segments,
    head: { format: 1, database, position, completeUntil: time(completeUntil) },
    fork: fork && {
      format: 1,
      database: { ...database, uid: fork.uid ?? database.uid },
      parent: fork.parent,
      forkedAt: upTo(fork.at),
      skipped: GtidSet.parse(fork.skipped ?? ""),
      startedAt: time(fork.second),
    },
  };
}

const first = timeline("first", [segment(0, 10), segment(10, 20), segment(20, 30)], 40);
const second = timeline("second", [segment(15, 25, 50)], 60, { parent: "first", at: 15, second: 40 });
const backupAt = (last: number) => ({
  database,
  timeline: "first",
  position: String(upTo(last)),
  consistentAt: time(last + 0.5),
});
const date = (at: number): Target => ({ type: "date", at: at * 1000 });
const transaction = (number: number): Target => ({ type: "transaction", gtid: { source: "0", number } });
const latest: Target = { type: "latest" };

async function plan(timelines: Timeline[], target: Target, more: Partial<RouteRequest> = {}) {
  const request = { backup: backupAt(5), target, into: database, ...more };
  const route = chooseRoute(new Map(timelines.map((entry) => [entry.id, entry])), request);
  checkReach(await surveyRoute(route, request.backup, { readHeader }), target, "s3://b", { crossGaps: false });
  return route.map(
    (leg) =>
      `${leg.timeline.id}: ${segmentsOf(leg)
        .map(({ key }) => key)
        .join(" ")}`,
  );
}

test("a date lies on the timeline that was live then", async () => {
  expect(await plan([first, second], date(25))).toEqual(["first: 0-10 10-20 20-30"]);
  expect(await plan([first, second], date(45))).toEqual(["first: 0-10 10-20", "second: 15-25"]);
  await expect(plan([first, second], date(61))).rejects.toThrow("past the archive");
  await expect(plan([first, second], date(5))).rejects.toThrow("before the backup");
});

test("a number that two timelines use means the newest, unless the annotation says otherwise", async () => {
  expect(await plan([first, second], transaction(22))).toHaveLength(2);
  expect(await plan([first, second], transaction(22), { timeline: "first" })).toHaveLength(1);
  expect(await plan([first, second], transaction(12))).toHaveLength(1);
  expect(await plan([first, second], transaction(28))).toHaveLength(1);
  await expect(plan([first, second], transaction(31))).rejects.toThrow("not in the archive");
  await expect(plan([first, second], latest, { timeline: "third" })).rejects.toThrow("one of: second, first");
});

test("a backup never enters a timeline that left before it, or that skipped what it holds", async () => {
  expect(await plan([first, second], latest, { backup: backupAt(18) })).toEqual(["first: 10-20 20-30"]);
  const skipping = timeline("second", [segment(30, 35, 50)], 60, {
    parent: "first",
    at: 30,
    second: 40,
    skipped: "0:8",
  });
  expect(await plan([first, skipping], latest, { backup: backupAt(9) })).toHaveLength(1);
  expect(await plan([first, skipping], latest, { backup: backupAt(7) })).toHaveLength(2);
});

test("another cluster's timeline is followed only when that cluster took the name over", async () => {
  const foreign = timeline("copy", [segment(15, 25, 50)], 60, { parent: "first", at: 15, second: 40, uid: "other" });
  expect(await plan([first, foreign], latest)).toHaveLength(1);
  const copy = { ...database, name: "copy", uid: "other" };
  const renamed = { ...foreign, fork: foreign.fork && { ...foreign.fork, database: copy } };
  expect(await plan([first, renamed], latest, { into: copy })).toHaveLength(1);
  expect(await plan([first, foreign], latest, { into: { ...database, uid: "other" } })).toHaveLength(2);
});

test("a third cluster of the backup's name is not guessed at", async () => {
  const middle = timeline("middle", [segment(15, 25, 50)], 60, {
    parent: "first",
    at: 15,
    second: 40,
    uid: "second-uid",
  });
  const into = { ...database, uid: "third-uid" };
  await expect(plan([first, middle], latest, { into })).rejects.toThrow("to middle to follow it, or to first");
  expect(await plan([first, middle], latest, { into, timeline: "middle" })).toHaveLength(2);
  expect(await plan([first, middle], date(30), { into })).toHaveLength(1);
});

test("a skip finds its transaction on an abandoned timeline, and a mistyped part of it is refused", async () => {
  expect(await plan([first, second], { type: "skip", gtids: "0:28-99" })).toHaveLength(1);
  expect(await plan([first, second], { type: "skip", gtids: "0:12" })).toHaveLength(2);
  await expect(plan([first], { type: "skip", gtids: "0:12,7:3" })).rejects.toThrow("no such transaction (7:3)");
});

test("a target before a fork does not inherit what that fork skipped", () => {
  const skipping = timeline("second", [segment(30, 35, 50)], 60, {
    parent: "first",
    at: 30,
    second: 40,
    skipped: "0:8",
  });
  const catalog = new Map([first, skipping].map((entry) => [entry.id, entry]));
  const skipsTo = (target: Target) =>
    chooseRoute(catalog, { backup: backupAt(5), target, into: database }).map(({ skipped }) => String(skipped));
  expect(skipsTo(transaction(20))).toEqual([""]);
  expect(skipsTo(transaction(33))).toEqual(["0:8", ""]);
});

test("the room for a replay is reckoned only up to its target", () => {
  const route = chooseRoute(new Map([["first", first]]), { backup: backupAt(5), target: latest, into: database });
  const counts = [date(10), date(11), transaction(10), transaction(11), latest].map(
    (target) => segmentsUpTo(route, target).length,
  );
  expect(counts).toEqual([1, 2, 1, 2, 3]);
});

test("a gap blocks only the targets beyond it", async () => {
  const holed = { ...first, segments: [segment(0, 10), segment(20, 30)] };
  expect(await plan([holed], date(10))).toHaveLength(1);
  expect(await plan([holed], transaction(10))).toHaveLength(1);
  expect(await plan([holed], latest, { backup: backupAt(20) })).toEqual(["first: 20-30"]);
  for (const target of [date(11), transaction(15), transaction(25), latest]) {
    await expect(plan([holed], target)).rejects.toThrow(
      /0:11-20 are missing from s3:\/\/b\. Restore to 1970-01-01 00:00:10 UTC or earlier/,
    );
  }
  await expect(plan([holed, second], date(45))).rejects.toThrow("0:11-15 are missing");
  await expect(plan([{ ...first, segments: first.segments.slice(0, 2) }], latest)).rejects.toThrow(
    "0:21-30 are missing",
  );
});

test("whatever segments overlap or are missing, the survey finds exactly the first gap", async () => {
  const spans = fc.array(fc.tuple(fc.nat(25), fc.integer({ min: 1, max: 8 })), { minLength: 1, maxLength: 14 });
  const property = fc.asyncProperty(spans, fc.nat(10), async (list, start) => {
    const segments = list
      .map(([from, length]) => segment(from, from + length))
      .sort((a, b) => a.from - b.from || a.to - b.to);
    let reached = start;
    while (segments.some(({ from, to }) => from <= reached && reached < to)) reached++;

    const backup = backupAt(start);
    const route = chooseRoute(new Map([["first", timeline("first", segments, 99)]]), {
      backup,
      target: latest,
      into: database,
    });
    const reach = await surveyRoute(route, backup, { readHeader });
    expect(reach.position.size).toBe(reached);
    expect(reach.missing !== undefined).toBe(segments.some(({ to }) => to > reached));
  });
  await fc.assert(property, { seed: 2, numRuns: 500 });
});
