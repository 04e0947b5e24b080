import type { KubeObject } from "../../../../shared/kube/kube-client.ts";
import type { MemberStatus } from "../../../../shared/resources/fleet/resource-binding.ts";
import { fullName } from "../kinds.ts";
import { jobEnding, type WorkloadStatus } from "./health.ts";

const REPLICAS = ["replicas", "readyReplicas", "availableReplicas"];
const COUNTERS = new Map([
  ["Deployment.apps", [...REPLICAS, "updatedReplicas", "unavailableReplicas"]],
  ["StatefulSet.apps", [...REPLICAS, "updatedReplicas", "currentReplicas"]],
  ["ReplicaSet.apps", REPLICAS],
  [
    "DaemonSet.apps",
    [
      "currentNumberScheduled",
      "desiredNumberScheduled",
      "updatedNumberScheduled",
      "numberMisscheduled",
      "numberReady",
      "numberAvailable",
      "numberUnavailable",
    ],
  ],
  ["Job.batch", ["active", "succeeded", "failed"]],
]);

type Status = WorkloadStatus & Record<string, unknown>;
type Template = KubeObject & { metadata: { managedFields?: { manager?: string; subresource?: string }[] } };

/** The fields of a built-in workload's status that the members' add up to, and that it does not have yet. */
export function statusChange(template: Template, members: readonly MemberStatus[], isEverywhere: boolean): Status {
  // On a hub that runs the workload itself, the status has a writer already.
  const isRunHere = template.metadata.managedFields?.some(
    ({ manager, subresource }) => subresource === "status" && manager === "kube-controller-manager",
  );
  const before = (template.status ?? {}) as Status;
  const sum = isRunHere ? {} : sumOf(template, before, members, isEverywhere);
  const text = (value: unknown): string | undefined => JSON.stringify(value || undefined);
  return Object.fromEntries(Object.entries(sum).filter(([field, value]) => text(value) !== text(before[field])));
}

function sumOf(template: Template, before: Status, members: readonly MemberStatus[], isEverywhere: boolean): Status {
  const statuses = members.map(({ status }) => (status ?? {}) as Status);
  const kind = fullName(template);
  const isBalanced = kind === "Service" && (template as { spec?: { type?: string } }).spec?.type === "LoadBalancer";
  if (isBalanced || kind === "Ingress.networking.k8s.io") {
    const ingress = statuses.flatMap(({ loadBalancer }) => loadBalancer?.ingress ?? []);
    const sorted = (list: object[] = []): string => JSON.stringify(list.map((one) => Object.entries(one).sort()));
    return sorted(ingress) === sorted(before.loadBalancer?.ingress) ? {} : { loadBalancer: { ingress } };
  }
  const fields = COUNTERS.get(kind);
  if (!fields) return {};
  const counts = Object.fromEntries(
    fields.map((field) => [field, statuses.reduce((sum, status) => sum + Number(status[field] ?? 0), 0)]),
  );
  if (kind !== "Job.batch")
    return { ...counts, ...(isEverywhere && { observedGeneration: template.metadata.generation }) };
  return jobEnding(before) ? {} : jobStatus(before, counts, statuses, isEverywhere);
}

/** The API server lets no count of a Job fall, and takes an ending only with the condition that leads to it. */
function jobStatus(before: Status, counts: Record<string, number>, all: Status[], isEverywhere: boolean): Status {
  const times = (field: "startTime" | "completionTime"): string[] => all.flatMap((one) => one[field] ?? []).sort();
  const highest = (field: string): number => Math.max(Number(before[field] ?? 0), counts[field] ?? 0);
  const startTime = before.startTime ?? times("startTime")[0];
  const running = { active: counts.active, succeeded: highest("succeeded"), failed: highest("failed"), startTime };
  const endings = all.flatMap((status) => jobEnding(status) ?? []);
  const ending = endings.find(({ type }) => type === "Failed") ?? endings.at(-1);
  if (!isEverywhere || !ending || endings.length < all.length) return running;
  if (ending.type === "Failed") return { ...running, conditions: [{ ...ending, type: "FailureTarget" }, ending] };
  const conditions = [{ ...ending, type: "SuccessCriteriaMet" }, ending];
  return { ...running, conditions, completionTime: times("completionTime").at(-1) };
}
