import type { PointPlan } from "../../../shared/database/history/point-plan.ts";
import { formatBytes } from "../../../shared/format.ts";
import { counted, showSeconds, showTime } from "./text.ts";

export function describePlan({ target, backup, replay, estimate, leftBehind, warnings }: PointPlan): string[] {
  const size = backup.storedBytes === undefined ? "" : `, ${formatBytes(backup.storedBytes)}`;
  const basis = estimate?.basis === "drill" ? "going by the last drill" : "going by the sizes";
  return [
    `Restore to ${target}`,
    `  Backup    ${backup.name} (${backup.safety ? "safety backup, " : ""}${showTime(backup.at)}${size})`,
    ...(replay
      ? [
          `  Replay    up to ${replay.transactions === undefined ? "" : `${counted(replay.transactions, "transaction")}, `}${formatBytes(replay.bytes)}`,
        ]
      : []),
    ...(estimate ? [`  Time      about ${showSeconds(estimate.seconds)}, ${basis}`] : []),
    ...(leftBehind ? [`  Leaves    ${leftBehind.message}`, `  Undo      ${leftBehind.undo}`] : []),
    ...warnings.map((warning) => `  Warning   ${warning}`),
  ];
}
