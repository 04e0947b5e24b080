import { formatTime } from "../../../shared/format.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import {
  type CapiCluster,
  CLUSTER_API_KINDS,
  type Machine,
  type Node,
  PAUSED,
  SKIP_REMEDIATION,
} from "../../../shared/resources/fleet/cluster-api.ts";
import type { Rules } from "./rules.ts";

export type Verdict =
  | { state: "healthy" }
  /** Not healthy, and no time-out runs: it is being deleted, or may wait for its Node without a limit. */
  | { state: "waiting" }
  /** It turns unhealthy at `deadline`, unless something changes. */
  | { state: "pending"; deadline: number; message: string }
  | { state: "unhealthy"; reason: string; message: string; deadline?: number };

export interface Observed {
  cluster: CapiCluster;
  /** All of the workload cluster's Nodes, by name. */
  nodes: ReadonlyMap<string, Node>;
  now: number;
}

export function isTarget({ metadata: { labels = {}, annotations = {} } }: Machine, rules: Rules): boolean {
  return rules.selects(labels) && !(PAUSED in annotations || SKIP_REMEDIATION in annotations);
}

export function judge(machine: Machine, rules: Rules, { cluster, nodes, now }: Observed): Verdict {
  const { failureReason, failureMessage, nodeRef } = machine.status ?? {};
  const failure = [failureReason, failureMessage].filter((text) => text !== undefined);
  if (failure.length > 0)
    return { state: "unhealthy", reason: "MachineHasFailure", message: `It has failed: ${failure.join(": ")}` };
  const node = nodeRef?.name ? nodes.get(nodeRef.name) : undefined;
  if (nodeRef?.name && !node)
    return { state: "unhealthy", reason: "NodeNotFound", message: `Its Node ${nodeRef.name} does not exist.` };

  const readyAt = clusterReadyAt(cluster);
  const clock =
    readyAt === undefined ? undefined : node ? nodeClock(node, rules) : startupClock(machine, rules, readyAt);
  if (!clock) return { state: node && !machine.metadata.deletionTimestamp ? "healthy" : "waiting" };
  const { reason, deadline, cause, timeout } = clock;
  return now < deadline
    ? { state: "pending", deadline, message: `${cause} It counts as unhealthy from ${formatTime(new Date(deadline))}.` }
    : { state: "unhealthy", deadline, reason, message: `${cause} That is longer than the time-out of ${timeout}.` };
}

/** A time-out that runs, or has run out. */
interface Clock {
  reason: string;
  deadline: number;
  cause: string;
  timeout: string;
}

function startupClock({ metadata }: Machine, { startup }: Rules, clusterReadyAt: number): Clock | undefined {
  if (startup.ms === 0) return undefined;
  const since = Math.max(Date.parse(metadata.creationTimestamp), clusterReadyAt);
  const cause = `It has waited for a Node since ${formatTime(new Date(since))}.`;
  return { reason: "NodeStartupTimeout", deadline: since + startup.ms, cause, timeout: startup.text };
}

function nodeClock({ metadata, status }: Node, rules: Rules): Clock | undefined {
  const clocks = rules.conditions.flatMap(({ type, status: value, timeout }) => {
    const condition = findCondition(status?.conditions, type);
    if (condition?.status !== value) return [];
    const since = Date.parse(condition.lastTransitionTime ?? metadata.creationTimestamp);
    const cause = `Its Node ${metadata.name} has had ${type}=${value} since ${formatTime(new Date(since))}.`;
    return [{ reason: "UnhealthyNode", deadline: since + timeout.ms, cause, timeout: timeout.text }];
  });
  return clocks.sort((a, b) => a.deadline - b.deadline)[0];
}

/** Since when Nodes have been able to join. Undefined until they are. */
function clusterReadyAt({ apiVersion, status = {} }: CapiCluster): number | undefined {
  // The older version has flags where the newer has conditions.
  const flags = apiVersion === CLUSTER_API_KINDS.v1alpha3.cluster.apiVersion ? status : {};
  const sinceOf = (type: string, flag: boolean | undefined): number | undefined => {
    const condition = findCondition(status.conditions, type);
    if (condition ? condition.status !== "True" : !flag) return undefined;
    return Date.parse(condition?.lastTransitionTime ?? "") || 0;
  };
  const controlPlane = sinceOf("ControlPlaneInitialized", flags.controlPlaneInitialized);
  const infrastructure = sinceOf("InfrastructureReady", flags.infrastructureReady);
  if (controlPlane === undefined || infrastructure === undefined) return undefined;
  return Math.max(controlPlane, infrastructure);
}
