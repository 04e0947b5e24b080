import { Refusal } from "../../../shared/errors.ts";
import type { Kind, ObjectName } from "../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import {
  type CapiCluster,
  CLUSTER_NAME_LABEL,
  type HealthCheck,
  PAUSED,
} from "../../../shared/resources/fleet/cluster-api.ts";
import { Run, type Services } from "../../runtime/run.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import { reportRefusal } from "./check-status.ts";
import { CHECK_FIELDS, isCluster, isClusterName, type Rules, readRules } from "./rules.ts";

export interface Check {
  run: Run<HealthCheck>;
  rules: Rules;
}

/** The checks with the cluster's label, and those that name it and have no label yet, unless they are paused. */
export async function listChecks(
  services: Services,
  kind: Kind<HealthCheck>,
  { namespace, name }: ObjectName,
): Promise<Run<HealthCheck>[]> {
  const list = (labelSelector: string): Promise<HealthCheck[]> =>
    services.kube.list(kind, { namespace, labelSelector });
  const [labelled, unlabelled] = await Promise.all([
    isClusterName(name) ? list(`${CLUSTER_NAME_LABEL}=${name}`) : [],
    list(`!${CLUSTER_NAME_LABEL}`),
  ]);
  return [...labelled, ...unlabelled.filter(({ spec }) => (spec?.clusterName ?? "") === name)]
    .filter(({ metadata }) => !metadata.deletionTimestamp && metadata.annotations?.[PAUSED] === undefined)
    .map((check) => new Run(services, kind, check));
}

export function rulesOrRefusal(check: HealthCheck): Rules | Refusal {
  try {
    return readRules(check);
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

/** Gives a check its label and its owner. Undefined if it cannot run for this cluster; its status then says why. */
export async function admit(
  run: Run<HealthCheck>,
  id: ObjectName,
  cluster: CapiCluster | undefined,
): Promise<Check | undefined> {
  const rules = rulesOrRefusal(run.object);
  if (rules instanceof Refusal) return reportRefusal(run, rules);
  // A check that names another cluster only gets its label corrected, which wakes that cluster.
  if (run.object.spec?.clusterName !== id.name) return claim(run, undefined);
  if (!cluster) {
    const message = `Cluster "${id.name}" was not found in namespace ${id.namespace}. Create it first.`;
    return reportRefusal(run, new Refusal("ClusterNotFound", message));
  }
  await claim(run, cluster);
  await warnOfUnservedFields(run, CHECK_FIELDS);
  return { run, rules };
}

async function claim(run: Run<HealthCheck>, cluster: CapiCluster | undefined): Promise<undefined> {
  const { metadata, spec } = run.object;
  const owners = metadata.ownerReferences ?? [];
  const isOwned = !cluster || owners.some(({ uid }) => uid === cluster.metadata.uid);
  if (isOwned && metadata.labels?.[CLUSTER_NAME_LABEL] === spec?.clusterName) return;
  const owner = cluster && { ...ownerReference(cluster), controller: undefined };
  run.object = await run.services.kube.patch(run.kind, metadata, {
    metadata: {
      resourceVersion: metadata.resourceVersion,
      labels: { [CLUSTER_NAME_LABEL]: spec?.clusterName },
      ownerReferences: owner && [...owners.filter((other) => !isCluster(other)), owner],
    },
  });
}
