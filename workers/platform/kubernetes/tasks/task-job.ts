import { Refusal } from "../../../../shared/errors.ts";
import type { NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Actions } from "../../../agent/actions/actions.ts";
import { AGENT_ENV } from "../../../agent/protocol/protocol.ts";
import { componentLabels, DATA_DIR, DATA_VOLUME, dataClaimName, marksOf } from "../../../hosts/pxc/objects/names.ts";
import type { Task } from "../../platform.ts";
import { type AgentImage, type AgentPod, agentPodSpec, type EnvVar, type Mount } from "../agent-pod.ts";

export const TASK_CONTAINER = "agent";
export const TASK_LABEL = "refloat.dev/task";
export const OWNER_LABEL = "refloat.dev/owner";

const CLAIM_DIR = "/backup";
const SCRATCH_DIR = "/scratch";
/** Time to end an upload and to resync a member, after SIGTERM. */
const GRACE_SECONDS = 60;
const WRITES_BACKUPS: readonly string[] = ["takeBackup", "tidyBackup", "storeSafetyBackup"] satisfies (keyof Actions)[];

interface NodeAffinity {
  requiredDuringSchedulingIgnoredDuringExecution?: { nodeSelectorTerms?: { matchFields?: object[] }[] };
}

/** `node` is where the member runs. For a stopped member the scheduler follows the volume. */
export function taskJob(task: Task, cluster: PxcCluster, agent: AgentImage, node: string | undefined): NewObject {
  const clusterName = cluster.metadata.name;
  const claim = (claimName: string): object => ({ persistentVolumeClaim: { claimName } });
  const mounts: Mount[] = [];
  const env: EnvVar[] = [];
  if (!task.apart) {
    const { persistentVolumeClaim, emptyDir, hostPath } = cluster.spec?.pxc?.volumeSpec ?? {};
    if (!persistentVolumeClaim && (emptyDir || hostPath)) {
      const message = `The data of ${clusterName} is on an emptyDir or a hostPath, which a task cannot mount. Dump it into a cluster with spec.pxc.volumeSpec.persistentVolumeClaim.`;
      throw new Refusal("DataNotOnClaims", message);
    }
    mounts.push({ name: DATA_VOLUME, mountPath: DATA_DIR, source: claim(dataClaimName(clusterName, task.member)) });
    env.push({ name: AGENT_ENV.dataDir, value: DATA_DIR }, { name: AGENT_ENV.workDir, value: `${DATA_DIR}/.refloat` });
  }
  if (task.scratch) {
    mounts.push({ name: "scratch", mountPath: SCRATCH_DIR, source: scratchVolume(task.scratch) });
    env.push({ name: AGENT_ENV.scratchDir, value: SCRATCH_DIR });
  }
  if (task.claimName) {
    // On the mount alone: the kubelet gives a read-only volume neither the pod's group nor its SELinux level.
    const readOnly = !WRITES_BACKUPS.includes(task.action);
    mounts.push({ name: "storage", mountPath: CLAIM_DIR, readOnly, source: claim(task.claimName) });
    env.push({ name: AGENT_ENV.claimDir, value: CLAIM_DIR });
  }
  return agentJob(
    task,
    { agent, cluster, env, mounts, options: task.pod },
    componentLabels(clusterName, "task"),
    task.apart ? undefined : node,
  );
}

export function agentJob(
  task: Task,
  parts: Pick<AgentPod, "agent" | "cluster" | "env" | "mounts" | "options">,
  moreLabels: Record<string, string>,
  node: string | undefined,
): NewObject {
  const labels = { ...moreLabels, [TASK_LABEL]: task.name, [OWNER_LABEL]: task.owner.uid };
  const marks = marksOf(task.wake, { labels }, task.pod);
  const options = { ...parts.options, affinity: node ? onNode(node, task.pod?.affinity) : task.pod?.affinity };
  const pod = agentPodSpec({ ...parts, container: TASK_CONTAINER, action: task.action, input: task.input, options });
  return {
    metadata: { namespace: task.namespace, name: task.name, ownerReferences: [task.owner], ...marks },
    spec: {
      // The workflow retries, under a new name, once this attempt is known to have stopped.
      backoffLimit: 0,
      template: {
        metadata: marks,
        spec: { ...pod, restartPolicy: "Never", terminationGracePeriodSeconds: GRACE_SECONDS },
      },
    },
  };
}

/** Either is deleted with the pod. */
function scratchVolume({ claim }: NonNullable<Task["scratch"]>): object {
  if (!claim) return { emptyDir: {} };
  const { size, storageClassName } = claim;
  const spec = { accessModes: ["ReadWriteOnce"], storageClassName, resources: { requests: { storage: size } } };
  return { ephemeral: { volumeClaimTemplate: { spec } } };
}

/** Terms are alternatives, so the node is required in each of the user's. */
function onNode(node: string, affinity: { nodeAffinity?: NodeAffinity } = {}): object {
  const given = affinity.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const nodeSelectorTerms = (given?.length ? given : [{}]).map((term) => ({
    ...term,
    matchFields: [...(term.matchFields ?? []), { key: "metadata.name", operator: "In", values: [node] }],
  }));
  return {
    ...affinity,
    nodeAffinity: { ...affinity.nodeAffinity, requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
}
