import type { KubeClient, KubeObject } from "../../../shared/kube/kube-client.ts";
import { eventKind } from "../../../shared/resources/core.ts";
import type { ContainerStatus, Pod, Termination } from "../../../shared/resources/workloads.ts";
import { type AgentEnd, readAgentOutput } from "../agent-output.ts";

export interface Cause {
  reason: string;
  message: string;
}

const LOG_LINES = 200;
const USUAL_WAITS = ["PodInitializing", "ContainerCreating"];
const PULL_TROUBLE = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

export function containerOf(pod: Pod, name: string): ContainerStatus | undefined {
  return pod.status?.containerStatuses?.find((container) => container.name === name);
}

/** Whether nothing of the pod runs, and nothing will. */
export function hasEnded(pod: Pod): boolean {
  if (pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed") return true;
  return Boolean(pod.metadata.deletionTimestamp) && !pod.spec.nodeName;
}

/** Undefined where the pod's own status shows nothing amiss. */
export function startTrouble(pod: Pod): Cause | undefined {
  const { name } = pod.metadata;
  const scheduling = pod.status?.conditions?.find(({ type }) => type === "PodScheduled");
  if (scheduling?.status === "False") {
    return { reason: "Unschedulable", message: `Pod ${name} cannot be scheduled: ${scheduling.message}` };
  }
  for (const container of [...(pod.status?.initContainerStatuses ?? []), ...(pod.status?.containerStatuses ?? [])]) {
    const { reason, message = reason } = container.state?.waiting ?? {};
    if (!reason || USUAL_WAITS.includes(reason)) continue;
    if (PULL_TROUBLE.includes(reason)) {
      return { reason: "ImagePullFailed", message: `Pod ${name} cannot get its image: ${message}` };
    }
    const cause = container.lastState?.terminated ? endOf(container.lastState.terminated).message : message;
    return {
      reason: /secret/i.test(message ?? "") && reason === "CreateContainerConfigError" ? "SecretMissing" : reason,
      message: `Pod ${name} cannot start its container ${container.name}: ${cause}`,
    };
  }
  return undefined;
}

/** Why a pod's container does not run yet. A volume that will not mount shows only in Events. */
export async function whyNotStarted(kube: KubeClient, pod: Pod): Promise<Cause> {
  const trouble = startTrouble(pod);
  if (trouble) return trouble;
  const warning = await latestWarning(kube, pod, ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]);
  const message = `Pod ${pod.metadata.name} is starting.`;
  return warning ? { ...warning, message: `${message} ${warning.message}` } : { reason: "Starting", message };
}

/** Why a controller has made no pod, such as a quota or an admission policy. */
export async function whyNoPod(kube: KubeClient, controller: KubeObject): Promise<Cause | undefined> {
  const warning = await latestWarning(kube, controller, ["FailedCreate"]);
  const { kind, metadata } = controller;
  return (
    warning && { reason: "PodRefused", message: `${kind} ${metadata.name} cannot create a pod: ${warning.message}` }
  );
}

/** What Kubernetes did to a pod, where it ended it. */
export function disruptionOf(pod: Pod): Cause | undefined {
  const { name, deletionTimestamp } = pod.metadata;
  const target = pod.status?.conditions?.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  if (pod.status?.reason === "Evicted" || target) {
    return { reason: "Evicted", message: `Pod ${name} was evicted: ${pod.status?.message ?? target?.message}` };
  }
  return deletionTimestamp ? { reason: "PodDeleted", message: `Pod ${name} was deleted.` } : undefined;
}

/** Why a container ended badly. `end` is the agent's last line, if the log gave one. */
export function endOf(termination: Termination, end?: AgentEnd): Cause & { lasting: boolean } {
  const output = readAgentOutput(termination.message ?? "");
  const last = end ?? output.end;
  if (termination.reason === "OOMKilled") {
    const message = "It ran out of memory and was killed (OOMKilled). Raise the memory limit in its resources.";
    return { reason: "OOMKilled", message, lasting: false };
  }
  if (last?.type === "failure") return { reason: last.reason, message: last.message, lasting: last.lasting };
  const lastWords = output.other.split("\n").slice(-5).join(" | ");
  const message = `It ended with status ${termination.exitCode}${lastWords ? `: ${lastWords}` : "."}`;
  return { reason: "TaskKilled", message, lasting: false };
}

/** The end of a log. Empty where there is none, or its node does not answer: callers then go by the pod's status. */
export async function logTail(kube: KubeClient, pod: Pod, container: string): Promise<string> {
  return (await readableLogTail(kube, pod, container)) ?? "";
}

/** The end of a log, or undefined where it cannot be read. */
export function readableLogTail(kube: KubeClient, pod: Pod, container: string): Promise<string | undefined> {
  return kube.podLog(pod.metadata, { container, tailLines: LOG_LINES }).catch(() => undefined);
}

async function latestWarning(
  kube: KubeClient,
  { metadata }: KubeObject,
  reasons: string[],
): Promise<Cause | undefined> {
  const fieldSelector = `involvedObject.uid=${metadata.uid},type=Warning`;
  const events = await kube.list(eventKind, { namespace: metadata.namespace, fieldSelector });
  const latest = events
    .filter(({ reason }) => reasons.includes(reason))
    .sort((a, b) => (a.lastTimestamp ?? "").localeCompare(b.lastTimestamp ?? ""))
    .at(-1);
  return latest && { reason: latest.reason, message: latest.message };
}
