import { createHash } from "node:crypto";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";
import type { Alert, Webhook, WebhookState } from "../../../shared/resources/policy/notifications.ts";
import type { Problem } from "../../../shared/resources/policy/protection.ts";
import { isSameProblem } from "../status/failures.ts";

/** The problems that raise an alert, and what each one's recovery says. */
export const RECOVERIES: ReadonlyMap<string, string> = new Map([
  ["BackupFailed", "Backups no longer fail."],
  ["RestoreFailed", "A later restore has succeeded."],
  ["UpgradeFailed", "A later upgrade has succeeded."],
  ["DrillFailed", "A later drill has passed."],
  ["VerifyFailed", "A later verify or drill has passed."],
  ["ScheduleMissed", "The schedule is no longer behind."],
  ["InvalidSchedule", "The schedule has been mended or removed."],
  ["TimelineChanged", "The database has been restored, or the timeline that it left has been released."],
  ["BackupMissing", "A backup that leads to the live data is whole in its storage again."],
  ["StorageUnusable", "The backup's storage and Secrets can be used again."],
  ["BackupDamaged", "There is a newer backup, or the damaged one has restored."],
  ["ArchiveStalled", "The archive is no longer stalled."],
  ["ArchiveGap", "The gap in the archive no longer stops a restore to the latest point."],
  ["MirrorStalled", "The mirror is being kept up again."],
  ["MirrorBehind", "The mirror has caught up."],
  ["LockFailed", "What the window needs is being locked again."],
  ["LockedBackupDisplaced", "No locked backup is deleted or overwritten any more."],
]);

/** These two bound the size of a policy whose webhook is away for long. */
const MOST_PENDING = 50;
const LONGEST_MESSAGE = 1500;

export interface Situation {
  problems: readonly Problem[];
  /** How long an archive may be stalled before that raises an alert. */
  stallPatienceMs: number;
  now: number;
}

/** Of two webhooks with one name, the first counts. */
export function webhooksOf({ spec }: BackupPolicy): Webhook[] {
  return (spec?.notifications ?? []).filter(
    ({ name }, at, all) => all.findIndex((other) => other.name === name) === at,
  );
}

/**
 * Compares what each webhook was told with the present problems. The result goes into the policy's status in one write,
 * so no crash can raise an alert twice or lose one.
 */
export function raiseAlerts(
  policy: BackupPolicy,
  states: readonly WebhookState[],
  { problems, stallPatienceMs, now }: Situation,
): { notifications?: WebhookState[]; changesAt?: number } {
  const webhooks = webhooksOf(policy);
  if (webhooks.length === 0) return {};
  const known = problems
    .filter(
      (problem) => RECOVERIES.has(problem.type) && problems.find((other) => isSameProblem(other, problem)) === problem,
    )
    .map((problem) => ({ ...problem, message: problem.message.slice(0, LONGEST_MESSAGE) }));
  const ripeAt = ({ type, since }: Problem): number =>
    type === "ArchiveStalled" ? Date.parse(since) + stallPatienceMs : 0;
  // An edit may have mended the webhook, so it is tried at once.
  const wasEdited = policy.status?.observedGeneration !== policy.metadata.generation;

  const notifications = webhooks.map(({ name }): WebhookState => {
    const state = states.find((candidate) => candidate.name === name) ?? { name, firing: [], pending: [] };
    const alert = (problem: Problem, resolved: boolean): Alert => {
      const id = createHash("sha256")
        .update(JSON.stringify([policy.metadata.uid, name, problem, resolved, now]))
        .digest("hex");
      return { id: id.slice(0, 32), time: new Date(now).toISOString(), resolved, problem };
    };
    const raised = known.filter((problem) => ripeAt(problem) <= now && isRelevantChange(problem, state.firing));
    const resolved = state.firing.filter((told) => !known.some((problem) => isSameProblem(problem, told)));
    const unchanged = state.firing.filter(
      (told) => ![...raised, ...resolved].some((problem) => isSameProblem(problem, told)),
    );
    const pending = [
      ...state.pending,
      ...raised.map((one) => alert(one, false)),
      ...resolved.map((one) => alert(one, true)),
    ];
    return {
      ...state,
      firing: [...unchanged, ...raised],
      pending: pending.slice(-MOST_PENDING),
      retry: wasEdited ? undefined : state.retry,
      dropped: (state.dropped ?? 0) + Math.max(0, pending.length - MOST_PENDING) || undefined,
    };
  });
  return { notifications, changesAt: known.map(ripeAt).find((time) => time > now) };
}

/** Each failed drill, restore or upgrade alerts. Backups may fail every minute, so only a new reason alerts again. */
function isRelevantChange(problem: Problem, firing: readonly Problem[]): boolean {
  const told = firing.find((other) => isSameProblem(problem, other));
  if (!told) return true;
  return problem.type === "BackupFailed" ? told.reason !== problem.reason : told.object !== problem.object;
}
