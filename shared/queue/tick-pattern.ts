import { parseSchedule } from "../schedule/cron.ts";
import { nextTick } from "../schedule/ticks.ts";

const SEPARATOR = "; ";

/** The pattern of a job scheduler that fires at every tick of these schedules, which must be valid. */
export function tickPattern(schedules: readonly string[]): string {
  return [...new Set(schedules)].sort().join(SEPARATOR);
}

/** BullMQ's `repeatStrategy`, in place of its own cron dialect. Queues and their workers both need it. */
export function repeatStrategy(time: number, { pattern = "" }: { pattern?: string }): number {
  return Math.min(...pattern.split(SEPARATOR).map((text) => nextTick(parseSchedule(text), time)));
}
