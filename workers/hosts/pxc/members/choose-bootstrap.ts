import type { Position } from "../../../agent/protocol/member-report.ts";
import { type ClusterRecord, RECORD } from "./cluster-record.ts";
import type { Goal, MemberState } from "./plan-members.ts";

/** On a cluster without `autoRecovery`: the position that it may resume from, as `UUID:SEQNO`. */
export const RECOVER = "refloat.dev/recover";

export type Choice =
  | { next: "bootstrap"; ordinal: number; ticket: string }
  /** No member can be chosen yet, but that may change by itself. */
  | { next: "wait"; message: string }
  /** The choice is clear, but the spec wants a person to approve it. */
  | { next: "ask"; message: string }
  /** Only a person can say which data to keep. */
  | { next: "refuse"; message: string };

interface Waiting {
  ordinal: number;
  ticket: string;
  position: Position;
}

/** Which member starts the cluster. It is chosen only while every member waits and has told its position. */
export function chooseBootstrap(record: ClusterRecord, goal: Goal, members: MemberState[], replicas: number): Choice {
  if (goal.paused) return wait("The cluster is paused.");
  if (members.some(({ ready }) => ready)) return wait("It is looking for a member to join.");

  const waiting: Waiting[] = [];
  const unknown: number[] = [];
  const count = Math.max(replicas, ...members.map(({ ordinal }) => ordinal + 1));
  for (let ordinal = 0; ordinal < count; ordinal++) {
    const member = members.find((candidate) => candidate.ordinal === ordinal);
    const report = member && !member.stopping && ordinal < replicas ? member.report : undefined;
    if (report?.phase === "starting" || report?.phase === "serving") return wait(`Member ${ordinal} is starting.`);
    if (report?.phase !== "waiting") unknown.push(ordinal);
    else if (member?.order === report.ticket) return wait(`Member ${ordinal} is starting.`);
    else waiting.push({ ordinal, ticket: report.ticket, position: report.position });
  }
  const [first] = waiting;
  if (unknown.length > 0 || !first) {
    return wait(`The cluster starts once every member has told its position. Missing: member ${unknown.join(", ")}.`);
  }
  if (!goal.firstMemberOnly) return approved(mostAdvanced(record, first, waiting), record, goal, waiting);
  if (first.position.kind === "restored" || first.position.kind === "known") return bootstrap(first);
  return refuse("Member 0 is to start alone, but its volume holds no complete data.");
}

/** Asks for approval where the spec wants it. A first start, a resume, a restore or a lone restart needs none. */
function approved(choice: Choice, record: ClusterRecord, { manualRecovery }: Goal, waiting: Waiting[]): Choice {
  const isRecovery = record.history && !record.stopped && !record.forked && waiting.length > 1;
  const best = waiting.find(({ ordinal }) => choice.next === "bootstrap" && ordinal === choice.ordinal);
  if (!manualRecovery || !isRecovery || !best || manualRecovery.approved === describe(best.position)) return choice;
  return {
    next: "ask",
    message: `Every member went down, and spec.pxc.autoRecovery is false ${positionsOf(waiting)}. To start from member ${best.ordinal}, set the cluster's annotation ${RECOVER} to ${describe(best.position)}.`,
  };
}

function positionsOf(waiting: Waiting[]): string {
  return `(${waiting.map(({ ordinal, position }) => `member ${ordinal}: ${describe(position)}`).join("; ")})`;
}

function mostAdvanced(record: ClusterRecord, first: Waiting, waiting: Waiting[]): Choice {
  if (waiting.every(({ position }) => position.kind === "empty")) return bootstrap(first);
  const refuseWith = (why: string, mend: string): Choice => refuse(`${why} ${positionsOf(waiting)}. ${mend}`);
  const dropData = "Delete the claim and the pod of each member whose data may go.";
  const forget = `To start from the data that is left, remove the StatefulSet's annotation ${RECORD}.`;

  if (waiting.some(({ position }) => position.kind === "restored")) {
    return refuseWith("A member has data but no Galera position, so the most advanced one is unknown", dropData);
  }
  const known = waiting.flatMap(({ position, ...member }) =>
    position.kind === "known" ? [{ ...member, ...position }] : [],
  );
  const uuids = [...new Set(known.map(({ uuid }) => uuid))];
  if (uuids.length === 0) return refuseWith("No member has complete data", dropData);

  let history = record.history;
  if (record.forked) {
    if (first.position.kind !== "known") {
      return refuseWith("Member 0 has lost its data since a restore, which the others may predate", forget);
    }
    history = first.position.uuid;
  }
  if (!history && uuids.length > 1) return refuseWith("The members hold different histories", dropData);

  const [best] = known.filter(({ uuid }) => uuid === (history ?? uuids[0])).sort((a, b) => b.seqno - a.seqno);
  return best ? bootstrap(best) : refuseWith(`No member holds the cluster's history ${history}`, forget);
}

function describe(position: Position): string {
  if (position.kind === "known") return `${position.uuid}:${position.seqno}`;
  return { empty: "empty", partial: "half a state transfer", restored: "no position" }[position.kind];
}

function bootstrap({ ordinal, ticket }: { ordinal: number; ticket: string }): Choice {
  return { next: "bootstrap", ordinal, ticket };
}

function wait(message: string): Choice {
  return { next: "wait", message };
}

function refuse(message: string): Choice {
  return { next: "refuse", message };
}
