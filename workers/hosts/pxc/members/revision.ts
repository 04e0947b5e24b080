import { isAccepted, readTrial, workingImage } from "../../../../shared/database/image.ts";
import { OPERATION } from "../../../../shared/resources/annotations.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Container, StatefulSet } from "../../../../shared/resources/workloads.ts";
import { NOT_ANSWERING } from "../../../agent/protocol/member-report.ts";
import { containerOf } from "../../../platform/kubernetes/pod-state.ts";
import type { MemberRevision } from "../../host.ts";
import { MEMBER_CONTAINER } from "../objects/names.ts";
import { isStuck } from "../rollout/plan-rollout.ts";
import { readRecord } from "./cluster-record.ts";
import type { MemberPod } from "./member-pods.ts";

/** A running member that has neither served nor tried to for this long is stuck. */
const STUCK_MS = 30_000;

/** Until its controller has seen the last write, a StatefulSet names the revision before. */
export function isObserved({ metadata, status }: StatefulSet): boolean {
  return status?.observedGeneration === metadata.generation;
}

export function templateImage(statefulSet: StatefulSet | undefined): string | undefined {
  return imageIn(statefulSet?.spec.template.spec);
}

/** The image for the pods' template. A new one is used only once it has passed its trial. */
export function nextImage(cluster: PxcCluster, live: StatefulSet | undefined): string | undefined {
  const asked = cluster.spec?.pxc?.image;
  const working = knownImage(cluster, live);
  if (!working || asked === working || isAccepted(cluster)) return asked;
  // A restore starts the members on the working image, since it may be meant to rescue a halted roll-out.
  if (cluster.metadata.annotations?.[OPERATION]) return working;
  const trial = readTrial(cluster);
  return trial?.passed && trial.image === asked ? asked : (templateImage(live) ?? working);
}

/** The template's image once every member serves with it, and until then the one before. */
export function servedImage(cluster: PxcCluster, live: StatefulSet | undefined, pods: MemberPod[]): string | undefined {
  const hasRolled =
    live &&
    isObserved(live) &&
    pods.length >= Math.max(1, live.spec.replicas) &&
    pods.every((member) => member.ready && !revisionOf(live, member).outdated);
  return (hasRolled && templateImage(live)) || knownImage(cluster, live);
}

export function revisionOf(statefulSet: StatefulSet, { pod, ready, report, stopping }: MemberPod): MemberRevision {
  const hangs = !ready && report?.phase === "starting" && report.doing === NOT_ANSWERING;
  const latest = isObserved(statefulSet) && statefulSet.status?.updateRevision;
  const readiness: { type: string; lastTransitionTime?: string } | undefined = pod.status?.conditions?.find(
    ({ type }) => type === "Ready",
  );
  return {
    uid: pod.metadata.uid,
    image: imageIn(pod.spec as { containers?: Container[] }),
    outdated: Boolean(latest) && pod.metadata.labels?.["controller-revision-hash"] !== latest,
    busy: stopping || (report?.phase === "starting" && !hangs) || report?.phase === "recovering",
    since: Date.parse(readiness?.lastTransitionTime ?? pod.metadata.creationTimestamp),
  };
}

export function crashesOf({ pod, stopping }: MemberPod): number {
  const container = containerOf(pod, MEMBER_CONTAINER);
  // The kubelet counts an end only once it has restarted the container.
  const awaitsRestart = container?.state?.terminated || (container?.state?.waiting && container.lastState?.terminated);
  return (container?.restartCount ?? 0) + (awaitsRestart && !stopping ? 1 : 0);
}

/** The pods that an earlier template broke. A roll-out waits for ready members, so it would never replace these. */
export function stuckPods(statefulSet: StatefulSet, pods: MemberPod[], now: number): MemberPod[] {
  if (pods.some((member) => failsOnTemplate(statefulSet, member, now))) return [];
  const down = pods.filter((member) => !member.ready && !member.stopping && revisionOf(statefulSet, member).outdated);
  const stopped = down.filter(({ pod }) => !containerOf(pod, MEMBER_CONTAINER)?.state?.running);
  if (stopped.length > 0 || pods.some(({ stopping }) => stopping)) return stopped;
  // A pod that is unready only for its probe or a sidecar still counts towards the quorum, so these go one at a time.
  return down
    .filter((member) => {
      const { busy, since } = revisionOf(statefulSet, member);
      return (member.report || member.silent) && !busy && now - since > STUCK_MS;
    })
    .slice(-1);
}

/** Whether a member fails on the present template, as any pod that is made now may. */
function failsOnTemplate(statefulSet: StatefulSet, member: MemberPod, now: number): boolean {
  const revision = revisionOf(statefulSet, member);
  if (member.ready || member.stopping || revision.outdated) return false;
  // A member that waits for its peers may be waiting for the outdated ones.
  const busy = revision.busy || member.report?.phase === "waiting";
  return isStuck({ crashes: crashesOf(member), revision: { ...revision, busy } }, now);
}

function knownImage(cluster: PxcCluster, live: StatefulSet | undefined): string | undefined {
  return workingImage(cluster) ?? (readRecord(live).version ? templateImage(live) : undefined);
}

function imageIn(pod: { containers?: Container[] } | undefined): string | undefined {
  return pod?.containers?.find(({ name }) => name === MEMBER_CONTAINER)?.image;
}
