import { expect, it } from "vitest";
import { readLock } from "../../../../shared/database/lock.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { type Holdings, planLocks } from "../../../../shared/recovery/retention/plan-locks.ts";
import type { Timeline } from "../../../../shared/recovery/timeline.ts";
import { database, segment, time, upTo } from "../../../support/numbered-history.ts";

// The window is 400 s, so dates are rounded up to 100 s.
const WINDOW_MS = 400_000;
const [FIRST, SECOND] = ["1", "2"].map((digit) => `${digit.repeat(8)}-0000-4000-8000-000000000000`);

const backup = (at: number, { timeline = FIRST, isSafety = false } = {}) => ({
  folder: `at-${at}`,
  isSafety,
  point: { database, timeline, position: `0:1-${at}`, consistentAt: time(at) },
});
const timelineOf = (id: string, from: number, to: number, more: Partial<Timeline> = {}): [string, Timeline] => [
  id,
  {
    id,
    head: { format: 1, database, position: upTo(to), completeUntil: time(to) },
    segments: Array.from({ length: to - from }, (_, at) => segment(from + at, from + at + 1)),
    ...more,
  },
];

function plan(own: Partial<Holdings>, now: number, others: Partial<Holdings>[] = []) {
  const [first, ...rest] = [own, ...others].map((some) => ({ backups: [], catalog: new Map(), ...some }));
  const { backups, timelines } = planLocks(database, first, rest, WINDOW_MS, now * 1000);
  return {
    backups: Object.fromEntries([...backups].map(([folder, until]) => [folder, until / 1000])),
    timelines: [...timelines.keys()],
    segments: (id: string, ...ends: number[]) =>
      ends.map((to) => (timelines.get(id)?.ofSegment(segment(to - 1, to)) ?? 0) / 1000),
  };
}

it("locks a backup and the log after it until the next backup is a window old, and the newest a window ahead", () => {
  const backups = [100, 300, 550, 830].map((at) => backup(at));
  const { segments, ...locked } = plan({ backups, catalog: new Map([timelineOf(FIRST, 0, 910)]) }, 910);

  expect(locked.backups).toEqual({ "at-300": 1000, "at-550": 1300, "at-830": 1400 });
  expect(segments(FIRST, 300, 301, 550, 551, 830, 831, 910)).toEqual([700, 1000, 1000, 1300, 1300, 1400, 1400]);
});

it("goes on extending the only backup, however old it is", () => {
  const own = { backups: [backup(10)], catalog: new Map([timelineOf(FIRST, 0, 20)]) };
  const { backups, segments } = plan(own, 5001);
  expect([backups, segments(FIRST, 10, 11)]).toEqual([{ "at-10": 5500 }, [500, 5500]]);
});

it("keeps the backup that a restore started from, although a later one of the abandoned timeline exists", () => {
  const fork = { format: 1, database, parent: FIRST, forkedAt: upTo(150), skipped: GtidSet.EMPTY } as const;
  const catalog = new Map([
    timelineOf(FIRST, 0, 250),
    timelineOf(SECOND, 150, 2000, { fork: { ...fork, startedAt: time(260) } }),
  ]);
  const { backups, segments, timelines } = plan({ backups: [backup(100), backup(200)], catalog }, 2000);
  expect([backups["at-100"], ...segments(FIRST, 150), timelines]).toEqual([2400, 2400, [FIRST, SECOND]]);
});

it("locks a safety backup for a window, and for longer while no backup has followed it", () => {
  const safety = backup(150, { isSafety: true });
  expect(plan({ backups: [backup(100), safety] }, 900).backups["at-150"]).toBe(1300);
  expect(plan({ backups: [safety, backup(200)] }, 300).backups["at-150"]).toBe(600);
  expect(plan({ backups: [safety, backup(200)] }, 900).backups).toEqual({ "at-200": 1300 });
});

it("locks the log for a backup in another storage, and each storage's backups for the whole window", () => {
  const [log, daily] = [{ catalog: new Map([timelineOf(FIRST, 0, 900)]) }, { backups: [backup(100), backup(300)] }];
  expect(plan(log, 900).segments(FIRST, 301)).toEqual([800]);
  expect(plan(log, 900, [daily]).segments(FIRST, 300, 301)).toEqual([700, 1300]);
  expect(plan({ backups: [backup(50)] }, 900, [daily, log])).toMatchObject({
    backups: { "at-50": 1300 },
    timelines: [],
  });
});

it("lets no date in the future lengthen a lock, and leaves other databases' timelines alone", () => {
  const [id, theirs] = timelineOf(SECOND, 0, 10);
  const head = theirs.head && { ...theirs.head, database: { ...database, name: "other" } };
  const catalog = new Map([timelineOf(FIRST, 0, 10), [id, { ...theirs, head }]]);
  const { backups, segments, timelines } = plan({ backups: [backup(5), backup(9e9)], catalog }, 50);
  expect([backups, segments(FIRST, 9e9), timelines]).toEqual([{ "at-5": 500, "at-9000000000": 500 }, [500], [FIRST]]);
});

it("takes a lock only with a window, and names the field", () => {
  expect(readLock({}, { window: " 1d12h " }, "spec.lock")).toEqual({ mode: "Compliance", windowMs: 36 * 3_600_000 });
  expect(readLock(undefined, undefined, "spec.lock")).toBeUndefined();
  expect(() => readLock({}, {}, "spec.mirrors[0].lock")).toThrow("spec.mirrors[0].retention.window is not set. Set it");
  expect(() => readLock({}, { window: "7" }, "spec.lock")).toThrow('spec.retention.window is "7". Set it');
});
