import type { Kind, NewObject } from "../../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../../shared/kube/owner.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Expose } from "../../../../shared/resources/percona/pxc-components.ts";
import { configMapKind, disruptionBudgetKind, serviceKind } from "../../../../shared/resources/workloads.ts";
import {
  type Component,
  componentLabels,
  MEMBER_PORTS,
  membersName,
  unreadyServiceName,
  type Workload,
  workloadName,
} from "../objects/names.ts";

export const CONFIGURATION_KEY = "init.cnf";

/** Everything that the members need beside their Secret, their options and their StatefulSet. */
export function clusterObjects(cluster: PxcCluster): { kind: Kind; object: NewObject }[] {
  const { name } = cluster.metadata;
  const { configuration = "", serviceLabels, serviceAnnotations } = cluster.spec?.pxc ?? {};
  const headless = (service: string, more: object = {}): { kind: Kind; object: NewObject } => ({
    kind: serviceKind,
    object: {
      metadata: serviceMetadata(cluster, service, "pxc", { labels: serviceLabels, annotations: serviceAnnotations }),
      spec: { clusterIP: "None", selector: componentLabels(name, "pxc"), ports: servicePorts(MEMBER_PORTS), ...more },
    },
  });
  const data = { [CONFIGURATION_KEY]: configuration };
  return [
    { kind: configMapKind, object: { metadata: ownedBy(cluster, membersName(name)), data } },
    headless(membersName(name)),
    headless(unreadyServiceName(name), { publishNotReadyAddresses: true }),
    { kind: disruptionBudgetKind, object: disruptionBudget(cluster, "pxc") },
  ];
}

export function ownedBy(
  cluster: PxcCluster,
  name: string,
  component: Component = "pxc",
): NewObject["metadata"] & { namespace: string } {
  const { namespace } = cluster.metadata;
  const labels = componentLabels(cluster.metadata.name, component);
  return { namespace, name, labels, ownerReferences: [ownerReference(cluster)] };
}

/** The keys in `ignoreLabels` and `ignoreAnnotations` are left to others. */
export function serviceMetadata(
  cluster: PxcCluster,
  name: string,
  component: Component,
  users: Pick<Expose, "labels" | "annotations">,
): NewObject["metadata"] {
  const without = (ignored: string[] = [], marks: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(marks).filter(([key]) => !ignored.includes(key)));
  const ours = ownedBy(cluster, name, component);
  return {
    ...ours,
    labels: { ...without(cluster.spec?.ignoreLabels, users.labels), ...ours.labels },
    annotations: without(cluster.spec?.ignoreAnnotations, users.annotations),
  };
}

export function servicePorts(ports: Record<string, number>): { name: string; port: number }[] {
  return Object.entries(ports).map(([name, port]) => ({ name, port }));
}

export function disruptionBudget(cluster: PxcCluster, workload: Workload): NewObject {
  const { name } = cluster.metadata;
  const { minAvailable, maxUnavailable } = cluster.spec?.[workload]?.podDisruptionBudget ?? {};
  const budget =
    minAvailable === undefined || maxUnavailable !== undefined
      ? { maxUnavailable: maxUnavailable ?? 1 }
      : { minAvailable };
  return {
    metadata: ownedBy(cluster, workloadName(name, workload), workload),
    spec: { ...budget, selector: { matchLabels: componentLabels(name, workload) } },
  };
}
