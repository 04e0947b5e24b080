import { expect, test } from "vitest";
import { estimateRestore } from "../../../shared/database/history/estimate.ts";
import { knownBackups } from "../../../shared/database/history/load-history.ts";
import { replayOf } from "../../../shared/database/history/point-plan.ts";
import { describeBackups, describeTimelines } from "../../../shared/database/history/timeline.ts";
import type { ArchiveReader } from "../../../shared/recovery/archive-reader.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { buildHistory, type History, type HistoryFacts } from "../../../shared/recovery/history.ts";
import { landingOf, lossOf } from "../../../shared/recovery/loss.ts";
import { planRecovery } from "../../../shared/recovery/plan.ts";
import type { RecoveryTarget } from "../../../shared/recovery/target.ts";
import type { Timeline } from "../../../shared/recovery/timeline.ts";
import { unbrokenSince } from "../../../shared/recovery/window.ts";
import type { Segment } from "../../../shared/repository/segment.ts";
import { BACKUP_POINT, DRILLED } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { database, segment, time, upTo } from "../../support/numbered-history.ts";

function timeline(
  id: string,
  segments: Segment[],
  until: number,
  fork?: { at: number; second: number; name?: string },
) {
  const owner = fork?.name ? { ...database, name: fork.name, uid: "other" } : database;
  return {
    id,
    segments,
    head: { format: 1, database: owner, position: upTo(segments.at(-1)?.to ?? 0), completeUntil: time(until) },
    fork: fork && {
      format: 1,
      database: owner,
      parent: "first",
      forkedAt: upTo(fork.at),
      skipped: GtidSet.EMPTY,
      startedAt: time(fork.second),
    },
  } satisfies Timeline;
}

function backup(last: number, { on = "first", second = last, failed = "" } = {}): Backup {
  const point = { database, timeline: on, position: `${upTo(last)}`, consistentAt: time(second) };
  const proof = { passed: false, at: time(99), drill: "d", backup: "b", reason: failed, message: `Found: ${failed}` };
  const annotations = { [BACKUP_POINT]: JSON.stringify(point), ...(failed && { [DRILLED]: JSON.stringify(proof) }) };
  const metadata = {
    ...database,
    name: `${on}-${last}`,
    resourceVersion: "1",
    creationTimestamp: time(0),
    annotations,
  };
  return { apiVersion: "refloat.dev/v1alpha1", kind: "Backup", metadata, status: { state: "Succeeded" } };
}

function recordsOf(timelines: Timeline[], objects: Backup[], more: Partial<HistoryFacts> = {}) {
  const archives = [new Map(timelines.map((one) => [one.id, one]))];
  return buildHistory({ database, backups: knownBackups(objects), archives, ...more });
}

const archive: ArchiveReader = {
  url: "s3://b",
  readHeader: async ({ from, to }) => ({
    format: 1,
    timeline: "",
    before: upTo(from),
    after: upTo(to),
    lastCommitAt: "",
  }),
  async findCommit({ from, to, lastCommit }, wanted) {
    for (let number = from + 1; number <= to; number++) {
      const committedAt = lastCommit - (to - number) * 1000;
      if (wanted({ gtid: { source: "0", number }, committedAt })) return { before: upTo(number - 1), committedAt };
    }
    return undefined;
  },
};

const first = timeline("first", [segment(0, 10), segment(10, 20), segment(20, 30)], 38);
const second = timeline("second", [segment(15, 25, 50)], 60, { at: 15, second: 40 });
const holed = { ...first, segments: [segment(0, 10), segment(20, 30)] };
const forked = recordsOf([first, second], [backup(5), backup(12), backup(18)]);

const date = (at: number): RecoveryTarget => ({ type: "date", at: at * 1000 });
const transaction = (number: number): RecoveryTarget => ({ type: "transaction", gtid: { source: "0", number } });
const latest: RecoveryTarget = { type: "latest" };

async function way(history: History, target: RecoveryTarget, timeline?: string, name?: string) {
  const backup = history.backups.find((known) => known.name === name);
  const plan = await planRecovery(history, archive, { target, timeline, backup });
  return {
    ...plan,
    ...replayOf(plan, target),
    backup: plan.backup.name,
    abandoned: plan.timeline !== history.live?.id,
  };
}

async function lanes(history: History) {
  const timelines = await describeTimelines(history, archive);
  const span = ({ from, until }: { from: string; until?: string }) =>
    `${Date.parse(from) / 1000}-${until ? Date.parse(until) / 1000 : ""}`;
  return timelines.map(({ id, current, ranges, gaps }) => ({
    id,
    current,
    ranges: ranges.map(span),
    gaps: gaps.map((gap) => `${span(gap)} lacks ${gap.missing}`),
  }));
}

test("a plan starts from the newest backup before its target, and replays only what lies between", async () => {
  expect(await way(forked, date(11))).toMatchObject({ backup: "first-5", segments: 2 });
  expect(await way(forked, transaction(15))).toMatchObject({ backup: "first-12", transactions: 2, bytes: 100 });
  expect(await way(forked, date(25))).toMatchObject({ backup: "first-18", timeline: "first", abandoned: true });
});

test("after a restore, the latest point passes over a newer backup of the history that was left", async () => {
  const expected = { backup: "first-12", timeline: "second", abandoned: false, transactions: 13 };
  expect(await way(forked, latest)).toMatchObject(expected);
  expect(await way(forked, date(45))).toMatchObject(expected);
  const since = recordsOf([first, second], [backup(12), backup(20, { on: "second", second: 47 })]);
  expect(await way(since, latest)).toMatchObject({ backup: "second-20" });
  expect(await way(since, date(45))).toMatchObject({ backup: "first-12" });
});

test("a number that two timelines use means the newest, and the plan names the other", async () => {
  expect(await way(forked, transaction(22))).toMatchObject({ timeline: "second", otherTimelines: ["first"] });
  expect(await way(forked, transaction(22), "first")).toMatchObject({ backup: "first-18", otherTimelines: ["second"] });
  expect(await way(forked, transaction(28))).toMatchObject({ timeline: "first", otherTimelines: [] });
  await expect(way(forked, latest, "third")).rejects.toThrow("Choose one of: first, second");
});

test("a damaged backup is passed over, and one that only failed a SQL check comes last", async () => {
  const records = (failed: string) => recordsOf([first], [backup(5), backup(12, { failed })]);
  expect(await way(records("PartDamaged"), latest)).toMatchObject({ backup: "first-5" });
  const doubted = backup(12, { failed: "CheckFailed" });
  expect(await way(recordsOf([holed], [backup(22, { failed: "CheckFailed" }), backup(5)]), latest)).toMatchObject({
    backup: "first-22",
  });
  expect(await way(recordsOf([first], [doubted, backup(5)]), latest)).toMatchObject({ backup: "first-5" });
  const [marked] = describeBackups([backup(12, { failed: "PartDamaged" })]);
  expect(marked).toMatchObject({ name: "first-12", good: false, problem: "Found: PartDamaged" });
});

test("a target without a way is refused with the cause that matters", async () => {
  await expect(way(forked, date(3))).rejects.toThrow("The oldest, first-5, restores to 1970-01-01 00:00:05 UTC");
  await expect(way(forked, date(61))).rejects.toThrow("past the archive");
  await expect(way(forked, transaction(99))).rejects.toThrow("not in the archive");
  await expect(way(recordsOf([holed], [backup(5), backup(22)]), date(15))).rejects.toThrow("0:11-20 are missing");
});

test("a date between two timelines, or before the first, gets no advice that cannot work", async () => {
  await expect(way(forked, date(39))).rejects.toThrow(/ends at .*00:38 UTC. The database began another at .*00:40 UTC/);
  const later = recordsOf([first, second], [backup(20, { on: "second", second: 45 })]);
  await expect(way(later, date(20), "first")).rejects.toThrow(/Take a backup.$/);
});

test("the window reaches back across a restore only as far as the timelines that were left restore", async () => {
  const third = timeline("third", [segment(12, 20, 70)], 80, { at: 12, second: 62 });
  const late = timeline("late", [segment(12, 20, 210)], 220, { at: 12, second: 200 });
  const since = async (...timelines: Timeline[]) =>
    (await unbrokenSince(recordsOf(timelines, [backup(5), backup(22)]), 5000, archive)) / 1000;
  expect(await since(first, second, third)).toBe(5);
  expect(await since(first, { ...second, segments: [], head: undefined }, third)).toBe(62);
  expect(await since({ ...first, segments: [segment(0, 15), segment(20, 30)] }, second, third)).toBe(22);
  expect(await since(first, late)).toBe(200);
});

test("the history has a lane for each restore, and none for a copy in another cluster", async () => {
  const copy = timeline("copy", [segment(15, 25, 70)], 80, { at: 15, second: 65, name: "copy" });
  const records = recordsOf([first, second, copy], [backup(5), backup(18)]);
  expect(await lanes(records)).toEqual([
    { id: "first", current: false, ranges: ["5-38"], gaps: [] },
    { id: "second", current: true, ranges: ["40-60"], gaps: [] },
  ]);
  expect((await describeTimelines(records))[1]?.fork).toMatchObject({ parent: "first", position: "0:1-15" });
  expect(await way(records, latest)).toMatchObject({ timeline: "second" });
});

test("a gap lasts until the next backup, and every second of a range has a plan and none outside", async () => {
  expect(await lanes(recordsOf([holed], [backup(5)]))).toMatchObject([
    { ranges: ["5-10"], gaps: ["10- lacks 0:11-20"] },
  ]);
  const records = recordsOf([holed], [backup(5), backup(7), backup(22)]);
  expect(await lanes(records)).toMatchObject([{ ranges: ["5-10", "22-38"], gaps: ["10-22 lacks 0:11-20"] }]);
  for (let at = 1; at <= 40; at++) {
    const planned = await way(records, date(at)).then(Boolean, () => false);
    expect(planned, `second ${at}`).toBe((at >= 5 && at <= 10) || (at >= 22 && at <= 38));
  }
});

test("the live timeline is the one that the server names, whatever the clocks say", async () => {
  const historyWith = (released: string[]) =>
    recordsOf([first, second], [backup(5)], { server: { timeline: "first" }, released });
  await expect(way(historyWith([]), latest)).rejects.toThrow("No restore took it from timeline second");
  expect(await way(historyWith([]), latest, undefined, "first-5")).toMatchObject({ timeline: "first" });
  expect(await way(historyWith(["second"]), latest)).toMatchObject({ timeline: "first", abandoned: false });
});

test("a plan counts what it leaves behind on each timeline, although their numbers repeat", async () => {
  const loss = async (target: RecoveryTarget, timeline?: string) => {
    const plan = await planRecovery(forked, archive, { target, timeline });
    return lossOf(forked, archive, await landingOf(plan, archive));
  };
  expect(await loss(latest)).toEqual({ transactions: 0 });
  expect(await loss(transaction(22))).toEqual({ transactions: 4, from: 47_000, until: 50_000 });
  expect(await loss(date(13))).toEqual({ transactions: 13, from: 13_000, until: 50_000 });
  expect(await loss(latest, "first")).toEqual({ transactions: 10, from: 41_000, until: 50_000 });
  expect(await loss({ type: "skip", gtids: "0:14,0:20" })).toEqual({ transactions: 2, from: 14_000, until: 45_000 });
  expect((await lossOf(forked, archive)).transactions).toBe(25);
});

test("what 0.1 stored around a reset never joins the two numberings", async () => {
  const sealed = { ...first, head: { ...first.head, rewritten: true as const } };
  const restored = timeline("second", [segment(10, 11, 50)], 60, { at: 10, second: 48 });
  const afterIt = backup(10, { second: 45 });
  expect(await way(recordsOf([sealed, restored], [backup(3), afterIt]), latest)).toMatchObject({
    backup: "first-10",
    transactions: 1,
  });
  await expect(way(recordsOf([sealed, restored], [backup(3)]), latest)).rejects.toThrow(
    "no usable backup comes before",
  );
  const unrestored = recordsOf([sealed], [backup(3), afterIt], { server: { timeline: "first" } });
  await expect(way(unrestored, latest, undefined, "first-3")).rejects.toThrow("GTIDs were reset after this backup");
  await expect(way(unrestored, latest, undefined, "first-10")).rejects.toThrow("holds nothing of");
  expect(await way(unrestored, latest, "first")).toMatchObject({ backup: "first-3", transactions: 27 });
});

test("the estimate follows the last drill as the data grows, and sizes without one", () => {
  const GiB = 2 ** 30;
  const drill = { seconds: 110, rawBytes: GiB };
  expect(estimateRestore({ rawBytes: GiB, drill })).toEqual({ seconds: 120, basis: "drill" });
  expect(estimateRestore({ rawBytes: 2 * GiB, drill })).toEqual({ seconds: 220, basis: "drill" });
  const replay = { bytes: 1, transactions: 60_000 };
  expect(estimateRestore({ rawBytes: 500 * 2 ** 20, replay })).toEqual({ seconds: 90, basis: "sizes" });
  expect(estimateRestore({ replay })).toBeUndefined();
});
