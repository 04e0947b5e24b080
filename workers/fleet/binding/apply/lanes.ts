import type { Logger } from "pino";
import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { KubeError } from "../../../../shared/kube/kube-client.ts";
import type { RunResult } from "../../../../shared/queue/work-key.ts";

export const UNREACHABLE = "MemberUnreachable";

/** Makes calls to the member. It throws a Refusal with the reason UNREACHABLE if that does not answer. */
export type Reach = <T>(calls: () => Promise<T>) => Promise<T>;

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
export class Lanes {
  readonly #lanes = new Map<string, Lane>();
  readonly #log: Logger;
  readonly #patienceMs: number;

  constructor(log: Logger, patienceMs: number) {
    this.#log = log;
    this.#patienceMs = patienceMs;
  }

  async run(member: string, id: string, work: (reach: Reach) => Promise<RunResult>): Promise<RunResult> {
    const lane = this.#lanes.get(member) ?? { late: new Set(), trying: false };
    this.#lanes.set(member, lane);
    const later = { recheckMs: this.#patienceMs * (0.5 + Math.random()) };
    if (lane.late.has(id) || (lane.late.size > 0 && !lane.outage)) return later;

    const running = work((calls) => reach(lane, calls));
    let timer: NodeJS.Timeout | undefined;
    const impatience = new Promise<undefined>((resolve) => {
      timer = setTimeout(() => resolve(undefined), this.#patienceMs);
    });
    const result = await Promise.race([running, impatience]).finally(() => clearTimeout(timer));
    if (result) return result;
    lane.late.add(id);
    running
      .catch((error) => this.#log.warn({ member, name: id }, messageOf(error)))
      .finally(() => lane.late.delete(id));
    return later;
  }
}

async function reach<T>(lane: Lane, calls: () => Promise<T>): Promise<T> {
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
