import type { NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Expose } from "../../../../shared/resources/percona/pxc-components.ts";
import { serviceMetadata } from "../members/cluster-objects.ts";
import type { Component } from "./names.ts";

export interface ServicePlan {
  name: string;
  component: Component;
  selector: Record<string, string>;
  ports: { name: string; port: number; targetPort?: number }[];
}

/** A Service with the user's `expose` options. Those that its type has no use for are left out, as Kubernetes demands. */
export function exposedService(cluster: PxcCluster, plan: ServicePlan, expose: Expose): NewObject {
  const type = expose.type || "ClusterIP";
  const outside = { externalTrafficPolicy: expose.externalTrafficPolicy || expose.trafficPolicy || undefined };
  const balancer = {
    loadBalancerIP: expose.loadBalancerIP || undefined,
    loadBalancerClass: expose.loadBalancerClass || undefined,
    loadBalancerSourceRanges: expose.loadBalancerSourceRanges,
  };
  return {
    metadata: serviceMetadata(cluster, plan.name, plan.component, expose),
    spec: {
      type,
      selector: plan.selector,
      ports: plan.ports,
      internalTrafficPolicy: expose.internalTrafficPolicy || undefined,
      ...(type === "ClusterIP" ? {} : outside),
      ...(type === "LoadBalancer" ? balancer : {}),
    },
  };
}

/** Selects one member, whichever pod it is in now. */
export function podSelector(pod: string): Record<string, string> {
  return { "statefulset.kubernetes.io/pod-name": pod };
}
