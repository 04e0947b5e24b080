import type { NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Expose, ProxysqlSpec } from "../../../../shared/resources/percona/pxc-components.ts";
import type { Service, StatefulSet } from "../../../../shared/resources/workloads.ts";
import type { ProxyName } from "../objects/names.ts";
import type { PodPart } from "../pods/pod-part.ts";
import type { PodSecrets } from "../pods/user-parts.ts";

/** All that differs between the proxies. */
export interface ProxyKind {
  name: ProxyName;
  /** The first Service is the one for clients. */
  services(cluster: PxcCluster): NewObject[];
  /** The Service that gives the pods their names. */
  governingService(cluster: string): string;
  parts(cluster: PxcCluster, found: ProxyFound): PodPart[];
}

/** A proxy's objects, as the API server has them. */
export interface ProxyFound {
  services: Service[];
  secrets: PodSecrets;
  live?: StatefulSet;
}

/** The main Service's options, where the new spelling wins over the old. */
export function mainExpose(old: Omit<ProxysqlSpec, "expose">, expose: Expose = {}): Expose {
  return {
    type: old.serviceType,
    labels: old.serviceLabels,
    annotations: old.serviceAnnotations,
    loadBalancerIP: old.loadBalancerIP,
    loadBalancerSourceRanges: old.loadBalancerSourceRanges,
    externalTrafficPolicy: expose.trafficPolicy || old.externalTrafficPolicy,
    ...expose,
  };
}

export function containerPorts(ports: Record<string, number>): object[] {
  return Object.entries(ports).map(([name, containerPort]) => ({ name, containerPort }));
}
