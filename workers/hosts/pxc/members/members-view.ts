import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { FIRST_MEMBER_ONLY } from "../../../../shared/resources/annotations.ts";
import { isPaused, type PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { containerOf, endOf, startTrouble, whyNoPod, whyNotStarted } from "../../../platform/kubernetes/pod-state.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import type { Member, MembersView } from "../../host.ts";
import { internalSecretName, MEMBER_CONTAINER, MYSQL_PORT, memberName, membersName } from "../objects/names.ts";
import { membersAuthority } from "./authority.ts";
import { sizeOf } from "./check-spec.ts";
import { type Choice, chooseBootstrap, RECOVER } from "./choose-bootstrap.ts";
import { readRecord } from "./cluster-record.ts";
import type { MemberPod } from "./member-pods.ts";
import type { Goal } from "./plan-members.ts";
import { crashesOf, isObserved, revisionOf, servedImage, templateImage } from "./revision.ts";

/** Pods' changes wake the workflow, but a report in a log does not. */
const REPORT_RECHECK_MS = 500;
const EVENT_RECHECK_MS = 2000;

export function goalOf(cluster: PxcCluster): Goal {
  return {
    size: sizeOf(cluster),
    paused: isPaused(cluster),
    firstMemberOnly: cluster.metadata.annotations?.[FIRST_MEMBER_ONLY] !== undefined,
    manualRecovery:
      cluster.spec?.pxc?.autoRecovery === false ? { approved: cluster.metadata.annotations?.[RECOVER] } : undefined,
  };
}

export async function membersView(
  kube: KubeClient,
  cluster: PxcCluster,
  statefulSet: StatefulSet | undefined,
  pods: MemberPod[],
): Promise<MembersView> {
  const { namespace, name } = cluster.metadata;
  const goal = goalOf(cluster);
  const record = readRecord(statefulSet);
  const choice = chooseBootstrap(record, goal, pods, statefulSet?.spec.replicas ?? 0);
  const addressOf = (ordinal: number): Pick<Member, "ordinal" | "name" | "host" | "port"> => {
    const pod = memberName(name, ordinal);
    return { ordinal, name: pod, host: `${pod}.${membersName(name)}.${namespace}.svc`, port: MYSQL_PORT };
  };

  const members: Member[] = [];
  for (const pod of pods) {
    const problem = pod.ready ? undefined : await problemOf(kube, pod, choice);
    const revision = statefulSet && revisionOf(statefulSet, pod);
    members.push({ ...addressOf(pod.ordinal), ready: pod.ready, crashes: crashesOf(pod), problem, revision });
  }
  const awaited = statefulSet ? awaitedOrdinals(statefulSet, pods) : [];
  if (statefulSet && awaited.length > 0) {
    const problem = (await whyNoPod(kube, statefulSet))?.message ?? "It has no pod yet.";
    members.push(...awaited.map((ordinal) => ({ ...addressOf(ordinal), ready: false, crashes: 0, problem })));
  }
  const awaitsReport = pods.some(({ started }) => started) && !pods.some(({ ready }) => ready) && !goal.paused;
  return {
    members: members.sort((a, b) => a.ordinal - b.ordinal),
    wanted: goal.paused ? 0 : goal.size,
    host: `${membersName(name)}.${namespace}`,
    secretName: internalSecretName(name),
    authority: await membersAuthority(kube, cluster, statefulSet, pods),
    version: record.version,
    timeline: record.forked ? undefined : record.history,
    volumes: record.holders || undefined,
    startTogether: statefulSet && !isOurs(statefulSet),
    image: servedImage(cluster, statefulSet, pods),
    template:
      statefulSet && isOurs(statefulSet)
        ? { image: templateImage(statefulSet), observed: isObserved(statefulSet) }
        : undefined,
    minRecheckMs: awaitsReport ? REPORT_RECHECK_MS : EVENT_RECHECK_MS,
  };
}

/** Pods that the StatefulSet may yet create. They count as members, so that "none" means that the volumes are free. */
function awaitedOrdinals(statefulSet: StatefulSet, pods: MemberPod[]): number[] {
  const length = Math.max(statefulSet.spec.replicas, isObserved(statefulSet) ? 0 : 1);
  const ordinals = Array.from({ length }, (_, ordinal) => ordinal);
  return ordinals.filter((ordinal) => !pods.some((pod) => pod.ordinal === ordinal));
}

async function problemOf(kube: KubeClient, { pod, report, stopping }: MemberPod, choice: Choice): Promise<string> {
  // A pod's deletionTimestamp is the end of its grace period.
  if (Date.parse(pod.metadata.deletionTimestamp ?? "") < Date.now())
    return "It has not stopped in time. If its node is gone for good, delete the pod with --force.";
  if (stopping) return "It is stopping.";
  const container = containerOf(pod, MEMBER_CONTAINER);
  const lastEnd = container?.state?.terminated ?? container?.lastState?.terminated;
  if (!container?.state?.running) return lastEnd ? endOf(lastEnd).message : (await whyNotStarted(kube, pod)).message;

  // A sidecar that cannot start keeps the pod from being ready.
  let now = startTrouble(pod)?.message ?? "It is starting.";
  if (report?.phase === "recovering") now = "It is recovering its position.";
  if (report?.phase === "starting") now = `It is ${report.doing}.`;
  if (report?.phase === "waiting" && choice.next !== "bootstrap")
    now = choice.next === "ask" ? "It waits for the recovery." : choice.message;
  return lastEnd ? `${now} Its last run: ${endOf(lastEnd).message}` : now;
}
