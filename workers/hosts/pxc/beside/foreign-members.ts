import { LRUCache } from "lru-cache";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { WorkKey } from "../../../../shared/queue/work-key.ts";
import { QUEUE_LABEL } from "../../../../shared/resources/annotations.ts";
import { databaseNamedBy, OPERATION_KINDS } from "../../../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import { membersName } from "../objects/names.ts";
import { mayAdopt } from "../objects/owned-objects.ts";

const REMEMBERED_MS = 2000;
const MOST_NAMESPACES = 1000;

/** The StatefulSet of a key's cluster, if another controller made it and nobody has asked Refloat to adopt it. */
export type FindForeignMembers = (key: WorkKey) => Promise<string | undefined>;

/** One list for each namespace answers for all its keys, so idle databases cost no read of their own. */
export function foreignMembers(kube: KubeClient): FindForeignMembers {
  const foreign = new LRUCache<string, string[]>({
    max: MOST_NAMESPACES,
    ttl: REMEMBERED_MS,
    ignoreFetchAbort: true,
    async fetchMethod(namespace) {
      const sets = await kube.list(statefulSetKind, { namespace, labelSelector: `!${QUEUE_LABEL}`, cached: true });
      return sets.filter((set) => !isOurs(set)).map(({ metadata }) => metadata.name);
    },
  });
  return async (key) => {
    const names = (await foreign.fetch(key.namespace)) ?? [];
    if (!names.some((name) => name.endsWith(membersName("")))) return undefined;
    const name = await clusterOf(kube, key);
    if (!name || !names.includes(membersName(name))) return undefined;
    const cluster = await kube.get(pxcClusterKind, { namespace: key.namespace, name });
    return cluster && !mayAdopt(cluster) ? membersName(name) : undefined;
  };
}

async function clusterOf(kube: KubeClient, key: WorkKey): Promise<string | undefined> {
  if (key.kind === pxcClusterKind.kind) return key.name;
  const kind = OPERATION_KINDS.find((candidate) => candidate.kind === key.kind);
  const operation = kind && (await kube.get(kind, key));
  const target = operation && databaseNamedBy(operation);
  return target?.kind === pxcClusterKind.kind ? target.name : undefined;
}
