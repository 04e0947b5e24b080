import { createHash } from "node:crypto";
import { Refusal } from "../../shared/errors.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { ownerReference } from "../../shared/kube/owner.ts";
import type { OperationProgress } from "../../shared/resources/operations/progress.ts";
import { backoffMs } from "../../shared/time/backoff.ts";
import type { Actions } from "../agent/protocol/tasks.ts";
import type { Task, TaskStatus } from "../platform/platform.ts";
import { CONTINUE, fail, type OperationRun, type Outcome, REFUSED_SECRETS, type Step, wait } from "./step.ts";

type InputOf<A extends keyof Actions> = Parameters<Actions[A]>[0];
type ResultOf<A extends keyof Actions> = Awaited<ReturnType<Actions[A]>>;

export interface TaskRequest<A extends keyof Actions> {
  action: A;
  /** Shown until the task reports progress of its own. */
  doing: string;
  /** Called only when a task has to be started. It may return a wait instead. */
  prepare(): Promise<TaskPlan<A> | Outcome>;
  /** Called while the task runs. With an outcome, the step ends without waiting for it. */
  running?(task: string, status: Extract<TaskStatus, { state: "running" }>): Promise<Outcome | undefined>;
  /** Called with the result. By default the step continues. */
  done?(result: ResultOf<A>): Promise<Outcome>;
  /** How many times the task is retried after it was killed or met a transient fault. */
  retries?: number;
  /** How long a task may stay unscheduled or without its image. */
  pendingSeconds?: number;
  /** Called before the step fails, if none of its tasks ever ran: there is then nothing to clean up. */
  neverStarted?(): Promise<void>;
  /** Starts the task's name. The default is the step's name. */
  prefix?: string;
  /** For a task that outlasts its step: where its attempts are counted, which is otherwise with the step. */
  attempts?: { retry?: Retry; save(retry: Retry): Promise<void> };
}

export type Retry = NonNullable<OperationProgress["retry"]>;

export type TaskPlan<A extends keyof Actions> = Pick<
  Task,
  "database" | "member" | "instance" | "claimName" | "scratch" | "apart" | "pod"
> & {
  input: InputOf<A>;
};

const DEFAULT_RETRIES = 5;
const DEFAULT_PENDING_SECONDS = 1200;
const PROGRESS_RECHECK_MS = 1000;

/** Drives the one task of the current step. Its name is fixed by the step and the attempt, so it never runs twice at once. */
export async function runTask<T extends KubeObject, Notes, A extends keyof Actions>(
  run: OperationRun<T, Notes>,
  request: TaskRequest<A>,
): Promise<Outcome> {
  const { tasks } = run.services.platform;
  const { step } = run.progress;
  const { retry, save } = request.attempts ?? {
    retry: run.progress.retry,
    save: (next: Retry) => run.saveProgress({ retry: next }),
  };
  const attempt = retry?.count ?? 0;
  const id = { namespace: run.object.metadata.namespace, name: taskName(request.prefix ?? step, run.object, attempt) };
  const working = (message: string, reason = reasonFor(step)): Outcome =>
    wait(
      reason,
      retry ? `${message} (Attempt ${attempt + 1}; the last one ended with: ${retry.cause})` : message,
      PROGRESS_RECHECK_MS,
    );

  const status = await tasks.status(id);
  switch (status.state) {
    case "missing": {
      const pauseMs = retry ? Date.parse(retry.notBefore) - run.now : 0;
      if (retry && pauseMs > 0) return retrying(retry.cause, pauseMs);
      const plan = await request.prepare();
      if ("next" in plan) return plan;
      const wake = {
        queue: run.queue,
        key: { kind: run.object.kind, namespace: id.namespace, name: run.object.metadata.name },
      };
      // A write with this run's resourceVersion fences off a worker that was frozen and replaced.
      await run.patchMetadata({});
      try {
        await tasks.start({ ...id, ...plan, action: request.action, owner: ownerReference(run.object), wake });
      } catch (error) {
        if (error instanceof Refusal && attempt === 0) await request.neverStarted?.();
        throw error;
      }
      return working(request.doing);
    }
    case "pending": {
      const limit = request.pendingSeconds ?? DEFAULT_PENDING_SECONDS;
      const late = run.now - status.since.getTime() > limit * 1000;
      if (!late) return wait(status.reason, status.message, PROGRESS_RECHECK_MS);
      if (attempt === 0) await request.neverStarted?.();
      return fail(status.reason, `Task ${id.name} did not start within ${limit} s. ${status.message}`);
    }
    case "running":
      return (
        (await request.running?.(id.name, status)) ??
        working(status.progress?.message ?? request.doing, status.progress?.reason)
      );
    case "succeeded":
      return request.done?.(status.result as ResultOf<A>) ?? CONTINUE;
    case "failed": {
      if (status.neverRan && attempt === 0) await request.neverStarted?.();
      // Giving up during a rollback would leave the database down, so it waits for disk space until the deadline.
      const awaitsRoom = status.reason === "NoSpace" && run.progress.failure !== undefined;
      const mayBeRotated = REFUSED_SECRETS.includes(status.reason) && retry?.reason !== status.reason;
      // The previous attempt's failure may be the true cause, so the message includes it.
      const before = retry?.reason && retry.reason !== status.reason ? ` The attempt before it: ${retry.cause}` : "";
      if (status.lasting && !awaitsRoom && !mayBeRotated) return fail(status.reason, status.message + before);
      if (!status.lasting && attempt >= (request.retries ?? DEFAULT_RETRIES))
        return fail(status.reason, `Gave up after ${attempt + 1} attempts. ${status.message}`);
      const pauseMs = backoffMs(attempt + 1, 1000, 60_000);
      const notBefore = new Date(run.now + pauseMs).toISOString();
      await save({ count: attempt + 1, notBefore, cause: status.message, reason: status.reason });
      return retrying(status.message, pauseMs);
    }
  }
}

/** A step that stops the operation's tasks and waits until none is left. */
export function removeTasks<T extends KubeObject, Notes>(name: string, state: string): Step<T, Notes> {
  return {
    name,
    state,
    deadlineSeconds: 600,
    async run({ services, object }) {
      const gone = await services.platform.tasks.removeAll(object.metadata.namespace, object.metadata.uid);
      return gone ? CONTINUE : wait("RemovingTasks", "Waiting for its tasks to stop.", 200);
    },
  };
}

/** Short enough for a Job and its pod. The hash keeps apart long names, and objects that reuse a name. */
function taskName(prefix: string, { metadata }: KubeObject, attempt: number): string {
  const readable = `${prefix}-${metadata.name}`.replaceAll(".", "-").slice(0, 44).replace(/-+$/, "");
  const hash = createHash("sha256").update(`${metadata.uid}/${prefix}`).digest("hex").slice(0, 8);
  return `${readable}-${hash}-${attempt}`;
}

function retrying(cause: string, recheckMs: number): Outcome {
  return { next: "wait", reason: "Retrying", message: `Retrying after a fault: ${cause}`, recheckMs, warning: true };
}

function reasonFor(step: string): string {
  return step.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());
}
