import { Refusal } from "../../../../shared/errors.ts";
import { isConflict, type KubeClient } from "../../../../shared/kube/kube-client.ts";
import { claimKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { KUBERNETES_FIELDS } from "../../../../shared/resources/percona/served-fields.ts";
import { podKind, type StatefulSet, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import type { AgentImage } from "../../../platform/kubernetes/agent-pod.ts";
import { isOurs, writeObject } from "../../../platform/kubernetes/write-object.ts";
import type { Members, MembersView, MembersWarning } from "../../host.ts";
import { strategyOf } from "../cluster/update-strategy.ts";
import { dataClaimName } from "../objects/names.ts";
import { findWorkload } from "../objects/owned-objects.ts";
import type { WithPlatform } from "../pods/openshift.ts";
import { adopt } from "./adopt.ts";
import { specRefusal } from "./check-spec.ts";
import { chooseBootstrap } from "./choose-bootstrap.ts";
import { clusterObjects } from "./cluster-objects.ts";
import { type ClusterRecord, RECORD, readRecord, recordText } from "./cluster-record.ts";
import { ensureInternalSecret } from "./internal-secret.ts";
import { ensureMemberOptions } from "./member-options.ts";
import { listMemberPods, type MemberPod, readMembers } from "./member-pods.ts";
import { goalOf, membersView } from "./members-view.ts";
import { missingMount, mountedFiles } from "./mounted-files.ts";
import { type Goal, nextRecord, nextReplicas } from "./plan-members.ts";
import { stopInOrder } from "./remove-members.ts";
import { nextImage, stuckPods } from "./revision.ts";
import { memberStatefulSet, ORDER } from "./stateful-set.ts";
import { vaultDemand } from "./vault.ts";

/** What one run found. */
interface Found {
  cluster: PxcCluster;
  live: StatefulSet | undefined;
  pods: MemberPod[];
}

/** A PerconaXtraDBCluster's members, as the pods of a StatefulSet. */
export function galeraMembers(kube: KubeClient, agent: AgentImage, withPlatform: WithPlatform): Members<PxcCluster> {
  const find = async (cluster: PxcCluster, withHistory: boolean): Promise<Found> => {
    // The StatefulSet is read first, so that the pods are never older than the count that they are compared with.
    const live = await findWorkload(kube, cluster.metadata, "pxc");
    return { cluster, live, pods: await readMembers(kube, cluster.metadata, withHistory) };
  };
  const observe = async (cluster: PxcCluster): Promise<MembersView> => {
    const { live, pods } = await find(cluster, false);
    return membersView(kube, cluster, live, pods);
  };
  return {
    servedFields: Object.keys(KUBERNETES_FIELDS),
    observe,

    async ensure(cluster) {
      try {
        return await ensureMembers(kube, agent, await find(await withPlatform(cluster), true));
      } catch (error) {
        // The StatefulSet's controller wrote its status meanwhile, and that event brings another run.
        if (!isConflict(error)) throw error;
        const view = await observe(cluster);
        return { ...view, template: view.template && { ...view.template, observed: false } };
      }
    },

    async hasVolume({ metadata: { namespace, name } }, ordinal) {
      return (await kube.get(claimKind, { namespace, name: dataClaimName(name, ordinal) })) !== undefined;
    },

    stop: (cluster) => stopInOrder(kube, cluster),

    async release(id) {
      // The garbage collector stops the members, unless the user orphaned them on purpose.
      const live = await findWorkload(kube, id, "pxc");
      if (live && !(isOurs(live) && live.metadata.ownerReferences?.length)) return true;
      return (await listMemberPods(kube, id)).length === 0;
    },
  };
}

async function ensureMembers(kube: KubeClient, agent: AgentImage, found: Found): Promise<MembersView> {
  const { cluster, live, pods } = found;
  if (live && !isOurs(live)) {
    await adopt({ kube, agent, cluster, live }, pods.length);
    const view = await membersView(kube, cluster, live, pods);
    return {
      ...view,
      members: view.members.map((member) => ({
        ...member,
        ready: false,
        problem: "It is being stopped for the adoption.",
      })),
    };
  }
  let written: { statefulSet: StatefulSet; warnings: MembersWarning[] };
  try {
    written = await writeObjects(kube, agent, found);
  } catch (error) {
    if (error instanceof Refusal && live) await keepRunning(kube, { ...found, live });
    throw error;
  }
  const { statefulSet, warnings } = written;
  for (const { pod } of strategyOf(cluster) === "OnDelete" ? [] : stuckPods(statefulSet, pods, Date.now())) {
    await kube.delete(podKind, pod.metadata, { preconditions: { uid: pod.metadata.uid } });
  }
  await orderBootstrap(kube, statefulSet, goalOf(cluster), pods);
  return { ...(await membersView(kube, cluster, statefulSet, pods)), warnings };
}

async function writeObjects(
  kube: KubeClient,
  agent: AgentImage,
  { cluster, live, pods }: Found,
): Promise<{ statefulSet: StatefulSet; warnings: MembersWarning[] }> {
  const refusal = specRefusal(cluster);
  if (refusal) throw refusal;
  const vault = await vaultWarnings(kube, cluster, live);
  // A new template may have Kubernetes replace a member that serves.
  const missing = readRecord(live).version && (await missingMount(kube, cluster));
  if (missing) throw new Refusal("SecretMissing", `The members keep their pods until Refloat has written ${missing}.`);
  const goal = goalOf(cluster);
  await ensureInternalSecret(kube, cluster);
  const options = await ensureMemberOptions(kube, cluster, live);
  for (const { kind, object } of clusterObjects(cluster)) {
    const id = { namespace: cluster.metadata.namespace, name: object.metadata.name };
    await writeObject(kube, kind, object, await kube.get(kind, id));
  }
  const { record, replicas, changed } = nextStep(goal, live, pods);
  const updateStrategy = { type: strategyOf(cluster) === "RollingUpdate" ? "RollingUpdate" : "OnDelete" };
  const image = nextImage(cluster, live);
  const additions = [await mountedFiles(kube, cluster), ...options.additions];
  const wanted = memberStatefulSet(cluster, agent, { replicas, record, live, image, updateStrategy, additions });
  const current = live && (await leaveRollingUpdate(kube, live, updateStrategy.type));
  const statefulSet = await writeObject(kube, statefulSetKind, wanted, current, { drifted: changed });
  return { statefulSet, warnings: [...vault, ...options.warnings] };
}

/** Refuses a new cluster that asks for Vault. One that has served is unencrypted already, and only gets a warning. */
async function vaultWarnings(
  kube: KubeClient,
  cluster: PxcCluster,
  live: StatefulSet | undefined,
): Promise<MembersWarning[]> {
  const demand = await vaultDemand(kube, cluster);
  if (!demand) return [];
  const reason = "VaultNotSupported";
  const message = `${demand}, but Refloat's members load no keyring and store their data in the clear. Remove it, and encrypt the volumes by their storage class.`;
  if (!live && !cluster.status?.pxc?.version) throw new Refusal(reason, message);
  return [{ reason, message, once: "vault" }];
}

/** A refused spec changes neither the pods nor their number, but the cluster still pauses, resumes and recovers. */
async function keepRunning(kube: KubeClient, { cluster, live, pods }: Found & { live: StatefulSet }): Promise<void> {
  const goal = { ...goalOf(cluster), size: Math.max(live.spec.replicas, 1) };
  const { record, replicas, changed } = nextStep(goal, live, pods);
  if (!changed) return orderBootstrap(kube, live, goal, pods);
  const metadata = { resourceVersion: live.metadata.resourceVersion, annotations: { [RECORD]: recordText(record) } };
  await kube.patch(statefulSetKind, live.metadata, { metadata, spec: { replicas } });
}

function nextStep(
  goal: Goal,
  live: StatefulSet | undefined,
  pods: MemberPod[],
): { record: ClusterRecord; replicas: number; changed: boolean } {
  const current = live?.spec.replicas ?? 0;
  const record = nextRecord(readRecord(live), goal, pods, current);
  const replicas = nextReplicas(record, goal, pods, current);
  return {
    record,
    replicas,
    changed: replicas !== current || recordText(record) !== live?.metadata.annotations?.[RECORD],
  };
}

async function orderBootstrap(
  kube: KubeClient,
  statefulSet: StatefulSet,
  goal: Goal,
  pods: MemberPod[],
): Promise<void> {
  const choice = chooseBootstrap(readRecord(statefulSet), goal, pods, statefulSet.spec.replicas);
  if (choice.next === "refuse") throw new Refusal("CannotResume", choice.message);
  if (choice.next === "ask") throw new Refusal("RecoveryNotApproved", choice.message);
  if (choice.next !== "bootstrap") return;
  const id = { namespace: statefulSet.metadata.namespace, name: `${statefulSet.metadata.name}-${choice.ordinal}` };
  await kube.patch(podKind, id, { metadata: { annotations: { [ORDER]: choice.ticket } } });
}

/** An apply cannot remove the options that Kubernetes itself filled in, and `OnDelete` allows none. */
async function leaveRollingUpdate(kube: KubeClient, live: StatefulSet, type: string): Promise<StatefulSet> {
  if (type !== "OnDelete" || !live.spec.updateStrategy?.rollingUpdate) return live;
  return kube.patch(statefulSetKind, live.metadata, {
    metadata: { resourceVersion: live.metadata.resourceVersion },
    spec: { updateStrategy: { type, rollingUpdate: null } },
  });
}
