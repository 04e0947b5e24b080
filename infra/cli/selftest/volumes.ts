import { Refusal } from "../../../shared/errors.ts";
import { isForbidden, type Kind, type KubeClient, type KubeObject } from "../../../shared/kube/kube-client.ts";

interface Volume extends KubeObject {
  spec: { persistentVolumeReclaimPolicy?: string; claimRef?: { name?: string } };
  status?: { phase?: string };
}

export const volumeKind: Kind<Volume> = { apiVersion: "v1", kind: "PersistentVolume", plural: "persistentvolumes" };

/** A provisioner names a volume for the claim that it was made for. */
const MADE_FOR_A_CLAIM = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** Kubernetes would rather bind a free volume than make one, and the copy would overwrite what a lost claim left on it. */
export async function refuseFreedVolumes(kube: KubeClient): Promise<void> {
  const volumes = await unlessForbidden(kube.list(volumeKind));
  const freed = volumes?.find(
    ({ metadata, spec, status }) =>
      status?.phase === "Available" && !spec.claimRef?.name && MADE_FOR_A_CLAIM.test(metadata.name),
  );
  if (!freed) return;
  throw new Refusal(
    "VolumeAtRisk",
    `PersistentVolume ${freed.metadata.name} has had a claim and is Available, so the selftest might get it and overwrite its data. Bind it, reserve it by its spec.claimRef, or delete it first.`,
  );
}

/** What the caller may not read counts as absent. */
export function unlessForbidden<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) => (isForbidden(error) ? undefined : Promise.reject(error)));
}
