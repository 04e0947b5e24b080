import { operationView } from "../../../../shared/api/operation-view.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import type { KubeObject } from "../../../../shared/kube/kube-client.ts";
import {
  type PostgresClusterStatus,
  postgresClusterKind,
} from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import type { Health } from "../../../../shared/resources/fleet/resource-binding.ts";
import { type PxcClusterStatus, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { type BackupPolicyStatus, backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { fullName, isAmong, isOperation, isServedKind } from "../kinds.ts";

/** The parts of Kubernetes' own workloads that tell how they are. */
export interface WorkloadStatus {
  observedGeneration?: number;
  updatedReplicas?: number;
  availableReplicas?: number;
  desiredNumberScheduled?: number;
  updatedNumberScheduled?: number;
  numberAvailable?: number;
  phase?: string;
  startTime?: string;
  completionTime?: string;
  loadBalancer?: { ingress?: object[] };
  conditions?: { type: string; status: string; message?: string; lastTransitionTime?: string }[];
}

type Workload = KubeObject & { spec?: { replicas?: number; type?: string } };

/** Unknown is for what is still under way. A kind with nothing to go by is Healthy once it exists. */
export function healthOf(object: KubeObject): Health {
  return isServedKind(object) ? ownHealth(object) : workloadHealth(object);
}

/** The health of one of Refloat's kinds, from its status alone, so that the hub can tell it too. */
function ownHealth(object: KubeObject): Health {
  if (isOperation(object)) return judge(operationView(object).phase, "Succeeded", "Failed");
  if (isAmong(object, [pxcClusterKind]))
    return judge((object.status as PxcClusterStatus | undefined)?.state, "ready", "error");
  if (isAmong(object, [backupPolicyKind]))
    return judge((object.status as BackupPolicyStatus | undefined)?.protection?.status, "True", "False");
  if (!isAmong(object, [postgresClusterKind])) return "Unknown";
  const { instances = [] } = (object.status ?? {}) as PostgresClusterStatus;
  if (!instances.some(({ replicas }) => replicas)) return "Unknown";
  return verdict(instances.every(({ replicas = 0, readyReplicas = 0 }) => readyReplicas >= replicas));
}

function workloadHealth(object: Workload): Health {
  const status = (object.status ?? {}) as WorkloadStatus;
  const hasAll = (wanted: number, ...counts: (number | undefined)[]): Health =>
    verdict(
      (status.observedGeneration ?? 0) >= (object.metadata.generation ?? 0) &&
        counts.every((count = 0) => count >= wanted),
    );
  const replicas = object.spec?.replicas ?? 1;
  const hasAddress = Boolean(status.loadBalancer?.ingress?.length);
  switch (fullName(object)) {
    case "Deployment.apps":
    case "StatefulSet.apps":
      return hasAll(replicas, status.updatedReplicas, status.availableReplicas);
    case "ReplicaSet.apps":
      return hasAll(replicas, status.availableReplicas);
    case "DaemonSet.apps":
      return hasAll(status.desiredNumberScheduled ?? 0, status.updatedNumberScheduled, status.numberAvailable);
    case "Job.batch":
      return judge(jobEnding(status)?.type, "Complete", "Failed");
    case "PersistentVolumeClaim":
      return verdict(status.phase === "Bound");
    case "Service":
      return verdict(object.spec?.type !== "LoadBalancer" || hasAddress);
    case "Ingress.networking.k8s.io":
      return verdict(hasAddress);
    default:
      return "Healthy";
  }
}

export function jobEnding(status: WorkloadStatus): NonNullable<WorkloadStatus["conditions"]>[number] | undefined {
  return ["Failed", "Complete"]
    .map((type) => findCondition(status.conditions, type))
    .find((condition) => condition?.status === "True");
}

function judge(word: string | undefined, good: string, bad: string): Health {
  return word === good || word === bad ? verdict(word === good) : "Unknown";
}

function verdict(isWell: boolean): Health {
  return isWell ? "Healthy" : "Unhealthy";
}
