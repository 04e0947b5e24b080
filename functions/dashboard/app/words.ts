import type { KeyState } from "../../../shared/api/queue-views.ts";
import type { Health, OperationType, OperationView } from "../../../shared/api/views.ts";

/* These lists are not imported from the views, whose zod schemas would more than double the page's script. */

export const HEALTH_WORDS: Record<Health, string> = {
  critical: "At risk",
  warning: "Needs a look",
  unknown: "Unknown",
  ok: "Protected",
};

export const TYPE_WORDS: Record<OperationType, string> = {
  backup: "Backup",
  restore: "Restore",
  drill: "Drill",
  undo: "Undo",
  preview: "Preview",
  upgrade: "Upgrade",
};

export const KEY_STATE_WORDS: Record<KeyState, string> = {
  failing: "Failing",
  waiting: "Waiting",
  active: "Running",
  delayed: "Delayed",
};

/** Such as `Backup`. A rehearsal is not called an upgrade. */
export function typeWord({ type, dryRun }: Pick<OperationView, "type" | "dryRun">): string {
  return dryRun ? "Rehearsal" : TYPE_WORDS[type];
}

export const HEALTHS = Object.keys(HEALTH_WORDS) as Health[];
export const OPERATION_TYPES = Object.keys(TYPE_WORDS) as OperationType[];

/** Such as `1,200 rows`. */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
