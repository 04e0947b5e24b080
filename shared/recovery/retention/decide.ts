import { HOLD } from "../../resources/annotations.ts";
import { keptByCounts } from "./counts.ts";
import type { DrillFacts, RetentionInventory, SnapshotFacts } from "./inventory.ts";
import { type JudgedBackup, judgeBackups } from "./judge-backups.ts";
import { judgeBinlogs, type SegmentRange } from "./judge-binlogs.ts";
import { judgeSafetyBackups } from "./judge-safety-backups.ts";
import { asksForRetention, type Rules } from "./rules.ts";
import { drop, type Judged, keep, type Verdict, type Why } from "./verdict.ts";

export interface Decision {
  backups: JudgedBackup[];
  safetyBackups: JudgedBackup[];
  foreignBackups: Verdict[];
  /** The verdicts on binlogs, as they will stand once the dropped backups are gone. */
  binlogs: Judged<SegmentRange>[];
  snapshots: Judged<SnapshotFacts>[];
  drills: Judged<DrillFacts>[];
}

const DRILLS_KEPT = 10;

/** The one decision of what stays and what goes, with a reason for each. */
export function decideRetention(inventory: RetentionInventory, rules: Rules, now: number): Decision {
  const backups = judgeBackups(inventory, rules, now);
  const decision = {
    backups,
    safetyBackups: judgeSafetyBackups(inventory, backups, rules, now),
    ...judgeBinlogs(inventory, backups, rules, now),
    snapshots: judgeSnapshots(inventory, rules, now),
    drills: judgeDrills(inventory.drills),
  };
  if (rules.problems.length > 0) return keepAll(decision, keep("InvalidRetention", "A rule cannot be read."));
  const ruled = asksForRetention(rules)
    ? decision
    : keepAll(decision, keep("NoRetention", "No retention is asked for."));
  return { ...ruled, safetyBackups: judgeSafetyBackups(inventory, ruled.backups, rules, now) };
}

export function verdictsOf({
  backups,
  safetyBackups,
  foreignBackups,
  binlogs,
  snapshots,
  drills,
}: Decision): Verdict[] {
  const of = (all: Judged<unknown>[]): Verdict[] => all.map(({ verdict }) => verdict);
  return [...of(backups), ...of(safetyBackups), ...foreignBackups, ...of(binlogs), ...of(snapshots), ...of(drills)];
}

function keepAll({ backups, safetyBackups, foreignBackups, binlogs, snapshots, drills }: Decision, why: Why): Decision {
  const kept = <Entry extends Judged<unknown>>(entry: Entry): Entry => ({
    ...entry,
    verdict: { ...entry.verdict, ...why },
  });
  return {
    backups: backups.map((entry) => ({ ...kept(entry), binlogsExpired: false })),
    safetyBackups: safetyBackups.map(kept),
    foreignBackups,
    binlogs: binlogs.map(kept),
    snapshots: snapshots.map(kept),
    drills: drills.map(kept),
  };
}

function judgeSnapshots(
  { snapshots, database }: RetentionInventory,
  { policy }: Rules,
  now: number,
): Judged<SnapshotFacts>[] {
  const newestFirst = [...snapshots].sort((a, b) => b.at - a.at);
  const own = newestFirst.filter((snapshot) => snapshot.database.uid === database.uid && !snapshot.deleting);
  const counted = keptByCounts(own, policy?.counts ?? {});
  const judge = (snapshot: SnapshotFacts): Why => {
    if (snapshot.deleting && snapshot.database.uid === database.uid) return drop("BeingDeleted", "No rule keeps it.");
    if (!own.includes(snapshot)) return keep("NotOwned", "It is of another database of this name.");
    if (snapshot.held) return keep("Held", `Its upgrade has the annotation ${HOLD}.`);
    if (snapshot.backup) return keep("Held", `Backup ${snapshot.backup} stands for it. Delete that to let it go.`);
    if (snapshot.reader) return keep("BeingRead", `${snapshot.reader} may need it.`);
    if (snapshot === own[0]) return keep("LastGood", "It is the newest snapshot.");
    if (policy?.window && snapshot.at > now - policy.window.ms)
      return keep("Window", `It was taken within the last ${policy.window.text}.`);
    return counted.get(snapshot) ?? drop("Expired", "No rule keeps it.");
  };
  return newestFirst.map((subject) => ({
    subject,
    verdict: { type: "Snapshot", name: subject.name, at: new Date(subject.at).toISOString(), ...judge(subject) },
  }));
}

function judgeDrills(drills: DrillFacts[]): Judged<DrillFacts>[] {
  const finishedOfMode = new Map<string, number>();
  const judge = ({ finished, held, mode }: DrillFacts): Why => {
    if (!finished) return keep("Unfinished", "It has not ended yet.");
    if (held) return keep("Held", `It has the annotation ${HOLD}.`);
    const later = finishedOfMode.get(mode) ?? 0;
    finishedOfMode.set(mode, later + 1);
    return later < DRILLS_KEPT
      ? keep("RecentDrill", `It is among the newest ${DRILLS_KEPT} of mode ${mode}.`)
      : drop("OldDrill", `${DRILLS_KEPT} later drills of mode ${mode} are on record.`);
  };
  return [...drills]
    .sort((a, b) => b.at - a.at)
    .map((subject) => {
      const { kind, name, at } = subject;
      return { subject, verdict: { type: "Drill", kind, name, at: new Date(at).toISOString(), ...judge(subject) } };
    });
}
