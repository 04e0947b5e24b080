import { isNotFound, type KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { type Pod, podKind } from "../../../../shared/resources/workloads.ts";
import type { InEffect } from "../../../agent/protocol/member-settings.ts";
import { readMembers } from "../members/member-pods.ts";

/** On a member's pod. The kubelet renews a pod's mounted files about once a minute, or when the pod changes. */
const REFRESHED = "refloat.dev/refreshed";
const REFRESH_INTERVAL_MS = 2000;

/** A member reports through its log, which raises no Kubernetes event, so the report is polled this often. */
export const REPORT_RECHECK_MS = 500;

export interface ServingMember {
  name: string;
  pod: Pod;
  inEffect: InEffect;
}

/** The members whose server serves, with what each has in effect. */
export async function servingMembers(kube: KubeClient, { metadata }: PxcCluster): Promise<ServingMember[]> {
  return (await readMembers(kube, metadata, true)).flatMap(({ pod, report }) =>
    report?.phase === "serving" ? [{ name: pod.metadata.name, pod, inEffect: report.inEffect }] : [],
  );
}

/** Has the kubelet renew members' files. It is repeated, since the kubelet may see the pod change before the Secret. */
export async function refreshFiles(kube: KubeClient, members: ServingMember[]): Promise<void> {
  for (const { pod } of members) {
    const age = Date.now() - Date.parse(pod.metadata.annotations?.[REFRESHED] ?? "");
    if (Math.abs(age) < REFRESH_INTERVAL_MS) continue;
    const annotations = { [REFRESHED]: new Date().toISOString() };
    await kube.patch(podKind, pod.metadata, { metadata: { annotations } }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
  }
}

export function problemsWith(members: ServingMember[], topic: keyof InEffect["problems"], failure: string): string[] {
  const failing = members.filter(({ inEffect }) => inEffect.problems[topic]);
  return failing.map(({ name, inEffect }) => `${name} ${failure}: ${inEffect.problems[topic]}`);
}
