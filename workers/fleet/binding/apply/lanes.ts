import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { KubeError } from "../../../../shared/kube/kube-client.ts";
import type { RunResult } from "../../../../shared/queue/work-key.ts";

export const UNREACHABLE = "MemberUnreachable";

/** Makes calls to the member. It throws a Refusal with the reason UNREACHABLE if that does not answer. */
export type MemberCall = <T>(calls: () => Promise<T>) => Promise<T>;
type RunInLane = (member: string, id: string, work: (call: MemberCall) => Promise<RunResult>) => Promise<RunResult>;

interface Lane {
  /** Runs that were not waited for any longer, and still go on. */
  late: Set<string>;
  /** Why the member did not answer last time. */
  outage?: string;
  /** One run is finding out whether the outage is over. */
  trying: boolean;
}

/**
 * Keeps a member that hangs from filling the queue's slots. A run that takes too long gives up its slot and goes on
 * aside, and the member's other runs keep away meanwhile. Once it has failed, they share its failure without a call.
 */
export function memberLanes(log: Logger, patienceMs: number): RunInLane {
  const lanes = new Map<string, Lane>();
  return async (member, id, work) => {
    const lane = lanes.get(member) ?? { late: new Set(), trying: false };
    lanes.set(member, lane);
    const later = { recheckMs: patienceMs * (0.5 + Math.random()) };
    if (lane.late.has(id) || (lane.late.size > 0 && !lane.outage)) return later;

    const running = work((calls) => callMember(lane, calls));
    const result = await Promise.race([running, sleep(patienceMs, undefined, { ref: false })]);
    if (result) return result;
    lane.late.add(id);
    running.catch((error) => log.warn({ member, name: id }, messageOf(error))).finally(() => lane.late.delete(id));
    return later;
  };
}

async function callMember<T>(lane: Lane, calls: () => Promise<T>): Promise<T> {
  if (lane.outage && lane.trying) throw new Refusal(UNREACHABLE, lane.outage);
  const isTrial = lane.outage !== undefined;
  if (isTrial) lane.trying = true;
  try {
    const answer = await calls();
    lane.outage = undefined;
    return answer;
  } catch (error) {
    const hasAnswered = error instanceof Refusal || (error instanceof KubeError && error.status < 502);
    lane.outage = hasAnswered ? undefined : `${messageOf(error).replace(/\.$/, "")}.`;
    throw lane.outage ? new Refusal(UNREACHABLE, lane.outage) : error;
  } finally {
    if (isTrial) lane.trying = false;
  }
}
