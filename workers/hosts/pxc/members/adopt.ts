import { Refusal } from "../../../../shared/errors.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { ADOPT } from "../../../../shared/resources/annotations.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import {
  configMapKind,
  deploymentKind,
  type StatefulSet,
  statefulSetKind,
} from "../../../../shared/resources/workloads.ts";
import type { AgentImage } from "../../../platform/kubernetes/agent-pod.ts";
import { refuseSinglePodClaims } from "../../../platform/kubernetes/tasks/shared-volume.ts";
import { isOurs, WRITTEN } from "../../../platform/kubernetes/write-object.ts";
import { specProblems } from "../cluster/spec-rules.ts";
import { DATA_VOLUME, dataClaimName, membersName } from "../objects/names.ts";
import { mayAdopt } from "../objects/owned-objects.ts";
import { checkSuppliedTls } from "../tls/supplied.ts";
import { sizeOf, specRefusal } from "./check-spec.ts";
import { firstRejection } from "./dry-run.ts";
import { vaultDemand } from "./vault.ts";

/** On a StatefulSet that is being taken over: how many members it had. */
const HAD_MEMBERS = "refloat.dev/adopting";

type Adoption = { kube: KubeClient; agent: AgentImage; cluster: PxcCluster; live: StatefulSet };

/**
 * Takes the next step in replacing another controller's StatefulSet, whose pods cannot share a cluster with Refloat's.
 * It stops the members, which leaves member 0 for last, and deletes the StatefulSet. Claims, Secrets and Services stay.
 */
export async function adopt(adoption: Adoption, pods: number): Promise<void> {
  const { kube, cluster, live } = adoption;
  const refusal = adoptionRefusal(cluster, live);
  if (refusal) throw refusal;
  await checkSuppliedTls(kube, cluster, Date.now());
  const { namespace, name, resourceVersion, uid, annotations } = live.metadata;
  const hasStopped = pods === 0 && live.status?.observedGeneration === live.metadata.generation;
  if (live.spec.replicas === 0 && !hasStopped) return;
  await checkSuccessors(adoption);
  if (live.spec.replicas > 0) {
    const metadata = {
      resourceVersion,
      annotations: { [HAD_MEMBERS]: annotations?.[HAD_MEMBERS] ?? String(live.spec.replicas) },
    };
    await kube.patch(statefulSetKind, live.metadata, { metadata, spec: { replicas: 0 } });
    return;
  }

  const collector = await kube.get(deploymentKind, { namespace, name: `${cluster.metadata.name}-pitr` });
  if (collector && !isOurs(collector))
    await kube.delete(deploymentKind, collector.metadata, { propagationPolicy: "Background" });
  // Marks the ConfigMap as Refloat's, so that from here on it follows spec.pxc.configuration.
  const configuration = await kube.get(configMapKind, { namespace, name });
  if (configuration)
    await kube.patch(configMapKind, configuration.metadata, { metadata: { annotations: { [WRITTEN]: "" } } });
  await kube.delete(statefulSetKind, live.metadata, { preconditions: { uid, resourceVersion } });
}

/** Refuses where Refloat's own pods could not open the data, or would not be admitted. */
async function checkSuccessors({ kube, agent, cluster, live }: Adoption): Promise<void> {
  const { namespace, name } = cluster.metadata;
  const vault = await vaultDemand(kube, cluster, live);
  if (vault) {
    const mend = "Keep it under Percona's operator, or dump it into a new cluster on encrypted volumes.";
    throw cannotAdopt(cluster, `${vault}, and Refloat's members load no keyring. ${mend}`);
  }
  const claims = Array.from({ length: sizeOf(cluster) }, (_, ordinal) => dataClaimName(name, ordinal));
  await refuseSinglePodClaims(kube, namespace, claims);
  const rejection = await firstRejection(kube, cluster, agent);
  if (rejection)
    throw cannotAdopt(
      cluster,
      `Kubernetes would turn down Refloat's ${rejection}. Correct the pod options in the spec, or that rule.`,
    );
}

function cannotAdopt({ metadata }: PxcCluster, why: string): Refusal {
  return new Refusal("CannotAdopt", `StatefulSet ${membersName(metadata.name)} is left as it is: ${why}`);
}

/** Why the cluster cannot be adopted, if so. This is checked before any member is stopped. */
export function adoptionRefusal(cluster: PxcCluster, { metadata, spec }: StatefulSet): Refusal | undefined {
  const name = membersName(cluster.metadata.name);
  if (!mayAdopt(cluster)) {
    return new Refusal(
      "ForeignObject",
      `StatefulSet ${name} was not made by Refloat, which leaves it as it is. To take it over, with one restart, set the cluster's annotation ${ADOPT} to "true".`,
    );
  }
  const refuse = (why: string): Refusal => cannotAdopt(cluster, why);
  if (!spec.volumeClaimTemplates?.some((claim) => claim.metadata?.name === DATA_VOLUME))
    return refuse(`its data is not on claims named ${DATA_VOLUME}. Restore a backup into a new cluster instead.`);
  if (!cluster.spec?.pxc?.volumeSpec?.persistentVolumeClaim)
    return refuse("its data is on claims. Set spec.pxc.volumeSpec.persistentVolumeClaim to what they were made with.");
  if (Object.values(spec.persistentVolumeClaimRetentionPolicy ?? {}).includes("Delete"))
    return refuse("its persistentVolumeClaimRetentionPolicy would delete the data. Set that to Retain.");
  const members = Number(metadata.annotations?.[HAD_MEMBERS] ?? spec.replicas);
  if (members > sizeOf(cluster))
    return refuse(`it has ${members} members, and any may hold the last commit. Set spec.pxc.size to ${members}.`);
  return specRefusal(cluster) ?? specProblems(cluster)[0];
}
