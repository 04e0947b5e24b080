import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { AGENT_ENV } from "../../agent/protocol/protocol.ts";
import { variables } from "../../platform/kubernetes/pod-basics.ts";
import { seLinuxOf } from "../../platform/kubernetes/security-context.ts";
import { atOwnersLevel, ownerOf, refuseSinglePodClaims } from "../../platform/kubernetes/tasks/shared-volume.ts";
import type { TaskSite } from "../../platform/kubernetes/tasks/task-job.ts";
import { isOurs } from "../../platform/kubernetes/write-object.ts";
import type { Task } from "../../platform/platform.ts";
import { vaultDemand } from "./members/vault.ts";
import {
  componentLabels,
  DATA_DIR,
  DATA_VOLUME,
  dataClaimName,
  MEMBER_CONTAINER,
  memberName,
  membersName,
} from "./objects/names.ts";
import { agentOptions, overMembers } from "./pods/cluster-pod.ts";
import { podSecurity } from "./pods/pod-security.ts";

export async function pxcTaskSite(kube: KubeClient, task: Task, cluster: PxcCluster): Promise<TaskSite> {
  const { namespace, name } = cluster.metadata;
  const labels = componentLabels(name, "task");
  if (task.apart) return { labels, options: agentOptions(cluster, "task", task.pod) };
  const { persistentVolumeClaim, emptyDir, hostPath } = cluster.spec?.pxc?.volumeSpec ?? {};
  if (!persistentVolumeClaim && (emptyDir || hostPath)) {
    const message = `The data of ${name} is on an emptyDir or a hostPath, which a task cannot mount. Dump it into a cluster with spec.pxc.volumeSpec.persistentVolumeClaim.`;
    throw new Refusal("DataNotOnClaims", message);
  }
  const claimName = dataClaimName(name, task.member);
  await refuseEncrypted(kube, cluster);
  // Checked even while the member is stopped, since a restore's last tasks run beside it.
  await refuseSinglePodClaims(kube, namespace, [claimName]);

  const podName = memberName(name, task.member);
  const member = await kube.get(podKind, { namespace, name: podName });
  const owner = member
    ? ownerOf(member, MEMBER_CONTAINER)
    : { podName, hasPod: false, seLinux: podSecurity(cluster, cluster.spec?.pxc ?? {}).seLinuxOptions };
  const pod = atOwnersLevel(overMembers(cluster, task.pod), owner, seLinuxOf(task.pod ?? {})?.level);
  return {
    labels,
    options: agentOptions(cluster, "task", pod),
    mounts: [{ name: DATA_VOLUME, mountPath: DATA_DIR, source: { persistentVolumeClaim: { claimName } } }],
    env: variables({ [AGENT_ENV.dataDir]: DATA_DIR, [AGENT_ENV.workDir]: `${DATA_DIR}/.refloat` }),
    node: member?.spec.nodeName,
  };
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
