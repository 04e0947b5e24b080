import type { Calendar, Schedule } from "./cron.ts";

/*
 * A schedule is one fixed set of instants, whoever asks and whenever. Replicas therefore agree on each tick.
 * Times are milliseconds since 1970. A wall time is a zone's clock reading, written as if it were UTC.
 */

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

/** The first tick after `time`. */
export function nextTick(schedule: Schedule, time: number): number {
  if ("everyMs" in schedule) return latestTick(schedule, time) + schedule.everyMs;
  for (let day = Math.floor(time / DAY_MS) - 1; ; day++) {
    const tick = ticksOn(schedule, day * DAY_MS).find((candidate) => candidate > time);
    if (tick !== undefined) return tick;
  }
}

/** The last tick at or before `time`. */
export function latestTick(schedule: Schedule, time: number): number {
  if ("everyMs" in schedule) return Math.floor(time / schedule.everyMs) * schedule.everyMs;
  for (let day = Math.floor(time / DAY_MS) + 1; ; day--) {
    const tick = ticksOn(schedule, day * DAY_MS).findLast((candidate) => candidate <= time);
    if (tick !== undefined) return tick;
  }
}

/**
 * When the clocks change, a schedule for certain hours still runs once: at the change if its time is skipped,
 * and the first time round if it is repeated. One for every hour follows the real time.
 */
function ticksOn(calendar: Calendar, midnight: number): number[] {
  if (!runsOn(calendar, new Date(midnight))) return [];
  const { zone, hours, minutes } = calendar;
  const walls = hours.flatMap((hour) => minutes.map((minute) => midnight + (hour * 60 + minute) * MINUTE_MS));
  const [start, end] = [midnight - DAY_MS, midnight + 2 * DAY_MS];
  const [before, after] = [offsetAt(zone, start), offsetAt(zone, end)];
  if (before === after) return walls.map((wall) => wall - before);

  const change = findChange(zone, start, end);
  const ticks = walls.flatMap((wall) => {
    const readings = [
      ...(wall - before < change ? [wall - before] : []),
      ...(wall - after >= change ? [wall - after] : []),
    ];
    return hours.length === 24 ? readings : [readings[0] ?? change];
  });
  return ticks.sort((a, b) => a - b);
}

function runsOn({ days, months, weekdays, eitherDay }: Calendar, date: Date): boolean {
  const matches = [days.includes(date.getUTCDate()), weekdays.includes(date.getUTCDay())];
  return months.includes(date.getUTCMonth() + 1) && (eitherDay ? matches.some(Boolean) : matches.every(Boolean));
}

/** The first minute at which the zone's offset is no longer that of `start`. */
function findChange(zone: string, start: number, end: number): number {
  const offset = offsetAt(zone, start);
  let [low, high] = [start, end];
  while (high - low > MINUTE_MS) {
    const middle = low + Math.floor((high - low) / MINUTE_MS / 2) * MINUTE_MS;
    if (offsetAt(zone, middle) === offset) low = middle;
    else high = middle;
  }
  return high;
}

/** Formatters are cached by zone, since making one costs far more than using it. */
const offsetFormats = new Map<string, Intl.DateTimeFormat>();

function offsetAt(timeZone: string, time: number): number {
  if (timeZone === "UTC") return 0;
  const format =
    offsetFormats.get(timeZone) ?? new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  offsetFormats.set(timeZone, format);
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(time)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS;
}
