import { isAccepted, readTrial, workingImage } from "../../../../shared/database/image.ts";
import { OPERATION } from "../../../../shared/resources/annotations.ts";
import type { PxcCluster } from "../../../../shared/resources/pxc-cluster.ts";
import type { MemberRevision } from "../../platform.ts";
import { MEMBER_CONTAINER } from "../names.ts";
import { containerOf } from "../pod-state.ts";
import type { Container, StatefulSet } from "../workloads.ts";
import { readRecord } from "./cluster-record.ts";
import type { MemberPod } from "./member-pods.ts";

/** A member that runs, and has neither served nor tried to for this long, will not by itself. */
const STUCK_MS = 30_000;

/** Until its controller has seen the last write, a StatefulSet names the revision before. */
export function isObserved({ metadata, status }: StatefulSet): boolean {
  return status?.observedGeneration === metadata.generation;
}

export function templateImage(statefulSet: StatefulSet | undefined): string | undefined {
  return imageIn(statefulSet?.spec.template.spec);
}

/** The image for the pods' template. A new one gets there only by its trial. */
export function nextImage(cluster: PxcCluster, live: StatefulSet | undefined): string | undefined {
  const asked = cluster.spec?.pxc?.image;
  const working = knownImage(cluster, live);
  if (!working || asked === working || isAccepted(cluster)) return asked;
  // A restore may be the way out of a roll-out that has halted.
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

export function revisionOf(statefulSet: StatefulSet, { pod, report, stopping }: MemberPod): MemberRevision {
  const latest = isObserved(statefulSet) && statefulSet.status?.updateRevision;
  const readiness: { type: string; lastTransitionTime?: string } | undefined = pod.status?.conditions?.find(
    ({ type }) => type === "Ready",
  );
  return {
    uid: pod.metadata.uid,
    image: imageIn(pod.spec as { containers?: Container[] }),
    outdated: Boolean(latest) && pod.metadata.labels?.["controller-revision-hash"] !== latest,
    busy: stopping || report?.phase === "starting" || report?.phase === "recovering",
    since: Date.parse(readiness?.lastTransitionTime ?? pod.metadata.creationTimestamp),
  };
}

/** A roll-out waits for each member to be ready, so it would never reach those that an earlier template broke. */
export function stuckPods(statefulSet: StatefulSet, pods: MemberPod[], now: number): MemberPod[] {
  const down = pods.filter((member) => !member.ready && !member.stopping && revisionOf(statefulSet, member).outdated);
  const stopped = down.filter(({ pod }) => !containerOf(pod, MEMBER_CONTAINER)?.state?.running);
  if (stopped.length > 0 || pods.some(({ stopping }) => stopping)) return stopped;
  // One that is not ready only for its probe or a sidecar still counts towards the quorum, so these go singly.
  return down
    .filter((member) => {
      const { busy, since } = revisionOf(statefulSet, member);
      return member.report && !busy && now - since > STUCK_MS;
    })
    .slice(-1);
}

function knownImage(cluster: PxcCluster, live: StatefulSet | undefined): string | undefined {
  return workingImage(cluster) ?? (readRecord(live).version ? templateImage(live) : undefined);
}

function imageIn(pod: { containers?: Container[] } | undefined): string | undefined {
  return pod?.containers?.find(({ name }) => name === MEMBER_CONTAINER)?.image;
}
