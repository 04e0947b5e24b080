import { z } from "zod";
import type { Kind, KubeObject } from "../../kube/kube-client.ts";
import { fields, flag, integer, intOrString, type Resource, text, textMap, texts, time } from "../fields.ts";

export const CLUSTER_API_GROUP = "cluster.x-k8s.io";
/** The stored version first. They have the same fields, as far as Refloat reads them. */
export const CLUSTER_API_VERSIONS = ["v1alpha4", "v1alpha3"] as const;
export type ClusterApiVersion = (typeof CLUSTER_API_VERSIONS)[number];

/** A label on a Machine or a check: its Cluster. */
export const CLUSTER_NAME_LABEL = `${CLUSTER_API_GROUP}/cluster-name`;
/** On a check or a Machine, with any value: leave it alone. */
export const PAUSED = `${CLUSTER_API_GROUP}/paused`;
/** On a Machine, with any value: it is no check's target. */
export const SKIP_REMEDIATION = `${CLUSTER_API_GROUP}/skip-remediation`;
/** On a check: the longest that a Machine with a database's last healthy member is kept from remediation. */
export const GUARD_DATABASES = "refloat.dev/guard-databases";

/** Cluster API's own shape. Its CRDs keep conditions of any type, so Refloat's additions to status are conditions. */
export const capiConditionSchema = fields({
  severity: text.describe("Error, Warning or Info, when the status is False."),
  reason: text,
  message: text,
  lastTransitionTime: time,
}).extend({ type: text, status: text });

const conditions = z.array(capiConditionSchema);
const reference = fields({ apiVersion: text, kind: text, name: text, namespace: text });

export const healthCheckSpec = fields({
  clusterName: text.describe("The Cluster whose Machines are checked, in the same namespace. It cannot be changed."),
  selector: fields({
    matchLabels: textMap,
    matchExpressions: z.array(fields({ key: text, operator: text, values: texts })),
  }).describe("Which of that Cluster's Machines are checked. It must not be empty."),
  unhealthyConditions: z
    .array(fields({ type: text, status: text, timeout: text }))
    .describe("A Node is unhealthy once it has had one of these for its timeout, such as 5m."),
  nodeStartupTimeout: text.describe("How long a Machine may be without a Node. 10m by default; 0 turns it off."),
  maxUnhealthy: intOrString.describe("Nothing is remediated while more than these are not healthy. 100% by default."),
  unhealthyRange: text.describe("In place of maxUnhealthy: remediate only while the count is in a range like [1-3]."),
  remediationTemplate: reference.describe("Create a request from this template, in place of marking for the owner."),
});

export const healthCheckStatus = fields({
  expectedMachines: integer.describe("How many Machines are checked."),
  currentHealthy: integer,
  remediationsAllowed: integer.describe("How many more may turn unhealthy before remediation stops."),
  targets: texts.describe("The Machines that are checked."),
  observedGeneration: integer,
  conditions: conditions.describe("RemediationAllowed, WorkloadClusterReachable, RemediationHeld and any faults."),
});

/* Of a Machine and a Cluster, only what a check reads. */

export const machineSpec = fields({ clusterName: text });
export const machineStatus = fields({ nodeRef: reference, failureReason: text, failureMessage: text, conditions });
export const capiClusterSpec = fields({ paused: flag });
export const capiClusterStatus = fields({ controlPlaneInitialized: flag, infrastructureReady: flag, conditions });

export type CapiCondition = z.infer<typeof capiConditionSchema>;
export type HealthCheckSpec = z.infer<typeof healthCheckSpec>;
export type HealthCheckStatus = z.infer<typeof healthCheckStatus>;
export type HealthCheck = Resource<HealthCheckSpec, HealthCheckStatus>;
export type Machine = Resource<z.infer<typeof machineSpec>, z.infer<typeof machineStatus>>;
export type CapiCluster = Resource<z.infer<typeof capiClusterSpec>, z.infer<typeof capiClusterStatus>>;

export interface Node extends KubeObject {
  status?: { conditions?: { type: string; status: string; lastTransitionTime?: string | null }[] };
}

export interface ClusterApiKinds {
  check: Kind<HealthCheck>;
  machine: Kind<Machine>;
  cluster: Kind<CapiCluster>;
}

function kindsIn(version: ClusterApiVersion): ClusterApiKinds {
  const apiVersion = `${CLUSTER_API_GROUP}/${version}`;
  return {
    check: { apiVersion, kind: "MachineHealthCheck", plural: "machinehealthchecks" },
    machine: { apiVersion, kind: "Machine", plural: "machines" },
    cluster: { apiVersion, kind: "Cluster", plural: "clusters" },
  };
}

/** Refloat reads every object in the one version that its settings name, whichever it was written in. */
export const CLUSTER_API_KINDS: Record<ClusterApiVersion, ClusterApiKinds> = {
  v1alpha4: kindsIn("v1alpha4"),
  v1alpha3: kindsIn("v1alpha3"),
};

export const { check: healthCheckKind, machine: machineKind, cluster: capiClusterKind } = CLUSTER_API_KINDS.v1alpha4;
export const nodeKind: Kind<Node> = { apiVersion: "v1", kind: "Node", plural: "nodes" };
