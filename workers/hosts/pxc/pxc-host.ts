import type { Database } from "../../../shared/database/database.ts";
import { readPxc } from "../../../shared/database/readers/pxc.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { FIRST_MEMBER_ONLY, KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import type { Host, Members } from "../host.ts";

/** A Percona cluster is steered through its object, which its own workflow, or Percona's operator, then follows. */
export function pxcHost(kube: KubeClient, members: Members<PxcCluster>, { source, metadata }: Database): Host {
  const cluster = source as PxcCluster;
  const change = async (annotations: Record<string, string | null>, pause?: boolean): Promise<Database> => {
    const spec = pause === undefined ? undefined : { pause };
    return readPxc(await kube.patch(pxcClusterKind, metadata, { metadata: { annotations }, spec }));
  };
  return {
    members: () => members.observe(cluster),
    hasVolume: async (ordinal) => (await members.hasVolume?.(cluster, ordinal)) ?? true,
    reserve: (holder) => change({ [OPERATION]: holder }),
    stop: (holder) => change({ [OPERATION]: holder, [KEEP_STOPPED]: holder }, true),
    start: ({ firstOnly = null, paused = false }) =>
      change({ [FIRST_MEMBER_ONLY]: firstOnly, [KEEP_STOPPED]: null }, paused),
    rejoin: ({ firstOnly = null, records }) =>
      change({ ...records, [OPERATION]: null, [FIRST_MEMBER_ONLY]: firstOnly, [KEEP_STOPPED]: null }),
    howToRejoin: () =>
      `give that data up with \`kubectl -n ${metadata.namespace} annotate pxc ${metadata.name} ${FIRST_MEMBER_ONLY}-\`.`,
  };
}
