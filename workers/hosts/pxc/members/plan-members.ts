import type { MemberReport } from "../../../agent/protocol/member-report.ts";
import type { ClusterRecord } from "./cluster-record.ts";

/** One member's pod, as the decisions see it. */
export interface MemberState {
  ordinal: number;
  ready: boolean;
  /** The member's container has run, so its data may have changed. */
  started: boolean;
  stopping: boolean;
  /** The member's last report, only from a container that runs now. */
  report?: MemberReport;
  /** The ticket that the member was told to bootstrap with. */
  order?: string;
}

export interface Goal {
  size: number;
  paused: boolean;
  firstMemberOnly: boolean;
  /** After a crash a person must approve the position that the cluster resumes from. */
  manualRecovery?: { approved?: string };
}

/** The record, brought up to date with what the members show. */
export function nextRecord(record: ClusterRecord, goal: Goal, members: MemberState[], replicas: number): ClusterRecord {
  const next = { ...record };
  const [serving] = members.flatMap(({ ready, report }) => (ready && report?.phase === "serving" ? [report] : []));
  if (serving) next.version = serving.version;
  if (goal.paused) next.stopped = true;
  // Until restored data has served, the other members' history is the only one there is.
  if (goal.firstMemberOnly) return members.some(({ ready }) => ready) ? { ...next, forked: true } : next;

  const started = Math.max(0, ...members.filter((member) => member.started).map(({ ordinal }) => ordinal + 1));
  next.holders = Math.max(record.holders, started);
  if (!serving) return next;
  // A member that serves has all that the members which have left ever had.
  if (!goal.paused && members.every(({ ordinal }) => ordinal < replicas)) next.holders = started;
  return { ...next, history: serving.uuid, forked: undefined, stopped: goal.paused || undefined };
}

/** How many pods the StatefulSet should have now, on the way to the goal. */
export function nextReplicas(record: ClusterRecord, goal: Goal, members: MemberState[], replicas: number): number {
  // Member 0 stops last, and so is usually the one to resume from.
  if (goal.paused) return members.some(({ ordinal }) => ordinal > 0) ? Math.min(replicas, 1) : 0;
  if (goal.firstMemberOnly) return 1;

  const ready = members.filter((member) => member.ready);
  // Every member that may hold the last transactions must come back, even if the spec has since been scaled down.
  if (ready.length === 0) return Math.max(goal.size, record.holders);
  if (replicas <= goal.size) return goal.size;
  // Members leave one at a time, and only once one that stays has their transactions.
  const lastHasLeft = members.every(({ ordinal }) => ordinal < replicas);
  return lastHasLeft && ready.some(({ ordinal }) => ordinal < goal.size) ? replicas - 1 : replicas;
}
