import type { KubeClient, NewObject } from "../../../../shared/kube/kube-client.ts";
import { AGENT_ENV } from "../../../agent/protocol/protocol.ts";
import type { Actions } from "../../../agent/protocol/tasks.ts";
import { familyVariables, type PodOptions, type Task } from "../../platform.ts";
import { type AgentImage, agentPodSpec, type EnvVar, type Mount } from "../agent-pod.ts";
import { marksOf } from "../marks.ts";
import { variables } from "../pod-basics.ts";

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

/** What a database's host gives a task's pod. */
export interface TaskSite {
  /** The task's own options, over what it takes to run the database's image and open its files. */
  options: PodOptions;
  labels?: Record<string, string>;
  mounts?: Mount[];
  env?: EnvVar[];
  /** Where the member runs. For a stopped member the scheduler follows the volume. */
  node?: string;
}

/** Finds where a task runs. It refuses a task that could not run there, or would harm the server by trying. */
export type FindSite = (kube: KubeClient, task: Task) => Promise<TaskSite>;

export function taskJob(task: Task, site: TaskSite, agent: AgentImage): NewObject {
  const [mounts, env] = [[...(site.mounts ?? [])], [...(site.env ?? []), ...variables(familyVariables(task.database))]];
  if (task.scratch) {
    mounts.push({ name: "scratch", mountPath: SCRATCH_DIR, source: scratchVolume(task.scratch) });
    env.push({ name: AGENT_ENV.scratchDir, value: SCRATCH_DIR });
  }
  if (task.claimName) {
    // On the mount alone: the kubelet gives a read-only volume neither the pod's group nor its SELinux level.
    const readOnly = !WRITES_BACKUPS.includes(task.action);
    mounts.push({
      name: "storage",
      mountPath: CLAIM_DIR,
      readOnly,
      source: { persistentVolumeClaim: { claimName: task.claimName } },
    });
    env.push({ name: AGENT_ENV.claimDir, value: CLAIM_DIR });
  }
  const labels = { ...site.labels, [TASK_LABEL]: task.name, [OWNER_LABEL]: task.owner.uid };
  const marks = marksOf(task.wake, { labels }, task.pod);
  const options = { ...site.options, affinity: site.node ? onNode(site.node, task.pod?.affinity) : task.pod?.affinity };
  const { action, input } = task;
  const pod = agentPodSpec({ agent, env, mounts, container: TASK_CONTAINER, action, input, options });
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

/** An emptyDir or an ephemeral claim. Either is deleted with the pod. */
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
