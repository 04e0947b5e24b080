import { CronExpressionParser } from "cron-parser";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseSchedule } from "../../../shared/schedule/cron.ts";
import { latestTick, nextTick } from "../../../shared/schedule/ticks.ts";

/** In UTC, as `MM-DD HH:MM`. */
function ticks(text: string, after: string, count: number) {
  const schedule = parseSchedule(text);
  let time = Date.parse(`${after}Z`);
  return Array.from({ length: count }, () => {
    time = nextTick(schedule, time);
    return new Date(time).toISOString().slice(5, 16).replace("T", " ");
  });
}

describe("the dialect", () => {
  // 2026-01-01 is a Thursday.
  it.each([
    ["0 3 * * *", "01-01 03:00", "01-02 03:00", "01-03 03:00"],
    ["5,10,5 0 * * *", "01-01 00:05", "01-01 00:10", "01-02 00:05"],
    ["0 22-23 * * *", "01-01 22:00", "01-01 23:00", "01-02 22:00"],
    ["*/25 * * * *", "01-01 00:25", "01-01 00:50", "01-01 01:00"],
    ["0/15 * * * *", "01-01 00:15", "01-01 00:30", "01-01 00:45"],
    ["0 20/2 * * *", "01-01 20:00", "01-01 22:00", "01-02 20:00"],
    ["10-40/20 0 * * *", "01-01 00:10", "01-01 00:30", "01-02 00:10"],
    ["0 0 ? * MON", "01-05 00:00", "01-12 00:00", "01-19 00:00"],
    ["0 0 2 * ?", "01-02 00:00", "02-02 00:00", "03-02 00:00"],
    ["0 0 1 mar-Apr,DEC *", "03-01 00:00", "04-01 00:00", "12-01 00:00"],
    ["0 0 * * fri-sat", "01-02 00:00", "01-03 00:00", "01-09 00:00"],
    ["0 0 * * 0", "01-04 00:00", "01-11 00:00", "01-18 00:00"],
    ["0 0 7 * 1", "01-05 00:00", "01-07 00:00", "01-12 00:00"],
    ["0 0 */10 * 1", "01-05 00:00", "01-11 00:00", "01-12 00:00"],
    ["0 0 */1 * 1", "01-05 00:00", "01-12 00:00", "01-19 00:00"],
    ["0 0 31 * *", "01-31 00:00", "03-31 00:00", "05-31 00:00"],
    ["  0\t3 * *  * ", "01-01 03:00", "01-02 03:00", "01-03 03:00"],
    ["@hourly", "01-01 01:00", "01-01 02:00", "01-01 03:00"],
    ["@daily", "01-02 00:00", "01-03 00:00", "01-04 00:00"],
    ["@midnight", "01-02 00:00", "01-03 00:00", "01-04 00:00"],
    ["@weekly", "01-04 00:00", "01-11 00:00", "01-18 00:00"],
    ["@monthly", "02-01 00:00", "03-01 00:00", "04-01 00:00"],
    ["@every 1h30m", "01-01 01:30", "01-01 03:00", "01-01 04:30"],
    ["@every 1.5h", "01-01 01:30", "01-01 03:00", "01-01 04:30"],
    ["CRON_TZ=Asia/Kolkata 0 9 * * *", "01-01 03:30", "01-02 03:30", "01-03 03:30"],
    ["TZ=America/Los_Angeles @daily", "01-01 08:00", "01-02 08:00", "01-03 08:00"],
    ["CRON_TZ=Pacific/Kiritimati 0 1 * * sat", "01-02 11:00", "01-09 11:00", "01-16 11:00"],
  ])("runs %j at %s, %s and %s", (text, ...wanted) => {
    expect(ticks(text, "2026-01-01T00:00", 3)).toEqual(wanted);
  });

  it.each([
    ["@yearly", "2027-01-01"],
    ["@annually", "2027-01-01"],
    ["0 0 29 2 *", "2028-02-29"],
  ])("next runs %s on %s", (text, day) => {
    expect(nextTick(parseSchedule(text), Date.parse("2026-01-01"))).toBe(Date.parse(day));
  });

  it("counts @every in whole seconds, and at least one", () => {
    const intervals = ["90s", "2500ms", "10ms"].map((text) => parseSchedule(`@every ${text}`));
    expect(intervals).toEqual([{ everyMs: 90_000 }, { everyMs: 2000 }, { everyMs: 1000 }]);
  });

  it.each([
    ["", "five fields"],
    ["0 0 0 * * *", "five fields"],
    ["60 * * * *", '"60" is no minute. Use 0 to 59'],
    ["0 0 * * 7", "Use 0 to 6, or sun to sat"],
    ["0 0 0 * *", "no day of the month"],
    ["0 0 L * *", "no day of the month"],
    ["0 0 * * 1#2", "no weekday"],
    ["0 0 * smarch *", "no month"],
    ["0 5-1 * * *", "runs backwards"],
    ["*/0 * * * *", "is zero"],
    ["0 0 30 2 *", "has such a day"],
    ["@reboot", "is not known"],
    ["@every", "needs a length of time"],
    ["@every 1d", "needs a length of time"],
    ["@every 0s", "needs a length of time"],
    ["@every -5m", "needs a length of time"],
    ["@every 99999999999h", "up to ten years"],
    ["CRON_TZ=Mars/Olympus 0 0 * * *", "no time zone"],
    ["CRON_TZ=UTC", "five fields"],
  ])("refuses %j", (text, cause) => {
    expect(() => parseSchedule(text)).toThrow(cause);
  });

  it("agrees with another implementation on the forms that both read alike", () => {
    const field = (least: number, most: number) => {
      const value = fc.integer({ min: least, max: most });
      const range = fc
        .tuple(value, value, fc.integer({ min: 1, max: 5 }))
        .map(([a, b, step]) => `${Math.min(a, b)}-${Math.max(a, b)}/${step}`);
      return fc.oneof(fc.constant("*"), value.map(String), range);
    };
    const cron = fc.tuple(field(0, 59), field(0, 23), field(1, 28), field(1, 12), field(0, 6));
    const agrees = fc.property(cron, fc.integer({ min: 1.7e12, max: 2e12 }), (fields, time) => {
      const theirs = CronExpressionParser.parse(fields.join(" "), { tz: "UTC", currentDate: new Date(time) });
      expect(nextTick(parseSchedule(fields.join(" ")), time)).toBe(theirs.next().getTime());
    });
    fc.assert(agrees, { seed: 5, numRuns: 150 });
  });
});

describe("when the clocks change", () => {
  // Berlin goes from 02:00 to 03:00 at 2026-03-29 01:00 UTC, and from 03:00 to 02:00 at 2026-10-25 01:00 UTC.
  it.each([
    [
      "runs a skipped time once, at the change",
      "30 2 * * *",
      "03-28T00:00",
      "03-28 01:30",
      "03-29 01:00",
      "03-30 00:30",
    ],
    [
      "merges skipped times with the one at the change",
      "0,30 2,3 * * *",
      "03-29T00:00",
      "03-29 01:00",
      "03-29 01:30",
      "03-30 00:00",
    ],
    [
      "runs a repeated time only the first time round",
      "30 2 * * *",
      "10-24T00:00",
      "10-24 00:30",
      "10-25 00:30",
      "10-26 01:30",
    ],
    [
      "does not run it for someone who asks in the second round",
      "30 2 * * *",
      "10-25T01:10",
      "10-26 01:30",
      "10-27 01:30",
      "10-28 01:30",
    ],
    [
      "keeps hourly runs an hour apart in spring",
      "30 * * * *",
      "03-29T00:00",
      "03-29 00:30",
      "03-29 01:30",
      "03-29 02:30",
    ],
    [
      "keeps hourly runs an hour apart in autumn",
      "30 * * * *",
      "10-25T00:00",
      "10-25 00:30",
      "10-25 01:30",
      "10-25 02:30",
    ],
  ])("%s", (_, text, after, ...wanted) => {
    expect(ticks(`CRON_TZ=Europe/Berlin ${text}`, `2026-${after}`, 3)).toEqual(wanted);
  });

  it.each(["America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe"])(
    "gives each daily schedule in %s one tick a day, looking forward and back",
    (zone) => {
      for (const time of ["0 0", "30 1", "15 2", "30 23"]) {
        const schedule = parseSchedule(`CRON_TZ=${zone} ${time} * * *`);
        const first = nextTick(schedule, Date.parse("2026-01-01"));
        let tick = first;
        for (let day = 0; day < 365; day++) {
          const next = nextTick(schedule, tick);
          expect(latestTick(schedule, next - 1)).toBe(tick);
          tick = next;
        }
        expect(tick - first).toBe(365 * 86_400_000);
      }
    },
  );
});
