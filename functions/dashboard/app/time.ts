import { parseTarget } from "../../../shared/recovery/target.ts";
import { attempt } from "./attempt.ts";

export type Zone = "utc" | "local";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** How far the zone's clocks are ahead of UTC at that moment. */
export function offsetOf(at: number, zone: Zone): number {
  return zone === "utc" ? 0 : -new Date(at).getTimezoneOffset() * MINUTE;
}

/** `UTC`, or an offset such as `+01:00`, which unlike an abbreviation can be pasted into a restore. */
export function zoneName(at: number, zone: Zone): string {
  const offset = offsetOf(at, zone);
  return offset === 0 ? "UTC" : `${offset < 0 ? "-" : "+"}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`;
}

/** `2026-03-01 12:00:00`, as the zone's clocks show it. */
export function wallClock(at: number, zone: Zone): string {
  return new Date(at + offsetOf(at, zone)).toISOString().slice(0, 19).replace("T", " ");
}

export function formatMoment(at: number, zone: Zone): string {
  return `${wallClock(at, zone)} ${zoneName(at, zone)}`;
}

/** A time with its fraction of a second, if it has one. */
export function formatExactly(at: number, zone: Zone): string {
  return `${wallClock(at, zone)}${at % SECOND ? new Date(at).toISOString().slice(19, 23) : ""} ${zoneName(at, zone)}`;
}

/** Reads what `formatMoment` writes, or says why it cannot. A time without a zone is in the one shown. */
export function parseMoment(text: string, zone: Zone): { at?: number; problem?: string } {
  const wall = readDate(text);
  if (wall === undefined) return { problem: whyUnread(text.trim(), zone) };
  if (/:\d\d(\.\d+)? ?(Z|UTC|[+-][\d:]+)$/i.test(text.trim())) return { at: wall };
  const offsets = new Set([wall - DAY, wall + DAY].map((near) => offsetOf(near, zone)));
  const [at, twin] = [...offsets].map((offset) => wall - offset).filter((one) => one + offsetOf(one, zone) === wall);
  if (at === undefined) return { problem: "Your clocks skipped that time, as they went forward." };
  if (twin === undefined) return { at };
  return {
    problem: `Your clocks showed that time twice. Add ${zoneName(at, zone)} for the first, or ${zoneName(twin, zone)}.`,
  };
}

function readDate(text: string): number | undefined {
  const target = attempt(() => parseTarget({ type: "date", date: text }));
  return target?.type === "date" ? target.at : undefined;
}

function whyUnread(text: string, zone: Zone): string {
  const [, day, clock, rest = ""] =
    /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:\.\d+)?\s*(.*))?/.exec(text) ?? [];
  if (/\d\s*[ap]\.?m\b/i.test(text)) return "AM and PM are not read. Use the 24-hour clock, such as 16:39:42.";
  if (day && readDate(`${day} 00:00`) === undefined) return `The calendar has no ${day}.`;
  if (clock && readDate(`${day} ${clock}`) === undefined) return `The clock has no ${clock}.`;
  if (/^\(?[a-z]/i.test(rest)) return `The zone "${rest}" is not read. Write UTC, or an offset such as +01:00.`;
  return `Write the time like ${formatMoment(Date.now(), zone)}.`;
}

/** A duration's two largest units, such as `3 min 20 s`. */
export function formatDuration(ms: number): string {
  const whole = Math.round(ms / SECOND) * SECOND;
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
    [SECOND, "s"],
  ] as const;
  const first = units.findIndex(([size]) => whole >= size);
  if (first < 0) return "0 s";
  const parts = units.slice(first, first + 2).map(([size, name], index) => {
    const count = Math.floor((index === 0 ? whole : whole % (units[first]?.[0] ?? 1)) / size);
    return count > 0 ? `${count} ${name}` : "";
  });
  return parts.join(" ").trim();
}

/** Such as `12 min ago` or `in 3 h`. */
export function formatAge(at: number, now: number): string {
  const distance = Math.abs(now - at);
  if (distance < 10 * SECOND) return "just now";
  const amount = formatDuration(distance).split(" ").slice(0, 2).join(" ");
  return at < now ? `${amount} ago` : `in ${amount}`;
}
