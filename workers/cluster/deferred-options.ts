import type { KubeObject } from "../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import { memoryLimitOf } from "../platform/kubernetes/pods/memory-tuning.ts";
import type { PodSecrets } from "../platform/kubernetes/pods/user-parts.ts";
import { digestOf } from "../platform/kubernetes/write-object.ts";
import { asksForSomething } from "../workflow/unserved-fields.ts";

/** On the members' StatefulSet: `applied`, or a digest of the options that are held back. */
export const POD_OPTIONS = "refloat.dev/pod-options";
/** On a cluster: "true" applies the options that are held back. */
export const APPLY_POD_OPTIONS = "refloat.dev/apply-pod-options";

const APPLIED = "applied";
const UNDER_PXC = [
  ...(["sidecars", "sidecarVolumes", "sidecarPVCs", "extraPVCs", "lifecycle", "hookScript", "envVarsSecret"] as const),
  ...(["livenessProbes", "livenessDelaySec", "readinessProbes", "readinessDelaySec"] as const),
];

/**
 * Refloat 0.1 only warned of these options, so nobody has seen them work on the members that it started: a sidecar's
 * image may not exist. They stay off such members until the user touches one of them, or asks for them.
 */
export function deferredOptions(
  cluster: PxcCluster,
  members: KubeObject | undefined,
  secrets: PodSecrets,
): { mark: string; deferred: string[] } {
  const { pxc = {}, pmm, logcollector, initContainer } = cluster.spec ?? {};
  const options = {
    ...Object.fromEntries(UNDER_PXC.map((field) => [`spec.pxc.${field}`, pxc[field]])),
    "spec.pmm": pmm?.enabled ? pmm : undefined,
    "spec.logcollector": logcollector?.enabled ? logcollector : undefined,
    "spec.initContainer": initContainer?.resources ?? initContainer?.containerSecurityContext,
    "tuning by spec.pxc.resources.limits.memory": memoryLimitOf(cluster),
  };
  const asked = Object.entries(options).filter(([, value]) => asksForSomething(value));
  const digest = digestOf(asked);
  const before = members?.metadata.annotations?.[POD_OPTIONS] ?? digest;
  const found = [secrets.configuration, secrets.variables].flatMap((secret) => secret?.metadata.name ?? []);
  const deferred = [...asked.map(([name]) => name), ...found.map((name) => `Secret ${name}`)];
  const isWanted = cluster.metadata.annotations?.[APPLY_POD_OPTIONS] === "true";
  const holdsBack = members && before === digest && deferred.length > 0 && !isWanted;
  return holdsBack ? { mark: digest, deferred } : { mark: APPLIED, deferred: [] };
}
