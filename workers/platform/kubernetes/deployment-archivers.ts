import { createHmac } from "node:crypto";
import { readAvoided } from "../../../shared/database/avoided.ts";
import { Refusal } from "../../../shared/errors.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { KubeClient, NewObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { readingOnce } from "../../../shared/kube/read-once.ts";
import { secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { type Deployment, deploymentKind, type Pod, podKind } from "../../../shared/resources/workloads.ts";
import { AGENT_ENV } from "../../agent/protocol/protocol.ts";
import { readAgentOutput } from "../agent-output.ts";
import { type ArchiverId, type Archivers, familyVariables, type Task, type TaskStatus } from "../platform.ts";
import { type AgentImage, agentPodSpec } from "./agent-pod.ts";
import { avoidingNodes } from "./avoid-nodes.ts";
import { marksOf } from "./marks.ts";
import { variables } from "./pod-basics.ts";
import { containerOf, endOf, hasEnded, logTail, whyNotStarted } from "./pod-state.ts";
import type { FindSite, TaskSite } from "./tasks/task-job.ts";
import { digestOf, isOurs, writeObject } from "./write-object.ts";

export const ARCHIVER_LABEL = "refloat.dev/archiver";
const MIRROR_LABEL = "refloat.dev/mirror";
/** On the pod: changes with its spec and with its secrets' values. */
const REVISION = "refloat.dev/revision";
export const ARCHIVER_RESOURCES = { requests: { memory: "96Mi", cpu: "10m" } };
/** Recreate would wait for the old pod to end, which one on a lost Node never does. */
const WITHOUT_WAITING = { type: "RollingUpdate", rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } };

type Archiver = Omit<Task, "member"> & ArchiverId;

/** One Deployment for each. */
export function deploymentArchivers(kube: KubeClient, agent: AgentImage, findSite: FindSite): Archivers {
  const podsOf = (id: ArchiverId): Promise<Pod[]> =>
    kube.list(podKind, { namespace: id.namespace, labelSelector: `${labelOf(id)}=${id.name}` });
  const removeOurs = async (id: ObjectName): Promise<boolean> => {
    const live = await kube.get(deploymentKind, id);
    if (!live || !isOurs(live)) return false;
    await kube.delete(deploymentKind, live.metadata, { propagationPolicy: "Background" });
    return true;
  };
  /** Whether the archiver keeps its second name. Percona's collector outlives its operator, and holds the usual one. */
  const staysAside = async (reads: KubeClient, id: ObjectName): Promise<boolean> => {
    const collector = await reads.get(deploymentKind, deploymentOf(id, false));
    return Boolean(collector && !isOurs(collector) && (await kube.get(deploymentKind, deploymentOf(id, true))));
  };
  return {
    async ensure(task, options) {
      const reads = readingOnce(kube, [deploymentKind, secretKind]);
      const aside = !task.role && (options?.aside || (await staysAside(reads, task)));
      const live = await reads.get(deploymentKind, deploymentOf(task, aside));
      // The Deployment under the other name goes before this one is made.
      if (!task.role && (!live || !isOurs(live))) await removeOurs(deploymentOf(task, !aside));
      if (live && !isOurs(live)) {
        const message = `Deployment ${live.metadata.name} was not made by Refloat. Delete it, so that Refloat can run its ${task.role ?? "archiver"}.`;
        throw new Refusal("ForeignObject", message);
      }
      const site = await findSite(kube, { ...task, member: 0, apart: true });
      const { wanted, revision } = archiverDeployment(task, site, aside, agent, await secretsStamp(reads, task));
      const deployment = await writeObject(kube, deploymentKind, wanted, live, { drifted: live?.spec.replicas !== 1 });
      const pod = (await podsOf(task)).find(
        (candidate) =>
          candidate.metadata.annotations?.[REVISION] === revision &&
          !candidate.metadata.deletionTimestamp &&
          !hasEnded(candidate),
      );
      return pod ? podStatus(kube, pod, componentOf(task)) : statusWithoutPod(deployment, deployment !== live);
    },

    async remove(id) {
      for (const aside of id.role ? [false] : [false, true])
        if (await removeOurs(deploymentOf(id, aside))) return false;
      return (await podsOf(id)).every(hasEnded);
    },
  };
}

function labelOf({ role }: ArchiverId): string {
  return role ? MIRROR_LABEL : ARCHIVER_LABEL;
}

/** Also the name of its container. */
function componentOf({ role }: ArchiverId): string {
  return role ?? "pitr";
}

function deploymentOf({ namespace, name, role }: ArchiverId, aside: boolean): ObjectName {
  if (role) return { namespace, name: `${name}-refloat-${role}` };
  return { namespace, name: aside ? `${name}-refloat-archiver` : `${name}-pitr` };
}

function archiverDeployment(
  task: Archiver,
  site: TaskSite,
  aside: boolean,
  agent: AgentImage,
  secrets: string[],
): { wanted: NewObject; revision: string } {
  const avoided = readAvoided(task.database)?.nodes ?? [];
  const affinity = avoidingNodes(task.pod?.affinity, avoided);
  const spec = agentPodSpec({
    agent,
    container: componentOf(task),
    action: task.action,
    input: task.input,
    env: variables({ [AGENT_ENV.workDir]: "/tmp", ...familyVariables(task.database) }),
    mounts: [],
    options: { ...site.options, affinity, resources: task.pod?.resources ?? ARCHIVER_RESOURCES },
  });
  const revision = digestOf([spec, secrets]);
  const labels = {
    ...site.labels,
    ...(!aside && { "app.kubernetes.io/component": componentOf(task) }),
    [labelOf(task)]: task.name,
  };
  const metadata = marksOf(task.wake, { labels, annotations: { [REVISION]: revision } }, task.pod);
  const wanted = {
    metadata: { ...deploymentOf(task, aside), ownerReferences: [task.owner], labels },
    spec: {
      replicas: 1,
      strategy: avoided.length > 0 ? WITHOUT_WAITING : { type: "Recreate" },
      selector: { matchLabels: labels },
      template: { metadata, spec },
    },
  };
  return { wanted, revision };
}

/** Digests of the archiver's secrets, keyed by each Secret's UID so that the pod's spec lets nobody test a guess. */
async function secretsStamp(kube: KubeClient, { namespace, input }: Archiver): Promise<string[]> {
  const stamps = secretRefsIn(input).map(async ({ secretName, secretKey }) => {
    const secret = await kube.get(secretKind, { namespace, name: secretName });
    const value = secret?.data?.[secretKey];
    return secret && value !== undefined ? createHmac("sha256", secret.metadata.uid).update(value).digest("hex") : "";
  });
  return Promise.all(stamps);
}

async function podStatus(kube: KubeClient, pod: Pod, name: string): Promise<TaskStatus> {
  const container = containerOf(pod, name);
  const lastEnd = container?.state?.terminated ?? container?.lastState?.terminated;
  if (container?.state?.running) {
    const { progress } = readAgentOutput(await logTail(kube, pod, name));
    return { state: "running", progress };
  }
  if (lastEnd) return { state: "failed", ...endOf(lastEnd) };
  return { state: "pending", ...(await whyNotStarted(kube, pod)), since: new Date(pod.metadata.creationTimestamp) };
}

function statusWithoutPod({ metadata, status }: Deployment, justWritten: boolean): TaskStatus {
  const refusal = status?.conditions?.find(({ type, status }) => type === "ReplicaFailure" && status === "True");
  const cause = refusal
    ? { reason: "PodRefused", message: `Deployment ${metadata.name} cannot create a pod: ${refusal.message}` }
    : { reason: "Starting", message: `Deployment ${metadata.name} is starting a new pod.` };
  // The wait counts from the last change, or every restart of an old archiver would be overdue at once.
  const progressing = findCondition<{ type: string; lastUpdateTime?: string }>(status?.conditions, "Progressing");
  const changedAt = justWritten ? Date.now() : progressing?.lastUpdateTime;
  return { state: "pending", ...cause, since: new Date((!refusal && changedAt) || metadata.creationTimestamp) };
}
