import { type Condition, findCondition } from "../shared/kube/conditions.ts";
import type { KubeObject } from "../shared/kube/kube-client.ts";
import type { QueueName } from "../shared/queue/work-key.ts";
import { backupPolicyKind } from "../shared/resources/backup-policy.ts";
import { BACKUP_KINDS } from "../shared/resources/pxc-backup.ts";
import { marksOf } from "../shared/retention/object-facts.ts";

/**
 * Whether a change is worth a run. `archive` and `retention` list storage, and a busy database's backups
 * and policy have their status rewritten with each upload, mostly on the archive workflow's own account.
 */
export function isNews(queue: QueueName, object: KubeObject, previous?: KubeObject): boolean {
  const isRoutine = queue === "retention" || (queue === "archive" && isRecord(object));
  return !isRoutine || !previous || essenceOf(object) !== essenceOf(previous);
}

/** As opposed to the cluster and the archiver's pod, of which any change may matter to the archiver. */
function isRecord({ kind }: KubeObject): boolean {
  return [...BACKUP_KINDS, backupPolicyKind].some((record) => record.kind === kind);
}

function essenceOf(object: KubeObject): string {
  const status = object.status as { state?: string; conditions?: Condition[] } | undefined;
  const outcome = findCondition(status?.conditions, "Succeeded")?.status;
  return JSON.stringify([marksOf(object), object.metadata.generation, status?.state, outcome]);
}
