import { createHash } from "node:crypto";
import type { z } from "zod";
import { messageOf, Refusal } from "../../shared/errors.ts";
import { recordEvent } from "../../shared/kube/events.ts";
import { isConflict, type Kind, type KubeObject } from "../../shared/kube/kube-client.ts";
import { timeOf } from "../../shared/kube/server-clock.ts";
import type { QueueName, Reconcile, RunResult } from "../../shared/queue/work-key.ts";
import { CLEANUP_FINALIZER } from "../../shared/resources/annotations.ts";
import { twinsOf } from "../../shared/resources/operations/operation-kinds.ts";
import { END, type OperationProgress } from "../../shared/resources/operations/progress.ts";
import { briefly, refuseCrowded } from "./annotation-room.ts";
import { inOneNamespace } from "./one-namespace.ts";
import { ProgressRecord } from "./progress-record.ts";
import { Run, type Services } from "./run.ts";
import { fail, OperationRun, type Outcome, REFUSED_SECRETS, type Step } from "./step.ts";

/** Where an operation stands, for its kind to put into its own status fields. */
export type Standing =
  | { phase: "working"; state: string; reason: string; message: string }
  | { phase: "succeeded" }
  | { phase: "failed"; reason: string; message: string };

/** The steps of one mode of an operation, such as a restore of tables. */
export interface Mode<T extends KubeObject, Notes> {
  steps: Step<T, Notes>[];
  /** Run after any step fails. If an undo step fails too, the rest are skipped and its message is added. */
  undo: Step<T, Notes>[];
  /** Run last, after success and failure alike. */
  close: Step<T, Notes>[];
}

export interface Operation<T extends KubeObject, Notes> {
  /** The kind's twin, which has the same schema under Refloat's or upstream's group, is served as well. */
  kind: Kind<T>;
  queue: QueueName;
  notes: z.ZodObject & z.ZodType<Notes>;
  /** Keeps the progress record as long as the object, for other operations that read its notes after it has ended. */
  keepsRecord?: boolean;
  /** The modes by name. `modeOf` is asked again after each step. */
  modes: Record<string, Mode<T, Notes>>;
  modeOf(run: { object: T; notes: Partial<Notes> }): string;
  /** Shown at once on a new object, before the first step has anything to say. */
  opening?: string;
  isFinal(object: T): boolean;
  status(run: OperationRun<T, Notes>, standing: Standing): T["status"];
  /** The closing Event's message after a success. */
  summary(run: OperationRun<T, Notes>): string;
  /** Runs on every reconcile of an operation that has ended, or that was deleted before it began. */
  afterwards?(run: Run<T>): Promise<RunResult>;
}

type Place = Pick<OperationProgress, "step" | "since" | "cancellable" | "ahead">;

const DEFAULT_RECHECK_MS = 2000;
const LONGEST_BACKOFF_MS = 30_000;
/** Longer than any pause between two runs of a waiting step. */
const UNATTENDED_SECONDS = 120;
/** Deadlines that follow progress are of hours, so this is often enough to write it down. */
const ADVANCE_EVERY_MS = 600_000;

/** The one place that turns steps' outcomes into status, Events and the next run. */
export function operation<T extends KubeObject, Notes>(
  definition: Operation<T, Notes>,
): (services: Services) => Reconcile {
  return (services) => async (key) => {
    const kind = twinsOf(definition.kind).find((twin) => twin.kind === key.kind) ?? definition.kind;
    const object = await services.kube.get(kind, key);
    try {
      if (object) {
        const kube = inOneNamespace(services.kube, key.namespace);
        return await reconcile({ ...definition, kind }, { ...services, kube }, object);
      }
      await (await ProgressRecord.read(services.kube, kind.kind, key)).remove();
      return {};
    } catch (error) {
      if (isConflict(error)) return { recheckMs: 0 };
      if (!object) throw error;
      // The fault is reported as an Event, since writing the status may be what failed.
      const message = briefly(`Retrying after a fault: ${messageOf(error)}`);
      const once = createHash("sha256").update(message).digest("hex").slice(0, 12);
      await recordEvent(services.kube, object, { type: "Warning", reason: "Retrying", message, once }, services.log);
      throw error;
    }
  };
}

async function reconcile<T extends KubeObject, Notes>(
  definition: Operation<T, Notes>,
  services: Services,
  object: T,
): Promise<RunResult> {
  const record = definition.isFinal(object) ? undefined : await ProgressRecord.open(services.kube, object);
  const stored = record?.progressOf(object);
  if (!record || (!stored && object.metadata.deletionTimestamp)) {
    const ended = new Run(services, definition.kind, object);
    await dropFinalizer(ended);
    // `afterwards` may write a status, and a status without a record would make the annotation trusted.
    if (!object.status && object.metadata.deletionTimestamp && definition.afterwards) {
      const empty = await ProgressRecord.read(services.kube, object.kind, object.metadata);
      if (!empty.isOf(object)) await empty.write(object);
    }
    return (await definition.afterwards?.(ended)) ?? {};
  }
  const { steps } = definition.modes[definition.modeOf({ object, notes: {} })] as Mode<T, Notes>;
  const first = { uid: object.metadata.uid, ...placeAt(steps, timeOf(services.kube)), notes: {} };
  const run = new OperationRun<T, Notes>(services, definition, object, { record, progress: stored ?? first });
  const crowding = stored ? undefined : refuseCrowded(object);
  if (crowding) {
    run.progress = { ...run.progress, step: END, failure: { step: first.step, ...crowding } };
    await record.write(object, JSON.stringify(run.progress));
    await finish(definition, run);
    return {};
  }
  if (stored && !record.matches(object)) await run.saveProgress({});
  const finalizers = object.metadata.finalizers ?? [];
  if (!object.metadata.deletionTimestamp && !(stored && finalizers.includes(CLEANUP_FINALIZER))) {
    await run.saveProgress({}, [...new Set([...finalizers, CLEANUP_FINALIZER])]);
  }

  if (!object.status && definition.opening) await showOpening(definition, run, definition.opening, steps[0]?.state);

  while (run.progress.step !== END) {
    const { step } = locate(definition, run);
    const outcome = await attempt(step, run);
    if (outcome.next === "wait") {
      await showWait(definition, run, step, outcome);
      return { recheckMs: outcome.recheckMs ?? DEFAULT_RECHECK_MS };
    }
    await advance(locate(definition, run), run, outcome);
  }
  await finish(definition, run);
  return {};
}

/** The present step, in the run's mode. Another mode has it if the object was edited into this one midway. */
function locate<T extends KubeObject, Notes>(
  { modes, modeOf }: Operation<T, Notes>,
  run: OperationRun<T, Notes>,
): Mode<T, Notes> & { step: Step<T, Notes> } {
  for (const mode of [modes[modeOf(run)] as Mode<T, Notes>, ...Object.values(modes)]) {
    const step = [...mode.steps, ...mode.undo, ...mode.close].find(({ name }) => name === run.progress.step);
    if (step) return { ...mode, step };
  }
  throw new Error(`This release does not know the step "${run.progress.step}"`);
}

async function showOpening<T extends KubeObject, Notes>(
  definition: Operation<T, Notes>,
  run: OperationRun<T, Notes>,
  message: string,
  state = "",
): Promise<void> {
  await run.setStatus(definition.status(run, { phase: "working", state, reason: "Starting", message }));
  await run.event({ type: "Normal", reason: "Starting", message });
}

async function attempt<T extends KubeObject, Notes>(
  step: Step<T, Notes>,
  run: OperationRun<T, Notes>,
): Promise<Outcome> {
  if (step.cancellable && run.object.metadata.deletionTimestamp) {
    return fail("Cancelled", "The object was deleted before the operation ended.");
  }
  let outcome: Outcome;
  try {
    outcome = await step.run(run).catch((error) => {
      if (error instanceof Refusal && REFUSED_SECRETS.includes(error.reason)) return step.run(run);
      throw error;
    });
  } catch (error) {
    if (isConflict(error)) throw error;
    if (error instanceof Refusal) return fail(error.reason, error.message);
    // The pause grows with the time spent in the step, so back-off needs no counter.
    const recheckMs = Math.min(LONGEST_BACKOFF_MS, 500 + run.secondsInStep * 250);
    outcome = {
      next: "wait",
      reason: "Retrying",
      message: briefly(`Retrying after a fault: ${messageOf(error)}`),
      recheckMs,
      warning: true,
    };
  }
  const deadline = typeof step.deadlineSeconds === "number" ? step.deadlineSeconds : step.deadlineSeconds(run);
  const follows = typeof step.followsProgress === "function" ? step.followsProgress(run) : step.followsProgress;
  if (follows && outcome.next === "wait" && !outcome.warning) await noteAdvance(run, outcome.message);
  const advancedAt = follows ? run.progress.advanced?.at : undefined;
  const seconds = advancedAt
    ? Math.min(run.secondsInStep, (run.now - Date.parse(advancedAt)) / 1000)
    : run.secondsInStep;
  if (outcome.next !== "wait" || seconds <= deadline) return outcome;
  if (seconds <= deadline + UNATTENDED_SECONDS)
    return fail(
      "DeadlineExceeded",
      `Gave up after ${deadline} s${follows ? " without progress" : ""}. ${outcome.message}`,
    );
  // No worker ran when the deadline passed, so the step has not had its time.
  await run.saveProgress({ since: new Date(run.now).toISOString() });
  return outcome;
}

async function noteAdvance<T extends KubeObject, Notes>(run: OperationRun<T, Notes>, message: string): Promise<void> {
  const { advanced, since } = run.progress;
  if (message === advanced?.message || run.now - Date.parse(advanced?.at ?? since) < ADVANCE_EVERY_MS) return;
  await run.saveProgress({ advanced: { message, at: new Date(run.now).toISOString() } });
}

async function showWait<T extends KubeObject, Notes>(
  definition: Operation<T, Notes>,
  run: OperationRun<T, Notes>,
  step: Step<T, Notes>,
  { reason, message, warning }: Extract<Outcome, { next: "wait" }>,
): Promise<void> {
  const { failure, announced } = run.progress;
  const shown = failure ? `${failure.message} ${message}` : message;
  await run.setStatus(definition.status(run, { phase: "working", state: step.state, reason, message: shown }));
  if (announced === reason) return;
  await run.saveProgress({ announced: reason });
  await run.event({ type: warning || failure ? "Warning" : "Normal", reason, message: shown });
}

async function advance<T extends KubeObject, Notes>(
  { steps, undo, close, step }: Mode<T, Notes> & { step: Step<T, Notes> },
  run: OperationRun<T, Notes>,
  outcome: Exclude<Outcome, { next: "wait" }>,
): Promise<void> {
  const after = (list: Step<T, Notes>[]): Step<T, Notes>[] => list.slice(list.indexOf(step) + 1);
  let { failure, warning } = run.progress;
  let rest = after(close);
  if (steps.includes(step)) rest = [...(outcome.next === "fail" ? undo : after(steps)), ...close];
  if (undo.includes(step)) rest = [...(outcome.next === "fail" ? [] : after(undo)), ...close];

  if (outcome.next === "fail") {
    const { reason, message } = outcome;
    if (failure)
      failure = failure.message.includes(message) ? failure : { ...failure, message: `${failure.message} ${message}` };
    else if (!close.includes(step)) failure = { step: step.name, reason, message };
    else {
      // Tidying up after a success cannot make it a failure.
      if (!warning?.includes(message)) warning = warning ? `${warning} ${message}` : message;
      await run.event({ type: "Warning", reason, message });
    }
  }
  run.progress = { ...run.progress, failure, warning };
  const next = rest.findIndex((candidate) => !candidate.skip?.(run));
  const ended = { step: step.name, seconds: run.secondsInStep, failed: outcome.next === "fail" || undefined };
  await run.saveProgress({
    ...placeAt(next < 0 ? [] : rest.slice(next), run.now, run),
    past: [...(run.progress.past ?? []), ended],
    retry: undefined,
    announced: undefined,
    advanced: undefined,
  });
}

/** The progress fields for starting the first of these steps. `ahead` lists only the steps that are sure to run. */
function placeAt<T extends KubeObject, Notes>(
  [step, ...rest]: Step<T, Notes>[],
  now: number,
  run?: OperationRun<T, Notes>,
): Place {
  const ahead = rest.filter(({ skip, foreseen }) => !skip || (foreseen && run && !skip(run))).map(({ name }) => name);
  return { step: step?.name ?? END, since: new Date(now).toISOString(), cancellable: step?.cancellable, ahead };
}

async function finish<T extends KubeObject, Notes>(
  definition: Operation<T, Notes>,
  run: OperationRun<T, Notes>,
): Promise<void> {
  const { failure } = run.progress;
  const status = definition.status(run, failure ? { phase: "failed", ...failure } : { phase: "succeeded" });
  // The Event goes first, so that whoever sees the final state also finds it.
  if (failure) await run.event({ type: "Warning", reason: failure.reason, message: failure.message, once: END });
  else await run.event({ type: "Normal", reason: "Succeeded", message: definition.summary(run), once: END });
  await run.setStatus(status);
  if (!definition.keepsRecord) await run.record.remove();
  await dropFinalizer(run);
}

async function dropFinalizer<T extends KubeObject>(run: Run<T>): Promise<void> {
  const finalizers = run.object.metadata.finalizers ?? [];
  if (finalizers.includes(CLEANUP_FINALIZER)) {
    await run.patchMetadata({ finalizers: finalizers.filter((name) => name !== CLEANUP_FINALIZER) });
  }
}
