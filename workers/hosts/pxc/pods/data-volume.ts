import type { ComponentSpec } from "../../../../shared/resources/percona/pxc-components.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { invalidSpec } from "../members/check-spec.ts";
import type { PodAddition } from "../members/pod-addition.ts";
import type { Workload } from "../objects/names.ts";

/** The volume called `name`. Once the StatefulSet exists it must stay what it is, since another would be empty. */
export function dataVolume(
  workload: Workload,
  name: string,
  { persistentVolumeClaim: claim, hostPath, emptyDir = {} }: ComponentSpec["volumeSpec"] = {},
  live?: StatefulSet,
): PodAddition {
  const had = live?.spec.template.spec.volumes?.find((volume) => volume.name === name);
  if (live && (claim ? !hasClaim(live, name) : !had || had.hostPath?.path !== hostPath?.path)) {
    throw invalidSpec(
      `spec.${workload}.volumeSpec asks for another volume than StatefulSet ${live.metadata.name} has its data on. Change it back.`,
    );
  }
  if (!claim) return { volumes: [hostPath ? { name, hostPath } : { name, emptyDir }] };
  return { claims: [{ metadata: { name }, spec: { accessModes: ["ReadWriteOnce"], ...claim } }] };
}

function hasClaim({ spec }: StatefulSet, name: string | undefined): boolean {
  return spec.volumeClaimTemplates?.some(({ metadata }) => metadata?.name === name) ?? false;
}

/** Kubernetes lets nobody change a StatefulSet's claim templates. */
export function claimTemplates(workload: Workload, wanted: object[], live?: StatefulSet): object[] | undefined {
  if (!live) return wanted;
  const added = (wanted as { metadata?: { name?: string } }[]).find(({ metadata }) => !hasClaim(live, metadata?.name));
  if (!added) return live.spec.volumeClaimTemplates;
  throw invalidSpec(
    `spec.${workload}.sidecarPVCs adds ${added.metadata?.name}, but Kubernetes adds no claim to an existing StatefulSet. Remove it, or pause the cluster, delete StatefulSet ${live.metadata.name} (its claims stay) and resume.`,
  );
}
