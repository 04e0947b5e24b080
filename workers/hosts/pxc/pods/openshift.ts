import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";

/** Gives the cluster with its `spec.platform` filled in, for rendering pods. It is never written back. */
export type WithPlatform = (cluster: PxcCluster) => Promise<PxcCluster>;

/** OpenShift's admission gives each pod the user, group and SELinux level of its namespace, and refuses any other. */
export function isOnOpenShift({ spec }: PxcCluster): boolean {
  return spec?.platform?.toLowerCase() === "openshift";
}

/** Asks the API server once. Any account may read which kinds it serves. */
export function platformFinder(kube: KubeClient): WithPlatform {
  let found: string | undefined;
  return async (cluster) => {
    if (cluster.spec?.platform) return cluster;
    found ??= (await kube.findKind("security.openshift.io/v1", "SecurityContextConstraints"))
      ? "openshift"
      : "kubernetes";
    return { ...cluster, spec: { ...cluster.spec, platform: found } };
  };
}
