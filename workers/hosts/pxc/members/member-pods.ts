import type { KubeClient, ObjectName } from "../../../../shared/kube/kube-client.ts";
import { type Pod, podKind } from "../../../../shared/resources/workloads.ts";
import { lastReport } from "../../../agent/protocol/member-report.ts";
import { selectorOf } from "../../../platform/kubernetes/marks.ts";
import { containerOf, readableLogTail } from "../../../platform/kubernetes/pod-state.ts";
import { componentLabels, MEMBER_CONTAINER, membersName } from "../objects/names.ts";
import type { MemberState } from "./plan-members.ts";
import { ORDER } from "./stateful-set.ts";

export interface MemberPod extends MemberState {
  pod: Pod;
  /** The member's container runs, and its log was read but has no report, as while a hook runs. */
  silent?: boolean;
}

export async function listMemberPods(kube: KubeClient, { namespace, name }: ObjectName): Promise<Pod[]> {
  const pods = await kube.list(podKind, { namespace, labelSelector: selectorOf(componentLabels(name, "pxc")) });
  return pods.filter(({ metadata }) => /^\d+$/.test(metadata.name.replace(`${membersName(name)}-`, "")));
}

/** The logs of ready members are read only `withHistory`: all that they add is the UUID and version served. */
export async function readMembers(kube: KubeClient, id: ObjectName, withHistory: boolean): Promise<MemberPod[]> {
  const members = (await listMemberPods(kube, id)).map(async (pod): Promise<MemberPod> => {
    const container = containerOf(pod, MEMBER_CONTAINER);
    const stopping = Boolean(pod.metadata.deletionTimestamp);
    // When a node is lost, only the pod's condition is changed; its containers' status stays as it was.
    const ready = !stopping && Boolean(pod.status?.conditions?.some((c) => c.type === "Ready" && c.status === "True"));
    const tells = container?.state?.running && !stopping && (withHistory || !ready);
    const log = tells ? await readableLogTail(kube, pod, MEMBER_CONTAINER) : undefined;
    const report = lastReport(log ?? "");
    return {
      pod,
      ordinal: Number(pod.metadata.name.split("-").at(-1)),
      ready,
      started: Boolean(container?.state?.running || container?.state?.terminated || container?.restartCount),
      stopping,
      report,
      silent: log !== undefined && !report,
      order: pod.metadata.annotations?.[ORDER],
    };
  });
  return (await Promise.all(members)).sort((a, b) => a.ordinal - b.ordinal);
}
