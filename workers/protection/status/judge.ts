import { logWords } from "../../../shared/database/database.ts";
import { type Coverage, wouldNotRestore } from "../../../shared/database/history/coverage.ts";
import { originsOf, serverTimelineOf } from "../../../shared/database/lineage.ts";
import type { Refusal } from "../../../shared/errors.ts";
import { formatTime, kubeTime } from "../../../shared/format.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { causeOf } from "../../../shared/recovery/origin.ts";
import { ARCHIVE_PROBLEM } from "../../../shared/resources/annotations.ts";
import type { Problem, Protection, ScheduleState } from "../../../shared/resources/policy/protection.ts";
import type { SitesVerdict } from "../mirror/judge-sites.ts";
import { type Assessment, assess, type Made } from "../schedule/assess.ts";
import { type CheckedEntry, entriesOf, isValid } from "../schedule/entries.ts";
import type { Subject } from "../subject.ts";
import { backupFailures, foundDamage, isSameProblem, newestProofs, proofFailures } from "./failures.ts";

export interface Facts {
  subject: Subject;
  made: Made;
  /** What can be restored of the database's live data. */
  coverage: Partial<Coverage>;
  /** What keeps the policy from protecting anything: no such database, or no usable key. */
  refusals: readonly Refusal[];
  sites?: SitesVerdict;
  /** The last judgement. It remembers what deleted objects showed. */
  before?: Protection;
  installation?: string;
  now: number;
}

export interface Judgement {
  protection: Protection;
  /** When the judgement will change through the passing of time alone. */
  changesAt?: number;
}

type Verdict = Pick<Protection, "status" | "reason" | "message">;
type Finding = Omit<Problem, "since">;

const BLOCKED_AS: Record<string, string> = {
  EncryptionKeyNotFound: "BackupMissing",
  SegmentDamaged: "BackupDamaged",
  NotEncrypted: "BackupDamaged",
};

export function judgeProtection(facts: Facts): Judgement {
  const { subject, made, now } = facts;
  const entries = entriesOf(subject);
  const assessments = entries.filter(isValid).map((entry) => assess(entry, subject.backedUp, made, now));
  const times = assessments.map(({ missedAt, nextRun }) => (missedAt > now ? missedAt : nextRun));

  const protection: Protection = JSON.parse(JSON.stringify(protectionOf(facts, entries, assessments)));
  return { protection, changesAt: times.length > 0 ? Math.min(...times) : undefined };
}

function protectionOf(facts: Facts, entries: CheckedEntry[], assessments: Assessment[]): Protection {
  const { subject, made, coverage, refusals, sites, before, now } = facts;
  const known = before?.problems ?? [];
  const dated = (findings: Finding[]): Problem[] =>
    findings.map((finding) => ({
      ...finding,
      since: known.find((problem) => isSameProblem(problem, finding))?.since ?? kubeTime(new Date(now)),
    }));
  const { alarm, timeline, lastBackup, blocked, archive } = coverage;
  const { restorableFrom, restorableUntil } = blocked ? ({} as Facts["coverage"]) : coverage;
  const proofs = newestProofs(made, before);
  const storages = entries.flatMap(({ storageName }) => storageName ?? []);
  const problems = [
    ...dated(refusals.map(({ reason, message }) => ({ type: reason, reason, message }))),
    ...dated(alarm ? [{ type: "TimelineChanged", reason: "TimelineChanged", message: alarm }] : []),
    ...proofFailures(proofs, known),
    ...foundDamage(made, lastBackup),
    ...dated(archiveFindings(facts)),
    ...backupFailures(made.backups, storages, known),
    ...dated([
      ...entries.flatMap(invalidSchedule),
      ...assessments.flatMap(missedSchedule),
      ...storageFindings(facts),
      ...lacks(subject, coverage, entries, sites),
      ...(sites?.findings ?? []),
    ]),
  ];

  const stall = problems.find(({ type }) => type === "ArchiveStalled");
  const record = {
    timeline,
    restorableFrom,
    restorableUntil,
    lastBackup,
    ...proofs,
    lastArchivedAt: coverage.lastArchivedAt ?? (coverage.lastBackup && before?.lastArchivedAt),
    archiveStalledSince: coverage.behindSince ?? (stall && (coverage.restorableUntil ?? stall.since)),
    archiveRead: archive?.status === "True" || undefined,
    schedules: entries.map((entry) =>
      scheduleState(
        entry,
        assessments.find((assessment) => assessment.entry === entry),
      ),
    ),
    mirrors: sites?.mirrors,
    locks: sites?.locks,
    problems: problems.length > 0 ? problems : undefined,
    installation: facts.installation,
  };
  const { status, reason, message } = verdictOf(subject, coverage, problems);
  const passedOver = lastBackup
    ? (coverage.damaged ?? [])
        .slice(0, 1)
        .filter(({ elsewhere }) => !elsewhere)
        .map(wouldNotRestore)
    : [];
  const shortened = coverage.unreplayableUpTo?.message;
  return {
    status,
    reason,
    message: [message, ...passedOver, shortened, ...summary(record)].filter(Boolean).join(" "),
    ...record,
  };
}

function verdictOf(subject: Subject, { archive, unchecked }: Facts["coverage"], problems: Problem[]): Verdict {
  const [gravest] = problems;
  if (gravest)
    return { status: "False", reason: gravest.type, message: problems.map(({ message }) => message).join(" ") };
  if (!subject.hasBackups) {
    const elsewhere = "Whether another tool backs it up is not known.";
    return subject.policy?.spec?.storage
      ? {
          status: "Unknown",
          reason: "SnapshotsOnly",
          message: `Refloat copies this database only before an upgrade. ${elsewhere} \`refloat protect\` gives it backups.`,
        }
      : {
          status: "Unknown",
          reason: "NoSnapshotStorage",
          message: `Refloat keeps no copy of this database. ${elsewhere} Set spec.storage for a snapshot before each upgrade.`,
        };
  }
  if (unchecked) return { status: "Unknown", ...unchecked };
  if (!subject.archived) {
    return {
      status: "True",
      reason: "BackedUp",
      message: "Refloat keeps no archive of it, so it restores only to its backups.",
    };
  }
  if (archive?.status === "True") return { status: "True", reason: "Restorable", message: "" };
  const { reason = "ArchiveNotChecked", message = "The archive has not been checked yet." } = archive ?? {};
  return { status: "Unknown", reason, message };
}

function archiveFindings({ subject, made, before, coverage: { archive, lastArchivedAt } }: Facts): Finding[] {
  // An archive that cannot be checked keeps the problems that it had before.
  const still = (type: string): Finding[] => before?.problems?.filter((problem) => problem.type === type) ?? [];
  if (!subject.backedUp) return [...still("ArchiveGap"), ...still("ArchiveStalled")];
  if (!subject.archived) return [];

  const findings: Finding[] = archive && archive.status !== "Unknown" ? [] : still("ArchiveGap");
  if (archive?.status === "False")
    findings.push({ type: "ArchiveGap", reason: archive.reason, message: archive.message });
  if (findings.length === 0 && archive?.reason === "NotArchived" && before?.lastArchivedAt && !lastArchivedAt) {
    const message = `${archive.message} What was archived until ${formatTime(new Date(before.lastArchivedAt))} is gone. Take a new backup.`;
    findings.push({ type: "ArchiveGap", reason: "BinlogGapDetected", message });
  }
  const shown = made.backups.map(({ status }) => findCondition(status?.conditions, "ArchiveStalled")).find(Boolean);
  // Another operator's database takes no annotation, so only the backups' condition tells of a stall there.
  const reason = subject.ours ? subject.backedUp.metadata.annotations?.[ARCHIVE_PROBLEM] : shown?.reason;
  if (!reason) return findings;
  const unshown = subject.backedUp.paused
    ? `The archive had stalled (${reason}) when the cluster was paused. Its last commits are archived once it runs again.`
    : `${logWords(subject.backedUp).is} not being archived (${reason}). The cluster's Events give the cause.`;
  const message = shown?.message ?? unshown;
  return [...findings, { type: "ArchiveStalled", reason, message }];
}

function storageFindings({ before, coverage: { blocked, unchecked } }: Facts): Finding[] {
  // A storage that cannot be checked keeps the problems that it had before.
  if (unchecked)
    return before?.problems?.filter(({ type }) => ["BackupMissing", "StorageUnusable"].includes(type)) ?? [];
  if (!blocked) return [];
  const type = BLOCKED_AS[blocked.reason] ?? "StorageUnusable";
  return [{ type, reason: blocked.reason, message: wouldNotRestore(blocked) }];
}

function invalidSchedule(entry: CheckedEntry): Finding[] {
  const type = "InvalidSchedule";
  return isValid(entry) ? [] : [{ type, subject: entry.field, reason: type, message: entry.problem }];
}

function missedSchedule({ entry, mark, due, hold, missedSince }: Assessment): Finding[] {
  if (missedSince === undefined) return [];
  const cause = hold ?? mark.fault ?? (due === undefined ? "A late run is under way." : "No worker has started it.");
  const message = `${entry.field} missed its run at ${formatTime(new Date(missedSince))}. ${cause}`;
  return [{ type: "ScheduleMissed", subject: entry.field, reason: "ScheduleMissed", message }];
}

function lacks(
  subject: Subject,
  { lastBackup, damaged: [absent] = [], alarm }: Facts["coverage"],
  entries: CheckedEntry[],
  sites: Facts["sites"],
): Finding[] {
  const lack = (type: string, message: string): Finding[] => [{ type, reason: type, message }];
  if (!subject.backedUp) return [];
  // After an unexpected timeline change, "take a backup" would be advice to back up the wrong data.
  if (!lastBackup && alarm) return [];
  if (absent && (!lastBackup || absent.elsewhere))
    return lack("BackupMissing", `${wouldNotRestore(absent)} Take a new backup.`);
  const [origin] = originsOf(subject.backedUp);
  if (!lastBackup && origin && origin.timeline === serverTimelineOf(subject.backedUp)?.timeline) {
    const restoredAt = formatTime(new Date(origin.startedAt));
    return lack("NoBackupSinceRestore", `No backup reaches past the ${causeOf(origin)} at ${restoredAt}. Take one.`);
  }
  const mirrored = sites?.mirrors?.find((mirror) => mirror.lastBackup);
  if (!lastBackup && mirrored)
    return lack(
      "NoBackup",
      `Its own storages have no good backup, though mirror ${mirrored.name} holds ${mirrored.lastBackup?.folder}. Take one.`,
    );
  if (!lastBackup) return lack("NoBackup", "There is no good backup to restore from. Take one.");
  if (subject.archived || entries.some(({ action }) => action === "Backup")) return [];
  return lack(
    "NoSchedule",
    `Nothing saves new data. Add a backup schedule, or turn on ${subject.backedUp.terms.archive}.`,
  );
}

function scheduleState(entry: CheckedEntry, assessment: Assessment | undefined): ScheduleState {
  return {
    name: entry.name,
    action: entry.action,
    schedule: entry.text,
    nextRun: assessment && kubeTime(new Date(assessment.nextRun)),
    lastRun: assessment?.mark.lastRun,
    missedAt: assessment && kubeTime(new Date(assessment.missedAt)),
    problem: isValid(entry) ? undefined : entry.problem,
    waiting: assessment?.hold ?? assessment?.mark.fault,
  };
}

function summary(record: Omit<Protection, keyof Verdict>): string[] {
  const { restorableFrom: from, restorableUntil: until, lastArchivedAt, lastDrill, schedules } = record;
  const at = (time: string): string => formatTime(new Date(time));
  const [next] = schedules.flatMap(({ action, nextRun }) => (action === "Backup" && nextRun ? [nextRun] : [])).sort();
  const sentences = next ? [`The next backup is at ${at(next)}.`] : [];
  if (!from || !until) return sentences;
  return [
    from === until ? `Restorable to ${at(until)}.` : `Restorable from ${at(from)} to ${at(until)}.`,
    ...(lastArchivedAt ? [`The newest archived transaction is from ${at(lastArchivedAt)}.`] : []),
    lastDrill
      ? `The last drill ${lastDrill.passed ? "passed" : "failed"} at ${at(lastDrill.at)}.`
      : "No drill has run.",
    ...sentences,
  ];
}
