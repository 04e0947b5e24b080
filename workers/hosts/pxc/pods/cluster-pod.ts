import { taskImage } from "../../../../shared/database/image.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { PodOptions } from "../../../platform/platform.ts";
import type { Component } from "../objects/names.ts";
import { spreadOf } from "./affinity.ts";
import { podSecurity } from "./pod-security.ts";

/** `options` with the user, the SELinux level and the spread that each pod of the cluster has. */
export function clusterPod(cluster: PxcCluster, component: Component, options: PodOptions): PodOptions {
  return {
    ...options,
    podSecurityContext: podSecurity(cluster, options),
    topologySpreadConstraints: spreadOf(cluster, component, options.topologySpreadConstraints),
  };
}

/** `clusterPod` for a pod that runs the agent in the database's image. */
export function agentOptions(cluster: PxcCluster, component: Component, options: PodOptions = {}): PodOptions {
  const image = options.image ?? taskImage(cluster);
  if (!image) throw new Refusal("InvalidSpec", "spec.pxc.image is missing. Set it to the database's image.");
  return clusterPod(cluster, component, { ...overMembers(cluster, options), image });
}

/** Lays a task's pod options over the members'. It opens their files, so adding a group must not drop their user. */
export function overMembers(cluster: PxcCluster, options: PodOptions = {}): PodOptions {
  const members = cluster.spec?.pxc ?? {};
  return {
    ...options,
    imagePullPolicy: options.imagePullPolicy ?? members.imagePullPolicy,
    imagePullSecrets: options.imagePullSecrets ?? members.imagePullSecrets,
    tolerations: options.tolerations ?? members.tolerations,
    podSecurityContext: { ...members.podSecurityContext, ...options.podSecurityContext },
    containerSecurityContext: options.containerSecurityContext ?? members.containerSecurityContext,
  };
}
