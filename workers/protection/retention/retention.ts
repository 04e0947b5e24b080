import { createHash } from "node:crypto";
import { getDatabase, isBackedUp } from "../../../shared/database/kinds.ts";
import { listBackups, timeOfBackup } from "../../../shared/database/operations/backups.ts";
import { isSafetyBackup, isStored } from "../../../shared/database/operations/safety-backups.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { pointCache } from "../../../shared/database/retention/read-storage.ts";
import { surveyDatabase } from "../../../shared/database/retention/survey-database.ts";
import { messageOf } from "../../../shared/errors.ts";
import { type EventNote, recordEvent } from "../../../shared/kube/events.ts";
import { isConflict, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { timeOf } from "../../../shared/kube/server-clock.ts";
import type { Reconcile } from "../../../shared/queue/work-key.ts";
import { type Decision, verdictsOf } from "../../../shared/recovery/retention/decide.ts";
import { asksForRetention, type Rules, readRules } from "../../../shared/recovery/retention/rules.ts";
import type { Verdict } from "../../../shared/recovery/retention/verdict.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import type { Settings } from "../../../shared/settings.ts";
import { isLocked } from "../../../shared/storage/versions.ts";
import type { Services } from "../../runtime/run.ts";
import { pruneBackups, pruneDrills } from "./prune-objects.ts";
import { pruneBinlogs, pruneSnapshots } from "./prune-storage.ts";

const UNFINISHED_RECHECK_MS = 200;
const SHORTEST_RECHECK_MS = 2000;
const WAITING_RECHECK_MS = 15_000;
const LONGEST_RECHECK_MS = 600_000;
const MOST_NAMED = 10;

/** Carries out what `decideRetention` says of one database. Nothing of a deleted database is pruned. */
export function retention(
  { kube, log }: Services,
  { settings: { disabledKinds } }: { settings: Pick<Settings, "disabledKinds"> },
): Reconcile {
  const points = pointCache();
  return async (key) => {
    const database = await getDatabase(kube, key);
    if (!database || database.metadata.deletionTimestamp) return {};
    const policy = disabledKinds.includes(backupPolicyKind.kind) ? undefined : await findPolicy(kube, key);
    const hasBackups = isBackedUp(database);
    // If another controller runs the database, that controller also prunes the backups of its schedules.
    const rules = readRules(disabledKinds.includes(key.kind) ? [] : database.schedules, policy?.spec?.retention);
    const tell = async (note: EventNote, on: (KubeObject | undefined)[] = [database]): Promise<void> => {
      if (!note.once) log.info({ ...key, reason: note.reason }, note.message);
      for (const object of on) if (object) await recordEvent(kube, object, note, log);
    };
    const tellOnce = (type: EventNote["type"], reason: string, message: string): Promise<void> =>
      tell({ type, reason, message, once: createHash("sha256").update(message).digest("hex").slice(0, 12) }, [
        database,
        policy,
      ]);

    for (const problem of rules.problems)
      await tellOnce("Warning", "InvalidRetention", `Nothing is pruned: ${problem}`);
    if (rules.problems.length > 0) return {};

    // Either this worker's clock or the API server's may be ahead, and the earlier time prunes less.
    const options = { rules, now: Math.min(Date.now(), timeOf(kube)), disabledKinds, points };
    if (!asksForRetention(rules)) {
      // Only a safety backup can go, so the storages are left alone until one is old enough.
      const safety = hasBackups ? (await listBackups(kube, key)).filter(isSafetyBackup).filter(isStored) : [];
      const dueMs = Math.min(...safety.map(timeOfBackup)) + rules.safetyBackups.ms - options.now;
      if (dueMs > 0) return safety.length > 0 ? { recheckMs: Math.min(dueMs, LONGEST_RECHECK_MS), idle: true } : {};
    }
    const survey = await surveyDatabase(kube, database, policy, options);
    for (const problem of survey.problems) await tellOnce("Warning", "RetentionHeldBack", problem);
    const recheckMs = survey.problems.length > 0 ? 4 * WAITING_RECHECK_MS : nextLook(rules, survey.decision);
    const going = verdictsOf(survey.decision).filter(({ keep }) => !keep);
    if (going.length === 0) return { recheckMs, idle: true };
    if (rules.dryRun) {
      await tellOnce("Normal", "WouldPrune", `Without spec.retention.dryRun, these would go: ${listOf(going)}.`);
      return { recheckMs, idle: true };
    }

    const pruned = ({ type, name, message }: Verdict): Promise<void> =>
      tell({ type: "Normal", reason: "Pruned", message: `Pruned ${type} ${name}. ${message}` });
    try {
      if (hasBackups) {
        await pruneDrills(kube, survey);
        // The binlogs were judged as if the dropped backups were gone, so they wait for a run in which they are.
        const hadBackups = await pruneBackups(kube, database, survey, pruned);
        if (!hadBackups) await pruneBinlogs(kube, database, survey, pruned);
      }
      if (policy) await pruneSnapshots(kube, database, policy, survey, pruned);
    } catch (error) {
      if (isLocked(error)) {
        await tellOnce("Normal", error.reason, `Pruning waits for a lock: ${error.message}`);
        return { recheckMs, idle: true };
      }
      if (!isConflict(error)) {
        await tellOnce("Warning", "PruningFailed", `Pruning failed, and is tried again: ${messageOf(error)}`);
        throw error;
      }
    }
    // Without a deletion proof no data was pruned, and an immediate retry would find no proof either.
    return hasBackups && !survey.proof && survey.problems.length > 0
      ? { recheckMs, idle: true }
      : { recheckMs: UNFINISHED_RECHECK_MS };
  };
}

/** When to run again. Changed backups or rules trigger a run, but passing time and the end of a reader do not. */
function nextLook({ policy, safetyBackups }: Rules, decision: Decision): number {
  const isWaiting = verdictsOf(decision).some((verdict) => verdict.reason === "BeingRead");
  const longest = isWaiting ? WAITING_RECHECK_MS : LONGEST_RECHECK_MS;
  const shortestRule = Math.min(policy?.window?.ms ?? Number.POSITIVE_INFINITY, safetyBackups.ms);
  return Math.max(SHORTEST_RECHECK_MS, Math.min(longest, shortestRule / 10));
}

function listOf(verdicts: Verdict[]): string {
  const named = verdicts.slice(0, MOST_NAMED).map(({ type, name }) => `${type} ${name}`);
  return named.join("; ") + (verdicts.length > MOST_NAMED ? `; and ${verdicts.length - MOST_NAMED} more` : "");
}
