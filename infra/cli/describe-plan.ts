import { formatBytes } from "../../shared/format.ts";
import type { PointPlan } from "../../shared/history/plan.ts";
import { counted, showSeconds, showTime } from "./terminal/text.ts";

export function describePlan({ target, backup, replay, estimate, warnings }: PointPlan): string[] {
  const size = backup.storedBytes === undefined ? "" : `, ${formatBytes(backup.storedBytes)}`;
  const basis = estimate?.basis === "drill" ? "going by the last drill" : "going by the sizes";
  return [
    `Restore to ${target}`,
    `  Backup    ${backup.name} (${showTime(backup.at)}${size})`,
    ...(replay
      ? [`  Replay    up to ${counted(replay.transactions, "transaction")}, ${formatBytes(replay.bytes)}`]
      : []),
    ...(estimate ? [`  Time      about ${showSeconds(estimate.seconds)}, ${basis}`] : []),
    ...warnings.map((warning) => `  Warning   ${warning}`),
  ];
}
