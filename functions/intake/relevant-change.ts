import { marksOf } from "../../shared/database/retention/object-facts.ts";
import { type Condition, findCondition } from "../../shared/kube/conditions.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { DATABASE_QUEUES, type QueueName } from "../../shared/queue/work-key.ts";
import { BACKUP_KINDS } from "../../shared/resources/operations/backup.ts";
import { hasEnded, OPERATION_KINDS } from "../../shared/resources/operations/operation-kinds.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";

type Status = { state?: string; conditions?: Condition[] };

/** Queues that ignore an operation's changes until it ends or is deleted. */
const ABOUT_ENDINGS: readonly QueueName[] = [...DATABASE_QUEUES, "archive"];

/**
 * Whether a change is worth a run. `archive` and `retention` list storage, and a busy database's backups
 * and policy have their status rewritten with each upload, mostly on the archive workflow's own account.
 */
export function isRelevantChange(queue: QueueName, object: KubeObject, previous?: KubeObject, isNew = false): boolean {
  // A Work's status is written by its own workflow, so only a new generation needs a run.
  if (queue === "work") return object.metadata.generation !== previous?.metadata.generation;
  if (ABOUT_ENDINGS.includes(queue) && isMidway(object) && (previous ? isMidway(previous) : isNew)) return false;
  const isRoutine = queue === "retention" || (queue === "archive" && isRecord(object));
  return !isRoutine || !previous || essenceOf(object) !== essenceOf(previous);
}

function isMidway(object: KubeObject): boolean {
  const status = object.status as Status | undefined;
  const ended = hasEnded({ status }) || findCondition(status?.conditions, "Succeeded");
  return OPERATION_KINDS.some(({ kind }) => kind === object.kind) && !ended && !object.metadata.deletionTimestamp;
}

/** Whether the object is a backup or a policy. Any change of the cluster or the archiver's pod may matter. */
function isRecord({ kind }: KubeObject): boolean {
  return [...BACKUP_KINDS, backupPolicyKind].some((record) => record.kind === kind);
}

function essenceOf(object: KubeObject): string {
  const status = object.status as Status | undefined;
  const outcome = findCondition(status?.conditions, "Succeeded")?.status;
  return JSON.stringify([marksOf(object), object.metadata.generation, status?.state, outcome]);
}
