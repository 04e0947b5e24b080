import { createHash } from "node:crypto";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { SecurityContext, SecurityOptions } from "../../../platform/kubernetes/security-context.ts";
import { seLinuxOf } from "../../../platform/kubernetes/security-context.ts";
import { isOnOpenShift } from "./openshift.ts";

/** The user and group that own the files in Percona's images. */
const IMAGE_USER = 1001;
const CATEGORIES = 1024;

/** The user's settings, over defaults that the `restricted` Pod Security Standard and OpenShift both admit. */
export function podSecurity(cluster: PxcCluster, options: SecurityOptions): SecurityContext {
  const given: SecurityContext = options.podSecurityContext ?? {};
  const assigned = isOnOpenShift(cluster);
  const isImageUser = !assigned && (given.runAsUser ?? IMAGE_USER) === IMAGE_USER;
  // A pod without an SELinux level gets a random one, and relabelling a volume locks the previous pod out of it.
  const level =
    given.seLinuxOptions?.level ??
    seLinuxOf(options)?.level ??
    (assigned ? undefined : namespaceLevel(cluster.metadata.namespace));
  const defaults = {
    runAsNonRoot: given.runAsUser === 0 ? undefined : true,
    // Any other user keeps group 0. Percona's scripts write some of the image's files as that, and others as 1001.
    ...(isImageUser ? { runAsUser: IMAGE_USER, runAsGroup: IMAGE_USER } : { supplementalGroups: [IMAGE_USER] }),
    fsGroup: assigned ? undefined : IMAGE_USER,
  };
  return { ...defaults, ...given, seLinuxOptions: level ? { ...given.seLinuxOptions, level } : given.seLinuxOptions };
}

/** One SELinux level for the namespace, as on OpenShift, since its clusters may share a backup's claim. */
function namespaceLevel(namespace: string): string {
  const hash = createHash("sha256").update(namespace).digest();
  const first = hash.readUInt16BE(0) % CATEGORIES;
  const second = (first + 1 + (hash.readUInt16BE(2) % (CATEGORIES - 1))) % CATEGORIES;
  return `s0:c${Math.min(first, second)},c${Math.max(first, second)}`;
}
