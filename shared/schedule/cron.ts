import { Refusal } from "../errors.ts";

/** Wall-clock times in one zone. */
export interface Calendar {
  zone: string;
  minutes: number[];
  hours: number[];
  days: number[];
  months: number[];
  weekdays: number[];
  /** Both day fields are restricted, so a date needs to match only one of them. */
  eitherDay: boolean;
}

export type Schedule = Calendar | { everyMs: number };

interface Field {
  name: string;
  least: number;
  most: number;
  /** The names of its values, from the least. */
  words?: string[];
}

const MINUTE: Field = { name: "minute", least: 0, most: 59 };
const HOUR: Field = { name: "hour", least: 0, most: 23 };
const DAY: Field = { name: "day of the month", least: 1, most: 31 };
const MONTH: Field = {
  name: "month",
  least: 1,
  most: 12,
  words: "jan feb mar apr may jun jul aug sep oct nov dec".split(" "),
};
const WEEKDAY: Field = { name: "weekday", least: 0, most: 6, words: "sun mon tue wed thu fri sat".split(" ") };

const DESCRIPTORS = new Map([
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
  ["@monthly", "0 0 1 * *"],
  ["@weekly", "0 0 * * 0"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@hourly", "0 * * * *"],
]);

const UNIT_SECONDS: Record<string, number> = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };
const DURATION_PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const LONGEST_INTERVAL_SECONDS = 10 * 366 * 86_400;
const LEAP_YEAR = 2024;

/**
 * Reads the dialect of Percona's operator. Cron libraries for Node differ from it in what they accept,
 * and in what `?` and a stepped `*` mean for the two day fields.
 */
export function parseSchedule(text: string): Schedule {
  const [, zone = "UTC", rest = ""] = /^(?:(?:CRON_)?TZ=(\S*)\s*)?(.*)$/s.exec(text.trim()) ?? [];
  checkZone(zone);
  if (/^@every(\s|$)/.test(rest)) return { everyMs: readInterval(rest.slice("@every".length).trim()) };
  const words = (DESCRIPTORS.get(rest) ?? rest).split(/\s+/);
  if (rest.startsWith("@") && !DESCRIPTORS.has(rest)) {
    throw invalid(`${rest} is not known. Use one of ${[...DESCRIPTORS.keys()].join(", ")} or @every.`);
  }
  if (words.length !== 5) {
    throw invalid('It needs five fields: minute, hour, day of the month, month and weekday, as in "0 3 * * *".');
  }
  const [minute = "", hour = "", day = "", month = "", weekday = ""] = words;
  const calendar = {
    zone,
    minutes: readField(minute, MINUTE),
    hours: readField(hour, HOUR),
    days: readField(day, DAY),
    months: readField(month, MONTH),
    weekdays: readField(weekday, WEEKDAY),
    eitherDay: isRestricted(day) && isRestricted(weekday),
  };
  if (!calendar.eitherDay && !hasDate(calendar)) throw invalid("None of its months has such a day. Choose another.");
  return calendar;
}

function readField(text: string, field: Field): number[] {
  const values = new Set<number>();
  for (const item of text.split(",")) {
    const [, star, first, last, step] = /^(?:([*?])|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(item) ?? [];
    if (!star && !first)
      throw invalid(`"${item}" is no ${field.name}. Write *, N or N-M, and /STEP after it if you like.`);
    const from = first ? readValue(first, field) : field.least;
    const to = last ? readValue(last, field) : star || step ? field.most : from;
    if (from > to) throw invalid(`The range ${item} runs backwards. Write its lower end first.`);
    if (Number(step) === 0) throw invalid(`The step of ${item} is zero. Make it 1 or more.`);
    for (let value = from; value <= to; value += Number(step ?? 1)) values.add(value);
  }
  return [...values].sort((a, b) => a - b);
}

function readValue(text: string, { name, least, most, words = [] }: Field): number {
  const value = /^\d+$/.test(text) ? Number(text) : least + words.indexOf(text.toLowerCase());
  if (value >= least && value <= most) return value;
  const names = words.length > 0 ? `, or ${words[0]} to ${words.at(-1)}` : "";
  throw invalid(`"${text}" is no ${name}. Use ${least} to ${most}${names}.`);
}

function isRestricted(field: string): boolean {
  return !field.split(",").some((item) => /^[*?](\/0*1)?$/.test(item));
}

function hasDate({ months, days }: Calendar): boolean {
  return months.some((month) => days.some((day) => new Date(Date.UTC(LEAP_YEAR, month - 1, day)).getUTCDate() === day));
}

/** A duration as Go writes it, in whole seconds and at least one. */
function readInterval(text: string): number {
  const parts = [...text.matchAll(DURATION_PART)];
  const seconds = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_SECONDS[unit] ?? 0), 0);
  if (parts.map(([part]) => part).join("") !== text || seconds <= 0 || seconds > LONGEST_INTERVAL_SECONDS) {
    throw invalid("@every needs a length of time in h, m and s, up to ten years, as in @every 1h30m.");
  }
  return Math.max(1, Math.floor(seconds + 1e-6)) * 1000;
}

function checkZone(timeZone: string): void {
  // The first use of Intl is slow, and most schedules need none.
  if (timeZone === "UTC") return;
  try {
    new Intl.DateTimeFormat("en-US", { timeZone });
  } catch {
    throw invalid(`"${timeZone}" is no time zone. Use a name such as Europe/Berlin.`);
  }
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidSchedule", message);
}
