import { Refusal } from "../../../../shared/errors.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { claimKind } from "../../../../shared/resources/core.ts";
import type { Pod } from "../../../../shared/resources/workloads.ts";
import type { PodOptions } from "../../platform.ts";
import { type SecurityContext, type SeLinuxOptions, seLinuxOf } from "../security-context.ts";

/* What it takes for a task's pod to mount a volume that is a server's. */

export const SINGLE_POD = "ReadWriteOncePod";

/** The server that a volume belongs to. */
export interface VolumeOwner {
  podName: string;
  hasPod: boolean;
  seLinux?: SeLinuxOptions;
}

/** A volume's owner, read from the pod as it was admitted, which may differ from any template. */
export function ownerOf({ metadata, spec }: Pod, container: string): VolumeOwner {
  const containerSecurityContext = spec.containers?.find(({ name }) => name === container)?.securityContext;
  const seLinux = seLinuxOf({ podSecurityContext: spec.securityContext, containerSecurityContext });
  return { podName: metadata.name, hasPod: true, seLinux };
}

export async function refuseSinglePodClaims(kube: KubeClient, namespace: string, claims: string[]): Promise<void> {
  for (const name of claims) {
    if (!(await kube.get(claimKind, { namespace, name }))?.spec.accessModes?.includes(SINGLE_POD)) continue;
    throw new Refusal(
      "VolumeNotShared",
      `Claim ${name} is ${SINGLE_POD}, so no task can mount it beside the database's pod. Bind its volume to a claim that is ReadWriteOnce.`,
    );
  }
}

/** `options` at the owner's SELinux level. `asked` is the level that the task's own settings name. */
export function atOwnersLevel(options: PodOptions, owner: VolumeOwner, asked?: string): PodOptions {
  const level = owner.seLinux?.level;
  // Only the node knows whether it gave that pod a random level.
  if (!level) return owner.hasPod ? { ...options, besideUnlabelled: owner.podName } : options;
  if (asked && !isSameLevel(asked, level)) {
    throw new Refusal(
      "SELinuxLevelsDiffer",
      `The storage's security context asks for SELinux level ${asked}, and pod ${owner.podName} has ${level}. A task at another level would take the files away from the server. Remove seLinuxOptions from the storage.`,
    );
  }
  const seLinuxOptions = { ...owner.seLinux, ...seLinuxOf(options), level };
  const container: SecurityContext | undefined = options.containerSecurityContext;
  return {
    ...options,
    podSecurityContext: { ...options.podSecurityContext, seLinuxOptions },
    containerSecurityContext: container?.seLinuxOptions ? { ...container, seLinuxOptions } : container,
  };
}

/** Compares SELinux levels, whose categories may come in any order. */
function isSameLevel(one: string, other: string): boolean {
  const parts = (level: string): string => level.split(/[:,]/).sort().join();
  return parts(one) === parts(other);
}
