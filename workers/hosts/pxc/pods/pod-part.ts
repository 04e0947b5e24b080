import { createHmac } from "node:crypto";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { Secret } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { configMapKind } from "../../../../shared/resources/workloads.ts";
import { digestOf } from "../../../platform/kubernetes/write-object.ts";
import type { MembersWarning } from "../../host.ts";
import { ownedBy } from "../members/cluster-objects.ts";
import type { PodAddition } from "../members/pod-addition.ts";
import type { Workload } from "../objects/names.ts";
import { keepOwned } from "../objects/owned-objects.ts";

/** An addition to pods, with the files that it mounts. */
export interface PodPart extends PodAddition {
  /** Each ConfigMap's data, by its name. */
  configMaps?: Record<string, Record<string, string>>;
  warnings?: MembersWarning[];
}

/** Writes the parts' ConfigMaps, and gives what restarts the pods when one changes. */
export async function writeConfigMaps(
  kube: KubeClient,
  cluster: PxcCluster,
  workload: Workload,
  parts: PodPart[],
): Promise<PodAddition> {
  const wanted = parts
    .flatMap(({ configMaps }) => Object.entries(configMaps ?? {}))
    .map(([name, data]) => ({ metadata: ownedBy(cluster, name, workload), data }));
  const live = await keepOwned(kube, cluster, workload, configMapKind, wanted);
  return live.length > 0 ? { annotations: { "refloat.dev/files": digestOf(live.map(({ data }) => data)) } } : {};
}

/** A digest of a Secret's values, keyed by its UID so that a pod's spec does not let anyone test a guess. */
export function stampOf({ metadata, data = {} }: Secret, keys = Object.keys(data)): string {
  const values = JSON.stringify([...keys].sort().map((key) => [key, data[key]]));
  return createHmac("sha256", metadata.uid).update(values).digest("hex").slice(0, 32);
}
