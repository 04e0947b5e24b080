import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { mergeChanges } from "../../../functions/dashboard/app/rescue/merge-changes.ts";
import { reword } from "../../../functions/dashboard/app/reword.ts";
import { databaseLink, operationLink, parseRoute } from "../../../functions/dashboard/app/routes.ts";
import {
  DAY,
  formatAge,
  formatDuration,
  formatMoment,
  HOUR,
  parseMoment,
} from "../../../functions/dashboard/app/time.ts";
import { pointAfterKey } from "../../../functions/dashboard/app/timeline/keys.ts";
import { groupMarks, ticksOf, zoomed } from "../../../functions/dashboard/app/timeline/scale.ts";
import { cannedAnswers } from "./canned-answers.ts";

const NOON = Date.parse("2026-03-01T12:00:00Z");

afterEach(() => vi.unstubAllEnvs());

test("a time says its zone and reads back as itself, also in the hour that clocks repeat", () => {
  for (const zone of ["Europe/Berlin", "America/St_Johns", "Asia/Kolkata", "UTC"]) {
    vi.stubEnv("TZ", zone);
    const repeated = ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"].map(Date.parse);
    const moments = fc.integer({ min: 0, max: 4e7 }).map((second) => NOON + second * 1000);
    const property = fc.property(moments, (at) => parseMoment(formatMoment(at, "local"), "utc").at === at);
    fc.assert(property, { seed: 1, examples: repeated.map((at) => [at] as [number]) });
  }
  vi.stubEnv("TZ", "America/St_Johns");
  expect([formatMoment(NOON, "local"), formatMoment(NOON, "utc")]).toEqual([
    "2026-03-01 08:30:00 -03:30",
    "2026-03-01 12:00:00 UTC",
  ]);
  expect([parseMoment("2026-03-01 08:30", "local").at, parseMoment("2026-03-01 12:00", "utc").at]).toEqual([
    NOON,
    NOON,
  ]);
  expect(parseMoment("2026-03-01T12:00:00Z", "local").at).toBe(NOON);
});

test.each([
  ["2026-03-01 04:39:42 PM", /AM and PM are not read/],
  ["2026-03-01 04:39:75", /The clock has no 04:39:75/],
  ["2026-03-01 24:00:00", /The clock has no 24:00:00/],
  ["2026-03-01 04:39:42 CET", /The zone "CET" is not read/],
  ["2026-03-01 04:39:42 Europe/Berlin", /The zone "Europe.Berlin" is not read/],
  ["2026-02-30 12:00:00", /The calendar has no 2026-02-30/],
  ["2026-03-29 02:30:00", /skipped that time/],
  ["2026-10-25 02:30:00", /twice. Add \+02:00 for the first, or \+01:00/],
  ["2026-03-01", /Write the time like/],
  ["yesterday", /Write the time like/],
])("%s is no moment, and the reason is given", (text, problem) => {
  vi.stubEnv("TZ", "Europe/Berlin");
  expect(parseMoment(text, "local")).toEqual({ problem: expect.stringMatching(problem) });
});

test("a message gets the chosen zone, and the names of the page's controls", () => {
  vi.stubEnv("TZ", "Asia/Kolkata");
  const said =
    'It ends at 2026-03-01 12:00:00 UTC. Choose type "latest", or set spec.tables[1].as. Restore without spec.pitr.';
  expect(reword(said, "local")).toBe(
    'It ends at 2026-03-01 17:30:00 +05:30. Choose "Latest", or set "Under the name" in row 2. Restore a backup as it is.',
  );
});

test("durations and ages keep to their largest units", () => {
  expect([0, 59_600, 200_000, HOUR + 1000, 26 * HOUR].map(formatDuration)).toEqual([
    "0 s",
    "1 min",
    "3 min 20 s",
    "1 h",
    "1 d 2 h",
  ]);
  expect([-3000, -200_000, 3.5 * HOUR].map((offset) => formatAge(NOON + offset, NOON))).toEqual([
    "just now",
    "3 min ago",
    "in 3 h",
  ]);
});

test("ticks fall on the round times of the zone, and name the day at midnight", () => {
  vi.stubEnv("TZ", "Asia/Kolkata");
  const ticks = ticksOf({ from: NOON, until: NOON + DAY }, 400, "local");
  expect(ticks.map(({ label }) => label)).toEqual(["18:00", "Mar 2", "06:00", "12:00"]);
  expect(ticks[0]?.at).toBe(NOON + HOUR / 2);
});

test("a zoom stays inside the whole view, and ends where it would be all of it", () => {
  const whole = { from: 0, until: DAY };
  expect(zoomed(whole, 1 / 4, DAY / 2, whole)).toEqual({ from: 9 * HOUR, until: 15 * HOUR });
  expect(zoomed(whole, 1 / 4, 2 * DAY, whole)).toEqual({ from: 18 * HOUR, until: DAY });
  expect(zoomed({ from: 0, until: 6 * HOUR }, 4, 0, whole)).toBeUndefined();
});

test("marks that would cover each other are one, led by the first", () => {
  expect(groupMarks([50, 45, 58, 70], Number, 10).map(({ lead, count }) => [lead, count])).toEqual([
    [50, 3],
    [70, 1],
  ]);
});

test("the keys visit every mark of one second, and past the archive's end lies the latest transaction", () => {
  const [model] = cannedAnswers().changes.changes;
  const at = new Date(NOON).toISOString();
  const marks = ["0:1", "0:2", "0:3"].map((gtid) => ({ type: "change" as const, change: { ...model, at, gtid } }));
  const bearings = {
    marks,
    view: { from: NOON - HOUR, until: NOON + HOUR },
    first: NOON - HOUR,
    last: NOON + 1500,
    now: NOON + HOUR,
  };
  const press = (key: string, point?: Parameters<typeof pointAfterKey>[2]["point"], fine = false) =>
    pointAfterKey(key, fine, { ...bearings, point });
  expect([undefined, marks[2], marks[1], marks[0]].map((from) => press("ArrowDown", from))).toEqual([
    marks[2],
    marks[1],
    marks[0],
    undefined,
  ]);
  expect(press("ArrowUp", press("Home"))).toBe(marks[0]);
  expect(press("ArrowRight", marks[0], true)).toEqual({ type: "date", at: NOON + 1000 });
  expect(press("ArrowRight", marks[0])).toEqual({ type: "latest" });
  expect(press("ArrowLeft", marks[0])).toEqual({ type: "date", at: NOON - 72_000 });
});

test("two searches that overlap give each change once, and stop where the older one did", () => {
  const found = cannedAnswers().changes;
  const stoppedEarly = { reason: "time" as const, searchedBackTo: found.since };
  const newer = {
    ...found,
    changes: found.changes.slice(0, 3),
    stoppedEarly: { ...stoppedEarly, reason: "limit" as const },
  };
  expect(mergeChanges(newer, { ...found, changes: found.changes.slice(2), stoppedEarly })).toEqual({
    ...found,
    stoppedEarly,
  });
});

test("a link leads back to its object whatever the name, and a broken one to no page", () => {
  const named = { namespace: "a b", name: "x/y?z#%", kind: "Back&up" };
  expect(parseRoute(databaseLink(named, "backups"))).toEqual({ page: "database", database: named, tab: "backups" });
  const operation = { ...named, type: "drill" as const };
  expect(parseRoute(operationLink(operation))).toEqual({ page: "operation", operation });
  for (const link of ["#/databases/only", "#/secrets/a/b", "#/databases/../%2e%2e", "#/%"])
    expect(parseRoute(link)).toEqual({ page: "unknown" });
});
