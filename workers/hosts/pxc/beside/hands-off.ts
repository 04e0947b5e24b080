import {
  type Kind,
  type KubeClient,
  KubeError,
  type KubeObject,
  type ObjectName,
} from "../../../../shared/kube/kube-client.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";

interface ClusterPatch {
  metadata?: { annotations?: Record<string, string | null> };
  spec?: { pause?: boolean };
}

/**
 * A client that writes nothing to Percona's objects but a cluster's `spec.pause`. Notes and status that a workflow
 * would put on one are dropped, so no workflow can forget the rule. Refloat's own annotations may still be removed.
 */
export function handsOff(kube: KubeClient): KubeClient {
  const isTheirs = (kind: Kind): boolean => kind.apiVersion === pxcClusterKind.apiVersion;
  const refuse = (kind: Kind): Promise<never> =>
    Promise.reject(new Error(`Percona's operator is running, so Refloat neither creates nor deletes a ${kind.kind}`));
  const asItIs = async <T extends KubeObject>(kind: Kind<T>, id: ObjectName): Promise<T> => {
    const object = await kube.get(kind, id);
    if (object) return object;
    throw new KubeError(404, `${kind.kind} ${id.name} was not found`);
  };
  return {
    now: kube.now,
    withPortForward: kube.withPortForward,
    get: (kind, id) => kube.get(kind, id),
    list: (kind, options) => kube.list(kind, options),
    findKind: (apiVersion, kind) => kube.findKind(apiVersion, kind),
    podLog: (id, options) => kube.podLog(id, options),
    create: (kind, object) => (isTheirs(kind) ? refuse(kind) : kube.create(kind, object)),
    dryRunCreate: (kind, object) => kube.dryRunCreate(kind, object),
    apply: (kind, object) => (isTheirs(kind) ? refuse(kind) : kube.apply(kind, object)),
    delete: (kind, id, options) => (isTheirs(kind) ? refuse(kind) : kube.delete(kind, id, options)),
    replaceStatus: (kind, object) =>
      isTheirs(kind) ? asItIs(kind, object.metadata) : kube.replaceStatus(kind, object),
    async patch(kind, id, patch) {
      if (!isTheirs(kind)) return kube.patch(kind, id, patch);
      const object = await asItIs(kind, id);
      const { metadata, spec } = patch as ClusterPatch;
      const removed = Object.entries(metadata?.annotations ?? {}).filter(
        ([name, value]) => value === null && object.metadata.annotations?.[name] !== undefined,
      );
      if (kind.kind !== pxcClusterKind.kind || (spec?.pause === undefined && removed.length === 0)) return object;
      const annotations = removed.length > 0 ? Object.fromEntries(removed) : undefined;
      return kube.patch(kind, id, { metadata: { annotations }, spec: { pause: spec?.pause } });
    },
  };
}
