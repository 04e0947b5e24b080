import type { FoundChanges } from "../../../../shared/database/history/changes.ts";

/** Two searches as one. `older` ends where `newer` begins, or later. */
export function mergeChanges(newer: FoundChanges, older: FoundChanges): FoundChanges {
  const changes = [...newer.changes, ...older.changes];
  const gaps = [...newer.gaps, ...older.gaps];
  return {
    ...newer,
    since: older.since,
    stoppedEarly: older.stoppedEarly,
    changes: [...new Map(changes.map((change) => [`${change.timeline}/${change.gtid}`, change])).values()],
    gaps: [...new Map(gaps.map((gap) => [gap.message, gap])).values()],
  };
}
