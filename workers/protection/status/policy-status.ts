import type { DatabaseRef } from "../../../shared/database/kinds.ts";
import { Refusal } from "../../../shared/errors.ts";
import { type Condition, findCondition, withCondition } from "../../../shared/kube/conditions.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import {
  type BackupPolicy,
  type BackupPolicyStatus,
  backupPolicyKind,
  backupPolicySpec,
} from "../../../shared/resources/policy/backup-policy.ts";
import { PROTECTED, type Protection } from "../../../shared/resources/policy/protection.ts";
import type { Settings } from "../../../shared/settings.ts";
import { Run, type Services } from "../../runtime/run.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import { findDestination } from "../alert/destination.ts";
import { operationFailures } from "../alert/operation-failures.ts";
import { raiseAlerts, webhooksOf } from "../alert/raise.ts";
import type { Subject } from "../subject.ts";

type Stated = Omit<Condition, "lastTransitionTime">;
type Cause = Pick<Condition, "reason" | "message">;

interface Findings {
  subject: Subject;
  policy: BackupPolicy;
  protection: Protection;
  refusals: readonly Refusal[];
  now: number;
}

/** Secrets and other people's StatefulSets are not watched, so a policy that lacks one is looked at again. */
const LACKING_RECHECK_MS = 60_000;
/** A member's restart stops the archiver for a moment, which is worth no alert. */
const STALL_PATIENCE_MS = 15_000;

/** The causes of a mirror's or a lock's problem that lie in the policy itself. */
const INVALID_SITES = ["InvalidMirror", "InvalidLock"];

/** Writes the policy's status, and with it the alerts to send. Returns when to run again. */
export async function reportOnPolicy(
  services: Services,
  settings: Settings,
  findings: Findings,
): Promise<number | undefined> {
  const { subject, policy, protection, refusals, now } = findings;
  const lacking = [...refusals, ...(await webhookRefusals(services, settings, policy))];
  const invalid =
    protection.problems?.filter(({ type, reason }) => type === "InvalidSchedule" || INVALID_SITES.includes(reason)) ??
    [];

  const states = statusFor(policy, subject.ref)?.notifications ?? [];
  const firing = states.flatMap((state) => state.firing);
  const failures = webhooksOf(policy).length > 0 ? await operationFailures(services.kube, policy, subject, firing) : [];
  const { notifications, changesAt } = raiseAlerts(policy, states, {
    problems: [...(protection.problems ?? []), ...failures],
    stallPatienceMs: STALL_PATIENCE_MS + (subject.backedUp ? subject.backedUp.archive.intervalSeconds * 1000 : 0),
    now,
  });

  const run = new Run(services, backupPolicyKind, policy);
  await show(run, subject.ref, [readyCondition([...lacking, ...invalid]), protectedCondition(protection)], {
    protection,
    notifications,
  });
  await warnOfUnservedFields(run, servedFields(subject));
  if (lacking.length === 0) return changesAt;
  // One `kubectl apply` may create a policy a moment before its Secret.
  const age = now - Date.parse(policy.metadata.creationTimestamp);
  return Math.min(now + Math.min(LACKING_RECHECK_MS, Math.max(1000, age)), changesAt ?? Number.POSITIVE_INFINITY);
}

export async function reportSuperseded(services: Services, { ref, policy, superseded }: Subject): Promise<void> {
  const cause = {
    reason: "Superseded",
    message: `BackupPolicy ${policy?.metadata.name} is older and names the same database, so this one has no effect but for its spec.encryption. Merge the two.`,
  };
  for (const other of superseded) {
    const conditions: Stated[] = [readyCondition([cause]), { type: PROTECTED, status: "Unknown", ...cause }];
    await show(new Run(services, backupPolicyKind, other), ref, conditions, {
      protection: undefined,
      notifications: undefined,
    });
  }
}

/** The policy's status, unless it still tells of a database that the policy named earlier. */
export function statusFor({ status }: BackupPolicy, { kind, name }: DatabaseRef): BackupPolicyStatus | undefined {
  return status?.database === `${kind}/${name}` ? status : undefined;
}

export function protectedCondition({ status, reason, message }: Protection): Stated {
  return { type: PROTECTED, status, reason, message };
}

function readyCondition(causes: readonly Cause[]): Stated {
  const [first] = causes;
  return first
    ? { type: "Ready", status: "False", reason: first.reason, message: causes.map(({ message }) => message).join(" ") }
    : { type: "Ready", status: "True", reason: "Accepted", message: "The policy is in effect." };
}

async function show(
  run: Run<BackupPolicy>,
  ref: DatabaseRef,
  stated: Stated[],
  fields: BackupPolicyStatus,
): Promise<void> {
  const { metadata, status } = run.object;
  const observedGeneration = metadata.generation;
  const conditions = stated.reduce(
    (all, one) => withCondition(all, { ...one, observedGeneration }),
    status?.conditions ?? [],
  );
  await run.setStatus({ ...status, ...fields, database: `${ref.kind}/${ref.name}`, observedGeneration, conditions });
  const news = stated.filter(({ type, reason }) => findCondition(status?.conditions, type)?.reason !== reason);
  // Both conditions may give one cause, which makes one Event.
  for (const { status: value, reason, message } of new Map(news.map((one) => [one.reason, one])).values()) {
    await run.event({ type: value === "False" ? "Warning" : "Normal", reason, message });
  }
}

async function webhookRefusals({ kube }: Services, settings: Settings, policy: BackupPolicy): Promise<Refusal[]> {
  const webhooks = webhooksOf(policy);
  const twice = policy.spec?.notifications?.filter((webhook) => !webhooks.includes(webhook)) ?? [];
  const refusals = twice.map(
    ({ name }) => new Refusal("InvalidWebhook", `spec.notifications has the name "${name}" twice. Rename one.`),
  );
  for (const webhook of webhooks) {
    try {
      await findDestination(webhook, secretReader(kube, policy.metadata.namespace), settings.webhookHosts);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusals.push(error);
    }
  }
  return refusals;
}

function servedFields({ hasBackups, database }: Subject): string[] {
  const ofBackedUp =
    database?.family === "postgres" ? [] : database && !database.replicated ? ["storage", "connection"] : ["storage"];
  const unserved = hasBackups ? ofBackedUp : ["schedules", "drills", "mirrors", "lock"];
  const lists = {
    schedules: ["name", "schedule", "storageName", "type"],
    notifications: ["name", "secretName", "format"],
  };
  const inner = new Map(Object.entries(lists));
  return Object.keys(backupPolicySpec.shape)
    .filter((field) => !unserved.includes(field))
    .flatMap((field) => inner.get(field)?.map((name) => `${field}.${name}`) ?? [field]);
}
