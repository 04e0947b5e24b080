import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";

const LONGEST_NAME = 22;
const DEFAULT_SIZE = 3;
const SAFE_SIZES = [3, 5];

export function sizeOf(cluster: PxcCluster): number {
  return cluster.spec?.pxc?.size ?? DEFAULT_SIZE;
}

export function claimedStorage(claim: { resources?: { requests?: { storage?: unknown } } } | undefined): string {
  return String(claim?.resources?.requests?.storage ?? "");
}

/** Why this spec cannot be run, if so. */
export function specRefusal(cluster: PxcCluster): Refusal | undefined {
  const { pxc, allowUnsafeConfigurations, unsafeFlags } = cluster.spec ?? {};

  if (cluster.metadata.name.length > LONGEST_NAME || !/^[a-z][a-z0-9-]*$/.test(cluster.metadata.name)) {
    return invalidSpec(
      `metadata.name must start with a letter, have no dot and be at most ${LONGEST_NAME} characters long. Create the cluster under another name.`,
    );
  }
  if (!pxc?.image) return invalidSpec("spec.pxc.image is missing. Set it to the database's image.");

  const { persistentVolumeClaim: claim, hostPath, emptyDir } = pxc.volumeSpec ?? {};
  if (!claim && hostPath && pxc.affinity?.antiAffinityTopologyKey?.toLowerCase() === "none" && sizeOf(cluster) > 1) {
    return invalidSpec(
      "spec.pxc.volumeSpec.hostPath would give members on one node the same folder. Use persistentVolumeClaim, or remove spec.pxc.affinity.antiAffinityTopologyKey.",
    );
  }
  if (!claim && !hostPath && emptyDir && sizeOf(cluster) < 2) {
    return invalidSpec(
      "spec.pxc.volumeSpec.emptyDir would lose a lone member's data whenever its pod is replaced. Use persistentVolumeClaim.",
    );
  }
  if ((claim || !(hostPath || emptyDir)) && !claimedStorage(claim)) {
    return invalidSpec(
      "spec.pxc.volumeSpec.persistentVolumeClaim.resources.requests.storage is missing. Set it, as in 6Gi.",
    );
  }

  const size = sizeOf(cluster);
  if (size < 1) return invalidSpec(`spec.pxc.size is ${size}. Set it to 3, or set spec.pause to stop every member.`);
  if (SAFE_SIZES.includes(size) || allowUnsafeConfigurations || unsafeFlags?.pxcSize) return undefined;
  const why =
    size < 3
      ? "the cluster cannot lose a member and go on"
      : size % 2 === 0
        ? "an even split leaves neither half with a quorum"
        : "every commit waits for all of those members";
  return new Refusal(
    "UnsafeSize",
    `spec.pxc.size is ${size}, which is unsafe: ${why}. Set it to 3 or 5, or set spec.unsafeFlags.pxcSize to true.`,
  );
}

export function invalidSpec(message: string): Refusal {
  return new Refusal("InvalidSpec", message);
}
