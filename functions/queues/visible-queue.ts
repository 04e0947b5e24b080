import { BullMQAdapter } from "@bull-board/api/bullMQAdapter";
import type { AppJobScheduler, JobCounts, JobStatus, QueueJob, Status } from "@bull-board/api/typings/app";
import type { Job } from "bullmq";
import { type Failure, listFailures } from "../../shared/queue/failures.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import { keyText, OPT_IN_QUEUES, type QueueName, type WorkKey } from "../../shared/queue/work-key.ts";
import { type Caller, demand, listable, mayAll } from "../access/caller.ts";
import { MIRRORED_KINDS, mirroredKind } from "../fleet.ts";

const STATES = ["active", "waiting", "failed", "delayed"] as const;
const FAILED = "failed-";

/** One queue as one caller may see it: the keys of the objects that they may list. */
export class VisibleQueue extends BullMQAdapter {
  readonly #queues: Queues;
  readonly #name: QueueName;
  readonly #caller: Caller;

  constructor(queues: Queues, name: QueueName, caller: Caller) {
    super(queues.queue(name));
    this.#queues = queues;
    this.#name = name;
    this.#caller = caller;
  }

  override getJobStatuses(): JobStatus[] {
    return [...STATES];
  }

  override getStatuses(): Status[] {
    return ["latest", ...STATES];
  }

  override async getJobCounts(): Promise<JobCounts> {
    const counts = (await this.#seesAll()) ? await super.getJobCounts() : undefined;
    const count = async (state: JobStatus): Promise<number> =>
      counts && state !== "failed" ? (counts[state] ?? 0) : (await this.#jobsIn(state)).length;
    return Object.fromEntries(await Promise.all(STATES.map(async (state) => [state, await count(state)]))) as JobCounts;
  }

  override async getJobs(states: JobStatus[], start = 0, end = -1): Promise<Job[]> {
    const pageOf = async (state: JobStatus): Promise<Job[]> =>
      state !== "failed" && (await this.#seesAll())
        ? super.getJobs([state], start, end)
        : (await this.#jobsIn(state)).slice(start, end < 0 ? undefined : end + 1);
    return (await Promise.all(states.map(pageOf))).flat();
  }

  override async getJob(id: string): Promise<Job | undefined> {
    if (id.startsWith(FAILED)) return (await this.#jobsIn("failed")).find((job) => job.id === id);
    const job = await super.getJob(id);
    return job && (await this.#visible([job], ({ data }) => data))[0];
  }

  override async getJobSchedulers(): Promise<Omit<AppJobScheduler, "queueName">[]> {
    return this.#visible(await super.getJobSchedulers(), ({ template }) => template?.data as WorkKey | undefined);
  }

  override async getJobSchedulersCount(): Promise<number> {
    if (await this.#seesAll()) return super.getJobSchedulersCount();
    const schedulers = await this.#queues.queue(this.#name).getJobSchedulers(0, -1);
    return (await this.#visible(schedulers, ({ template }) => template?.data)).length;
  }

  override async promoteAll(): Promise<void> {
    const jobs = await this.#jobsIn("delayed");
    await Promise.all(jobs.map((job) => this.runNow(job.data)));
  }

  override async getFlowProducer(): Promise<null> {
    return null;
  }

  /**
   * Queues a run, and leaves timers and ticks at their times. Changing an object wakes its key, so that is the right
   * that this takes.
   */
  async runNow(key: WorkKey): Promise<void> {
    const { kind, namespace, name } = key;
    await demand(this.#caller, { verb: "patch", kind: mirroredKind(kind), namespace, name });
    await this.#queues.add({ queue: this.#name, key });
  }

  async #jobsIn(state: JobStatus): Promise<Job[]> {
    const jobs =
      state === "failed"
        ? (await listFailures(this.#queues, this.#name)).map((failure) => this.#asJob(failure))
        : await super.getJobs([state], 0, -1);
    return this.#visible(jobs, ({ data }) => data);
  }

  async #visible<T>(items: T[], keyOf: (item: T) => WorkKey | undefined): Promise<T[]> {
    const placed = items.map((item) => ({
      kind: keyOf(item)?.kind ?? "",
      namespace: keyOf(item)?.namespace ?? "",
      item,
    }));
    return (await listable(this.#caller, placed, mirroredKind)).map(({ item }) => item);
  }

  /** Then Redis counts and pages, and no job is read only to be judged. */
  #seesAll(): Promise<boolean> {
    const optIn = [...OPT_IN_QUEUES].flatMap(([kind, queues]) =>
      queues.includes(this.#name) ? [mirroredKind(kind)] : [],
    );
    return mayAll(
      this.#caller,
      [...MIRRORED_KINDS, ...optIn].map((kind) => ({ verb: "list", kind, namespace: "" })),
    );
  }

  #asJob({ key, count, message, at }: Failure): Job {
    const id = FAILED + Buffer.from(keyText(key)).toString("base64url");
    const times = { timestamp: at, processedOn: at, finishedOn: at };
    const facts = { id, name: "run", data: key, opts: {}, progress: 0, returnvalue: null, ...times };
    const job: Omit<QueueJob, "promote" | "remove"> = {
      ...facts,
      retry: () => this.runNow(key),
      getState: async () => "failed",
      toJSON: () => ({ ...facts, attemptsMade: count, failedReason: message, stacktrace: [message] }),
    };
    return job as Job;
  }
}
