import { KubeError } from "../../../../shared/kube/kube-client.ts";
import { parseQuantity } from "../../../../shared/kube/quantity.ts";
import { type Claim, claimKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import type { MembersWarning } from "../../host.ts";
import { claimedStorage } from "../members/check-spec.ts";
import { DATA_VOLUME, dataClaimName } from "../objects/names.ts";
import { findWorkload } from "../objects/owned-objects.ts";
import type { Capability } from "./capability.ts";

/** On a claim: the generation of the cluster for which Kubernetes would not enlarge it. */
const GROWTH_REFUSED = "refloat.dev/growth-refused";

export type Growth = "none" | "grow" | "smaller" | "forbidden";

export function growthOf(cluster: PxcCluster, claim: Claim): Growth {
  const asked = parseQuantity(askedStorage(cluster)) ?? 0;
  const has = parseQuantity(claimedStorage(claim.spec)) ?? 0;
  if (asked === has || asked === 0) return "none";
  if (asked < has) return "smaller";
  if (cluster.spec?.enableVolumeExpansion === false) return "forbidden";
  const wasRefused = claim.metadata.annotations?.[GROWTH_REFUSED] === String(cluster.metadata.generation);
  return claim.status?.phase === "Bound" && !wasRefused ? "grow" : "none";
}

/** Enlarges the members' claims. The StatefulSet's template cannot change, so a new member's claim grows once it is bound. */
export const volumeGrowth: Capability = {
  name: "volume-growth",
  async tend({ run }) {
    const { kube } = run.services;
    const { namespace, name, generation } = run.object.metadata;
    const asked = askedStorage(run.object);
    const members = await findWorkload(kube, run.object.metadata, "pxc");
    const template = members?.spec.volumeClaimTemplates?.find(({ metadata }) => metadata?.name === DATA_VOLUME);
    if (!members || !isOurs(members) || !template) return {};
    const specChanged = run.object.status?.observedGeneration !== generation;
    if (!specChanged && parseQuantity(claimedStorage(template.spec)) === parseQuantity(asked)) return {};

    const warnings: MembersWarning[] = [];
    for (let ordinal = 0; ordinal < members.spec.replicas; ordinal++) {
      const claim = await kube.get(claimKind, { namespace, name: dataClaimName(name, ordinal) });
      const growth = claim ? growthOf(run.object, claim) : "none";
      if (!claim || growth === "none") continue;
      if (growth === "grow") await grow(run, claim, asked);
      else warnings.push(notResized(claim, asked, WHY_NOT[growth]));
    }
    return { warnings };
  },
};

const WHY_NOT = {
  smaller: "a volume cannot shrink. Restore a backup into a smaller cluster instead.",
  forbidden: "spec.enableVolumeExpansion is false. Set it to true.",
};

async function grow(run: Run<PxcCluster>, claim: Claim, storage: string): Promise<void> {
  const { kube } = run.services;
  try {
    await kube.patch(claimKind, claim.metadata, { spec: { resources: { requests: { storage } } } });
    const message = `Claim ${claim.metadata.name} now asks for ${storage}. Its own status shows when the volume has grown.`;
    await run.event({ type: "Normal", reason: "VolumeGrowing", message });
  } catch (error) {
    if (!(error instanceof KubeError && [403, 422].includes(error.status))) throw error;
    const why = `${error.message}. Once that is mended, remove the claim's annotation ${GROWTH_REFUSED}.`;
    const annotations = { [GROWTH_REFUSED]: String(run.object.metadata.generation) };
    await run.event({ type: "Warning", ...notResized(claim, storage, why) });
    await kube.patch(claimKind, claim.metadata, { metadata: { annotations } });
  }
}

function askedStorage(cluster: PxcCluster): string {
  return claimedStorage(cluster.spec?.pxc?.volumeSpec?.persistentVolumeClaim);
}

function notResized(claim: Claim, asked: string, why: string): MembersWarning {
  const message = `spec.pxc.volumeSpec asks for ${asked}, but claim ${claim.metadata.name} keeps ${claimedStorage(claim.spec)}: ${why}`;
  return { reason: "VolumeNotResized", message };
}
