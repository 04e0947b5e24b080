import { formatTime } from "../../format.ts";
import { HOLD, RELEASE } from "../../resources/annotations.ts";
import { basesOf } from "../history.ts";
import { endOf, haveOneName, msOf, ownerOf } from "../timeline.ts";
import { keptByCounts } from "./counts.ts";
import type { BackupFacts, RetentionInventory } from "./inventory.ts";
import type { PolicyRules, Rules } from "./rules.ts";
import { drop, type Judged, keep, unlessLocked, type Why } from "./verdict.ts";

export interface JudgedBackup extends Judged<BackupFacts> {
  /** The backup is kept only to be restored as it was taken, so it holds back no binlogs. */
  binlogsExpired: boolean;
  /** Retention relies on this backup, so it is checked in storage before any other is deleted. */
  needed?: boolean;
}

type Kept = Map<BackupFacts, Why>;

const FAILURES_KEPT = 3;
const FAILURES_KEPT_MS = 7 * 86_400_000;

/** Newest first. A backup stays if any one rule keeps it. */
export function judgeBackups(inventory: RetentionInventory, rules: Rules, now: number): JudgedBackup[] {
  const backups = [...inventory.backups].sort((a, b) => b.at - a.at || b.createdAt - a.createdAt);
  const good = backups.filter(({ state }) => state === "good");
  const governed = backups.filter((backup) => !exemption(backup, rules));
  const goodGoverned = governed.filter(({ state }) => state === "good");
  // A manual backup may be deleted any day, so the needed backups are also chosen as if those were gone.
  const needed = firstReasons([good, goodGoverned].map((some) => neededBackups(inventory, some, rules, now)));
  // A check may fail through no fault of the backup. So a bad one counts for no rule, but stays as long as a good one.
  const succeeded = governed.filter(({ state }) => state === "good" || state === "bad");
  const counted = firstReasons([
    countedBackups(goodGoverned, rules),
    countedBackups(succeeded, rules),
    windowBackups(inventory, succeeded, rules.policy?.window, now),
  ]);
  const failures = governed.filter(({ state }) => state === "failed");

  const judge = (backup: BackupFacts): Why => {
    const fixed = protection(backup) ?? exemption(backup, rules);
    if (fixed) return fixed;
    const superseded = good.some(({ at }) => at > backup.at);
    if (backup.state === "failed") {
      if (failures.indexOf(backup) >= FAILURES_KEPT)
        return drop("Failed", `It failed, and ${FAILURES_KEPT} later failures are on record.`);
      if (superseded && now - backup.at > FAILURES_KEPT_MS)
        return drop("Failed", "It failed over a week ago, and a later backup is good.");
      return keep("RecentFailure", "It is among the latest failures, and shows their cause.");
    }
    const why = needed.get(backup) ?? counted.get(backup);
    if (why && backup.state === "bad")
      return keep("FailedCheck", "It failed a check, so it does not count, and stays until it ages out.");
    if (why) return why;
    if (backup.state === "bad" && !superseded)
      return keep("FailedCheck", "It failed a check, but no later backup is good.");
    if (inventory.archiveProblem)
      return keep("ArchiveUnreadable", "The archive cannot be read, so it is not known what depends on it.");
    const data = backup.dataStays ? " Its data stays in storage, as it has no finalizer." : "";
    return drop("Expired", `No rule keeps it.${data}`);
  };

  const windowOnly = rules.policy?.binlogsForWindowOnly;
  return backups.map((backup) => {
    const { kind, name, at, point, state } = backup;
    const why = unlessLocked(judge(backup), backup.lockedUntil);
    const isSpare = state === "good" && !protection(backup) && !backup.unserved && !needed.has(backup);
    const binlogsExpired = Boolean(windowOnly && point && why.keep && isSpare && !inventory.archiveProblem);
    const message = binlogsExpired ? `${why.message} It restores only as it was taken.` : why.message;
    const verdict = { type: "Backup" as const, kind, name, at: new Date(at).toISOString(), ...why, message };
    return { subject: backup, verdict, binlogsExpired, needed: (needed.get(backup)?.reason ?? "Window") !== "Window" };
  });
}

export function protection({ state, held, reader, dependent }: BackupFacts): Why | undefined {
  if (state === "deleting") return keep("BeingDeleted", "It has been deleted already, and waits for its finalizers.");
  if (state === "unfinished") return keep("Unfinished", "It has not ended yet.");
  if (held) return keep("Held", `It has the annotation ${HOLD}.`);
  if (dependent) return keep("RestoredElsewhere", `Cluster ${dependent} was restored from it, and has no backup yet.`);
  return reader ? keep("BeingRead", `${reader} reads it.`) : undefined;
}

/** Why no retention rule applies to a backup, if none does. */
function exemption({ schedule, unserved }: BackupFacts, { policy, schedules }: Rules): Why | undefined {
  if (unserved) return keep("NotServed", "Its kind is left to another controller.");
  if (!schedule) return policy?.includeManual ? undefined : keep("Manual", "No schedule made it.");
  if (policy || schedules.has(schedule.name ?? "")) return undefined;
  return keep("NoRetention", "Neither its schedule nor a BackupPolicy asks for retention.");
}

function countedBackups(backups: BackupFacts[], { policy, schedules }: Rules): Kept {
  const bySchedule = [...schedules].map(([name, count]): Kept => {
    const own = backups.filter(({ schedule }) => schedule?.name === name).sort((a, b) => b.createdAt - a.createdAt);
    const why = keep("Keep", `It is among the newest ${count} of schedule ${name}.`);
    return new Map(own.slice(0, count).map((backup) => [backup, why]));
  });
  return firstReasons([...bySchedule, keptByCounts(backups, policy?.counts ?? {})]);
}

/** The good backups (given newest first) that the live data, lost timelines and the window need. They keep binlogs. */
function neededBackups(inventory: RetentionInventory, good: BackupFacts[], rules: Rules, now: number): Kept {
  const { catalog, database, live, leftBehind } = inventory;
  const needed: Kept = new Map();
  // A database that was deleted and recreated is empty, and its backups must not push out the last one with the data.
  const uids = new Set(good.map(({ point }) => point?.database.uid).filter(Boolean));
  for (const last of [...uids].map((uid) => good.find(({ point }) => point?.database.uid === uid))) {
    const whose =
      last?.point?.database.uid === database.uid ? "that Refloat took" : "of an earlier cluster of this name";
    if (last) needed.set(last, keep("LastGood", `It is the newest good backup ${whose}.`));
  }
  if (good[0]) needed.set(good[0], keep("LastGood", "It is the newest good backup."));
  const [base] = live ? basesOf({ catalog, backups: good }, { id: live }) : [];
  if (base && !needed.has(base))
    needed.set(base, keep("PresentHistory", "It is the newest good backup that leads to the database as it is now."));
  for (const id of leftBehind) {
    const [last] = basesOf({ catalog, backups: good }, { id });
    const why = `It is the last good backup of timeline ${id}, which the database left by no restore. The cluster's annotation ${RELEASE} lets it go.`;
    if (last && !needed.has(last)) needed.set(last, keep("LeftBehind", why));
  }
  return firstReasons([needed, windowBackups(inventory, good, rules.policy?.window, now)]);
}

/** The backups inside the window, and for each timeline that was in use during it, the best one from before. */
export function windowBackups<Backup extends Pick<BackupFacts, "at" | "point">>(
  { catalog, database }: Pick<RetentionInventory, "catalog" | "database">,
  backups: Backup[],
  window: PolicyRules["window"],
  now: number,
): Map<Backup, Why> {
  if (!window) return new Map();
  const start = now - window.ms;
  const inside = keep("Window", `It was taken within the last ${window.text}.`);
  const kept = new Map(backups.filter(({ at }) => at > start).map((backup) => [backup, inside]));
  const addBase = (base: Backup | undefined, from: number): void => {
    if (base && !kept.has(base))
      kept.set(base, keep("WindowBase", `Restores to ${formatTime(new Date(from))} and later start from it.`));
  };
  addBase(
    backups.find(({ at }) => at <= start),
    start,
  );
  for (const timeline of catalog.values()) {
    const owner = ownerOf(timeline);
    if (!owner || !haveOneName(owner, database) || endOf(timeline) < start) continue;
    const from = Math.max(start, msOf(timeline.fork?.startedAt));
    addBase(basesOf({ catalog, backups: backups.filter(({ at }) => at <= from) }, timeline)[0], from);
  }
  return kept;
}

function firstReasons(all: Kept[]): Kept {
  return new Map([...all].reverse().flatMap((kept) => [...kept]));
}
