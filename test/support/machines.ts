import { readFileSync } from "node:fs";
import { kubeTime } from "../../shared/format.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import type { Kind, KubeClient, KubeObject } from "../../shared/kube/kube-client.ts";
import { secretKind } from "../../shared/resources/core.ts";
import {
  type CapiCondition,
  CLUSTER_API_KINDS,
  CLUSTER_NAME_LABEL,
  nodeKind,
} from "../../shared/resources/fleet/cluster-api.ts";

export const HOUR = 3_600_000;

/** Each type's status, and the time at which it turned to that. */
export type Conditions = Record<string, [status: string, since: number]>;

export const readyFor = (status: string, ms: number): Conditions => ({ Ready: [status, Date.now() - ms] });

export const notReadyAfter = (timeout: string) =>
  ["False", "Unknown"].map((status) => ({ type: "Ready", status, timeout }));

/** Such as `True`, or `False UnhealthyNode`. */
export function stateOf(object: { status?: { conditions?: CapiCondition[] } }, type: string) {
  const condition = findCondition(object.status?.conditions, type);
  return condition && [condition.status, condition.reason].filter(Boolean).join(" ");
}

function listOf(conditions: Conditions) {
  return Object.entries(conditions).map(([type, [status, since]]) => ({
    type,
    status,
    lastTransitionTime: kubeTime(new Date(since)),
  }));
}

/** Plays the parts of Cluster API's other controllers and of the kubelets, for one Cluster. */
export function machinesOf(
  place: { kube: KubeClient; namespace: string; servers?: { kubeconfig: string } },
  clusterName: string,
  kinds = CLUSTER_API_KINDS.v1alpha4,
) {
  const { kube, namespace } = place;
  /** Nodes have no namespace, and every test shares the API server. */
  const nodeOf = (machine: string) => `${namespace}-${machine}`;

  async function setStatus<T extends KubeObject>(kind: Kind<T>, object: T | undefined, change: object) {
    if (!object) throw new Error(`The ${kind.kind} does not exist.`);
    return kube.replaceStatus(kind, { ...object, status: { ...(object.status as object), ...change } });
  }

  const setKubeconfig = (text: string) =>
    kube.apply(secretKind, {
      metadata: { namespace, name: `${clusterName}-kubeconfig` },
      data: { value: Buffer.from(text).toString("base64") },
    });

  return {
    nodeOf,
    setKubeconfig,

    /** Unless another kubeconfig is given, its workload cluster is this same API server. */
    async createCluster({
      controlPlaneAt = Date.now() - HOUR,
      infrastructureAt = Date.now() - HOUR,
      kubeconfig = "",
    } = {}) {
      await setKubeconfig(kubeconfig || readFileSync(place.servers?.kubeconfig ?? "", "utf8"));
      const cluster = await kube.create(kinds.cluster, { metadata: { namespace, name: clusterName }, spec: {} });
      const conditions = listOf({
        ControlPlaneInitialized: ["True", controlPlaneAt],
        InfrastructureReady: ["True", infrastructureAt],
      });
      return setStatus(kinds.cluster, cluster, { conditions });
    },

    /** `node` is the name in its `nodeRef`, or null for none. */
    async createMachine(name: string, more: { node?: string | null; status?: object; metadata?: object } = {}) {
      const { node = nodeOf(name) } = more;
      const labels = { [CLUSTER_NAME_LABEL]: clusterName, pool: "a" };
      const machine = await kube.create(kinds.machine, {
        metadata: { namespace, name, labels, ...more.metadata },
        spec: { clusterName, bootstrap: {}, infrastructureRef: {} },
      });
      const nodeRef = node ? { apiVersion: "v1", kind: "Node", name: node } : undefined;
      return setStatus(kinds.machine, machine, { nodeRef, ...more.status });
    },

    createNode: (machine: string, conditions = readyFor("True", HOUR), status: object = {}) =>
      kube.create(nodeKind, {
        metadata: { name: nodeOf(machine) },
        status: { ...status, conditions: listOf(conditions) },
      }),

    async setNode(machine: string, conditions: Conditions) {
      const node = await kube.get(nodeKind, { namespace: "", name: nodeOf(machine) });
      await setStatus(nodeKind, node, { conditions: listOf(conditions) });
    },

    createCheck: (name: string, spec: object = {}, annotations?: Record<string, string>) =>
      kube.create(kinds.check, {
        metadata: { namespace, name, annotations },
        spec: {
          clusterName,
          selector: { matchLabels: { pool: "a" } },
          unhealthyConditions: notReadyAfter("5m"),
          ...spec,
        },
      }),
  };
}
