import { formatTime } from "../../format.ts";
import type { RetentionInventory, SafetyFacts } from "./inventory.ts";
import { type JudgedBackup, protection } from "./judge-backups.ts";
import type { Rules } from "./rules.ts";
import { drop, keep, unlessLocked, type Why } from "./verdict.ts";

/** Safety backups fill no place in a count, and hold back no binlogs. `regular` are the other backups, as judged. */
export function judgeSafetyBackups(
  inventory: RetentionInventory,
  regular: readonly JudgedBackup[],
  { safetyBackups: kept }: Rules,
  now: number,
): JudgedBackup[] {
  const good = regular.flatMap(({ subject, verdict }) => (verdict.keep && subject.state === "good" ? [subject] : []));
  const judge = (backup: SafetyFacts): Why => {
    const fixed = protection(backup);
    if (fixed) return fixed;
    if (!backup.stored)
      return keep("OnVolume", "It is a safety backup on a member's volume. Delete it to free the room.");
    if (now < backup.at + kept.ms)
      return keep("Safety", `It is a safety backup, and stays until ${formatTime(new Date(backup.at + kept.ms))}.`);
    // After an undo, a safety backup is the only whole copy of the live data until the next backup.
    if (!good.some(({ at }) => at > backup.at))
      return keep("Safety", "It is a safety backup, and no good backup has been taken since.");
    return drop("Expired", `It is a safety backup from more than ${kept.text} ago.`);
  };
  return inventory.safetyBackups
    .toSorted((a, b) => b.at - a.at)
    .map((subject) => {
      const { kind, name, at } = subject;
      const why = unlessLocked(judge(subject), subject.lockedUntil);
      const verdict = { type: "Backup" as const, kind, name, at: new Date(at).toISOString(), ...why };
      return { subject, verdict, binlogsExpired: false };
    });
}
