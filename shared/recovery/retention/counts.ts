import type { Retention } from "../../resources/policy/retention.ts";
import { keep, type Why } from "./verdict.ts";

export type Counts = Pick<Retention, "keep" | "hourly" | "daily" | "weekly" | "monthly" | "yearly">;

const DAY_MS = 86_400_000;
const start = (at: number, length: number): string => new Date(at).toISOString().slice(0, length);
/** Weeks begin on Monday. */
const monday = (at: number): number => at - ((new Date(at).getUTCDay() + 6) % 7) * DAY_MS;

export const PERIODS = [
  { field: "hourly", reason: "Hourly", nameOf: (at: number) => `the hour from ${start(at, 13).replace("T", " ")}:00` },
  { field: "daily", reason: "Daily", nameOf: (at: number) => `the day ${start(at, 10)}` },
  { field: "weekly", reason: "Weekly", nameOf: (at: number) => `the week from ${start(monday(at), 10)}` },
  { field: "monthly", reason: "Monthly", nameOf: (at: number) => `the month ${start(at, 7)}` },
  { field: "yearly", reason: "Yearly", nameOf: (at: number) => `the year ${start(at, 4)}` },
] as const;

/** Only periods that have a copy count, so an outage of the schedule expires nothing. */
export function keptByCounts<Copy extends { at: number }>(copies: readonly Copy[], counts: Counts): Map<Copy, Why> {
  const newestFirst = [...copies].sort((a, b) => b.at - a.at);
  const kept = new Map<Copy, Why>();
  for (const copy of newestFirst.slice(0, counts.keep ?? 0))
    kept.set(copy, keep("Keep", `It is among the newest ${counts.keep}.`));
  for (const { field, reason, nameOf } of PERIODS) {
    const periods = new Set<string>();
    for (const copy of newestFirst) {
      if (periods.size >= (counts[field] ?? 0)) break;
      const period = nameOf(copy.at);
      if (!periods.has(period) && !kept.has(copy)) kept.set(copy, keep(reason, `It is the newest of ${period}.`));
      periods.add(period);
    }
  }
  return kept;
}
