import { posix } from "node:path";
import type { Container, StatefulSet } from "../../resources/workloads.ts";

/* What is the same for every engine in a StatefulSet. */

export type VolumeMount = NonNullable<Container["volumeMounts"]>[number];

export function podNames(
  { metadata, spec }: StatefulSet,
  count = spec.replicas,
  start = spec.ordinals?.start ?? 0,
): string[] {
  return Array.from({ length: count }, (_, index) => `${metadata.name}-${start + index}`);
}

export function setOfPod<T extends StatefulSet>(sets: readonly T[], podName: string): T | undefined {
  return sets.find(({ metadata }) => metadata.name === podName.replace(/-\d+$/, ""));
}

export function tidyPath(path: string): string {
  return posix.normalize(path).replace(/\/$/, "");
}

/** The innermost of a container's mounts that a path is on. */
export function mountHolding({ volumeMounts = [] }: Container, path: string): VolumeMount | undefined {
  return volumeMounts
    .filter(({ mountPath }) => `${path}/`.startsWith(`${tidyPath(mountPath)}/`))
    .sort((a, b) => b.mountPath.length - a.mountPath.length)[0];
}

/** Why a task could not find the server's files in this folder, as the end of "StatefulSet NAME …". */
export function dataFolderProblem({ spec }: StatefulSet, container: Container, folder: string): string | undefined {
  const inside = container.volumeMounts
    ?.map(({ mountPath }) => tidyPath(mountPath))
    .find((path) => path.startsWith(`${folder}/`));
  if (inside) return `mounts ${inside} inside its data folder. Mount it elsewhere, and link to it.`;
  const holder = mountHolding(container, folder);
  const lasts =
    spec.volumeClaimTemplates?.some(({ metadata }) => metadata?.name === holder?.name) ||
    spec.template.spec.volumes?.some((it) => it.name === holder?.name && (it.persistentVolumeClaim ?? it.hostPath));
  return holder && lasts
    ? undefined
    : `has no persistent volume at ${folder}. Set spec.connection.dataFolder to its data folder.`;
}

/** Why scaling it down would lose its data, in the same form. */
export function scalingProblem({ spec }: StatefulSet): string | undefined {
  return spec.persistentVolumeClaimRetentionPolicy?.whenScaled === "Delete"
    ? "deletes its volumes when stopped. Set persistentVolumeClaimRetentionPolicy.whenScaled to Retain."
    : undefined;
}
