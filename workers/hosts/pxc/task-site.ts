import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient, NewObject } from "../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { type AgentImage, overMembers } from "../../platform/kubernetes/agent-pod.ts";
import { atOwnersLevel, ownerOf, refuseSinglePodClaims } from "../../platform/kubernetes/tasks/shared-volume.ts";
import { taskJob } from "../../platform/kubernetes/tasks/task-job.ts";
import { isOurs } from "../../platform/kubernetes/write-object.ts";
import type { Task } from "../../platform/platform.ts";
import { vaultDemand } from "./members/vault.ts";
import { dataClaimName, MEMBER_CONTAINER, memberName, membersName } from "./objects/names.ts";
import { podSecurity, seLinuxOf } from "./pods/pod-security.ts";

/** Refuses a task that could not mount its member's volume or read its files, or that would harm the server by trying. */
export async function mysqlJob(
  kube: KubeClient,
  task: Task,
  cluster: PxcCluster,
  agent: AgentImage,
): Promise<NewObject> {
  if (task.apart) return taskJob(task, cluster, agent, undefined);
  const { namespace, name } = cluster.metadata;
  await refuseEncrypted(kube, cluster);
  // Also while the member is stopped, since a restore's last tasks run beside it.
  await refuseSinglePodClaims(kube, namespace, [dataClaimName(name, task.member)]);

  const podName = memberName(name, task.member);
  const member = await kube.get(podKind, { namespace, name: podName });
  const owner = member
    ? ownerOf(member, MEMBER_CONTAINER)
    : { podName, hasPod: false, seLinux: podSecurity(cluster, cluster.spec?.pxc ?? {}).seLinuxOptions };
  const pod = atOwnersLevel(overMembers(cluster, task.pod), owner, seLinuxOf(task.pod ?? {})?.level);
  return taskJob({ ...task, pod }, cluster, agent, member?.spec.nodeName);
}

async function refuseEncrypted(kube: KubeClient, cluster: PxcCluster): Promise<void> {
  const { namespace, name } = cluster.metadata;
  const members = await kube.get(statefulSetKind, { namespace, name: membersName(name) });
  const demand = members && !isOurs(members) && (await vaultDemand(kube, cluster, members));
  if (!demand) return;
  throw new Refusal(
    "VaultNotSupported",
    `${demand}, and Refloat's tasks load no keyring. Back up and restore ${name} with Percona's operator.`,
  );
}
