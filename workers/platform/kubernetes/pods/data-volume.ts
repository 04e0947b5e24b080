import { Refusal } from "../../../../shared/errors.ts";
import type { ComponentSpec } from "../../../../shared/resources/pxc-components.ts";
import type { PodAddition } from "../members/pod-addition.ts";
import type { Workload } from "../names.ts";
import type { StatefulSet } from "../workloads.ts";

/** The volume called `name`. Once the StatefulSet exists it stays what it is, since another would be empty. */
export function dataVolume(name: string, spec: ComponentSpec["volumeSpec"] = {}, live?: StatefulSet): PodAddition {
  const { persistentVolumeClaim, hostPath, emptyDir = {} } = spec;
  if (live && hasClaim(live, name)) return {};
  const kept = live?.spec.template.spec.volumes?.find((volume) => volume.name === name);
  if (kept && (persistentVolumeClaim || kept.hostPath?.path !== hostPath?.path)) return { volumes: [kept] };
  if (!persistentVolumeClaim) return { volumes: [hostPath ? { name, hostPath } : { name, emptyDir }] };
  return { claims: [{ metadata: { name }, spec: { accessModes: ["ReadWriteOnce"], ...persistentVolumeClaim } }] };
}

export function hasClaim({ spec }: StatefulSet, name: string | undefined): boolean {
  return spec.volumeClaimTemplates?.some(({ metadata }) => metadata?.name === name) ?? false;
}

/** Kubernetes lets nobody change a StatefulSet's claim templates. */
export function claimTemplates(workload: Workload, wanted: object[], live?: StatefulSet): object[] | undefined {
  if (!live) return wanted;
  const added = (wanted as { metadata?: { name?: string } }[]).find(({ metadata }) => !hasClaim(live, metadata?.name));
  if (!added) return live.spec.volumeClaimTemplates;
  throw new Refusal(
    "InvalidSpec",
    `spec.${workload}.sidecarPVCs adds ${added.metadata?.name}, but Kubernetes adds no claim to an existing StatefulSet. Remove it, or pause the cluster, delete StatefulSet ${live.metadata.name} (its claims stay) and resume.`,
  );
}
