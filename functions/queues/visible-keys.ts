import type { JobType } from "bullmq";
import { KEY_STATES, type KeyState } from "../../shared/api/queue-views.ts";
import { listFailures } from "../../shared/queue/failures.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import { OPT_IN_QUEUES, type QueueName, type WorkKey } from "../../shared/queue/work-key.ts";
import { type Caller, listable } from "../access/caller.ts";
import { MIRRORED_KINDS, mirroredKind } from "../api/fleet.ts";

export type ListedKey = WorkKey & { at: number; error?: string; tries?: number };

const JOB_STATES: Record<Exclude<KeyState, "failing">, JobType[]> = {
  waiting: ["waiting", "prioritized"],
  active: ["active"],
  delayed: ["delayed"],
};

/** A queue's keys in one state, as far as the caller may list their objects. The next to matter comes first. */
export async function listKeys(queues: Queues, name: QueueName, state: KeyState, caller: Caller): Promise<ListedKey[]> {
  if (state === "failing") {
    const failures = (await listFailures(queues, name)).map(({ key, at, message, count }) => ({
      ...key,
      at,
      error: message,
      tries: count,
    }));
    return listable(caller, failures, mirroredKind);
  }
  // A job may end between the reading of its id and that of its fields.
  const jobs = (await queues.queue(name).getJobs(JOB_STATES[state])).filter((job) => job?.data?.kind);
  const keys = jobs.map(({ data, processedOn, timestamp, opts }) => ({
    ...data,
    at: processedOn ?? timestamp + (opts.delay ?? 0),
  }));
  return (await listable(caller, keys, mirroredKind)).sort((a, b) => a.at - b.at);
}

export async function countKeys(queues: Queues, name: QueueName, caller: Caller): Promise<Record<KeyState, number>> {
  const isWhole = await seesAll(caller, name);
  const count = async (state: KeyState): Promise<number> =>
    isWhole && state !== "failing"
      ? queues.queue(name).getJobCountByTypes(...JOB_STATES[state])
      : (await listKeys(queues, name, state, caller)).length;
  const [failing = 0, waiting = 0, active = 0, delayed = 0] = await Promise.all(KEY_STATES.map(count));
  return { failing, waiting, active, delayed };
}

/** Whether the caller may see every key of a queue. Redis can then count them, and no job need be read. */
async function seesAll(caller: Caller, name: QueueName): Promise<boolean> {
  const optIn = [...OPT_IN_QUEUES].flatMap(([kind, names]) => (names.includes(name) ? [mirroredKind(kind)] : []));
  const asked = [...MIRRORED_KINDS, ...optIn].map((kind) => caller.may({ verb: "list", kind, namespace: "" }));
  return (await Promise.all(asked)).every(Boolean);
}
