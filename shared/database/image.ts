import { z } from "zod";
import type { KubeObject } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";
import type { PxcCluster } from "../resources/percona/pxc-cluster.ts";

/** On a cluster: an image that may replace the members' own without a backup or a trial. */
export const ACCEPT_IMAGE = "refloat.dev/accept-image";

/** On a cluster: the trial of its new image, as JSON. */
export const IMAGE_TRIAL = "refloat.dev/image-trial";

/** On a drill: the database's new image, which the drill runs in. Without a backup it only starts a member. */
export const TRY_IMAGE = "refloat.dev/try-image";

const trialSchema = z.object({
  image: z.string(),
  /** Ends the names of the trial's objects, so that no earlier trial of the same image counts. */
  id: z.string().regex(/^[0-9a-f]{8}$/),
  /** The members may be given the image. */
  passed: z.boolean().optional(),
});

export type ImageTrial = z.infer<typeof trialSchema>;

export function readTrial(cluster: PxcCluster): ImageTrial | undefined {
  return readAnnotation(cluster, IMAGE_TRIAL, trialSchema);
}

/** The image that a drill tries, if any. Such a drill says nothing of how well the database is protected. */
export function triedImage({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[TRY_IMAGE];
}

/** The last image that all members served with. A cluster that has never served has none. */
export function workingImage({ status }: PxcCluster): string | undefined {
  return status?.pxc?.version ? status.pxc.image : undefined;
}

export function isAccepted({ metadata, spec }: PxcCluster): boolean {
  return Boolean(spec?.pxc?.image) && metadata.annotations?.[ACCEPT_IMAGE] === spec?.pxc?.image;
}

/** Backups, the archiver and restores must not depend on an image that may be broken. */
export function taskImage(cluster: PxcCluster): string | undefined {
  return (isAccepted(cluster) ? undefined : workingImage(cluster)) ?? cluster.spec?.pxc?.image;
}
