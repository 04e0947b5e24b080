import { DAY, HOUR, MINUTE, offsetOf, SECOND, wallClock, type Zone } from "../time.ts";

/** The range of time that is drawn, in milliseconds since 1970. */
export interface View {
  from: number;
  until: number;
}

export const NARROWEST = 10 * SECOND;

const MARGIN = 0.03;
const TICK_PIXELS = 96;
const STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((count) => count * DAY),
];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/** The last `period`, or as much of it as has any history, with room for marks at both ends. */
export function wholeView(period: number, oldest: number, now: number): View {
  const span = Math.max(NARROWEST, Math.min(period, now - oldest));
  return { from: now - span * (1 + MARGIN), until: now + span * MARGIN };
}

/** `factor` times as long, around `centre`, and inside `whole`. Nothing once that would be all of it. */
export function zoomed(view: View, factor: number, centre: number, whole: View): View | undefined {
  const span = Math.max(NARROWEST, (view.until - view.from) * factor);
  if (span >= (whole.until - whole.from) * 0.9) return undefined;
  const from = Math.max(whole.from, Math.min(centre - span / 2, whole.until - span));
  return { from, until: from + span };
}

/** From 0 at the left edge to 1 at the right. */
export function placeOf(at: number, { from, until }: View): number {
  return (at - from) / (until - from);
}

export function isInView(at: number, { from, until }: View): boolean {
  return from <= at && at <= until;
}

/** Round times of the zone's clock, as many as have room for their labels. */
export function ticksOf(view: View, pixels: number, zone: Zone): { at: number; label: string }[] {
  const shortest = ((view.until - view.from) * TICK_PIXELS) / Math.max(pixels, 2 * TICK_PIXELS);
  const step = STEPS.find((size) => size >= shortest) ?? shortest;
  const offset = offsetOf(view.from, zone);
  const ticks = [];
  for (let wall = Math.ceil((view.from + offset) / step) * step; wall - offset <= view.until; wall += step) {
    const at = step < DAY ? wall - offset : wall - offsetOf(wall - offset, zone);
    const [date = "", time = ""] = wallClock(at, zone).split(" ");
    const day = `${MONTHS[Number(date.slice(5, 7)) - 1]} ${Number(date.slice(8))}`;
    ticks.push({ at, label: step >= DAY || time === "00:00:00" ? day : time.slice(0, step < MINUTE ? 8 : 5) });
  }
  return ticks;
}

/**
 * Marks that would cover each other are drawn as one. Those that come first in `items` lead, so the caller sorts by
 * importance, and no group stands closer than `apart` to another.
 */
export function groupMarks<Item>(
  items: readonly Item[],
  timeOf: (item: Item) => number,
  apart: number,
): { lead: Item; at: number; count: number }[] {
  const groups: { lead: Item; at: number; count: number }[] = [];
  for (const item of items) {
    const at = timeOf(item);
    const near = groups.find((group) => Math.abs(group.at - at) < apart);
    if (near) near.count++;
    else groups.push({ lead: item, at, count: 1 });
  }
  return groups;
}
