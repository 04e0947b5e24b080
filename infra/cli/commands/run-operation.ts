import { setTimeout as sleep } from "node:timers/promises";
import type { NewOperation } from "../../../shared/api/new-operations.ts";
import { listEvents } from "../../../shared/api/operation-events.ts";
import { hasEnded, operationDetail } from "../../../shared/api/operation-view.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { isNotFound, KubeError, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { stopSignal } from "../processes/stop-signal.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import type { KubeOptions, Session } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { type Progress, shareIn, withProgress } from "../terminal/progress.ts";
import { showSeconds } from "../terminal/text.ts";

export interface OperationOptions extends KubeOptions {
  name?: string;
  dryRun?: boolean;
  yes?: boolean;
  wait: boolean;
  timeout?: number;
}

export interface Hooks {
  /** Runs before the object is created, but not for --dry-run. */
  before?(): Promise<void>;
  /** Runs once the object exists, also with --no-wait. */
  after?(created: KubeObject): Promise<void>;
  /** The end for people, in place of the operation's message. */
  describe?(ended: KubeObject): string[] | undefined;
  /** Where it waits for its user: what to say, in place of following it further. */
  paused?(object: KubeObject): string[] | undefined;
}

export const POLL_MS = 500;
const NO_WORKER_MS = 20_000;
const OUTAGE_MS = 120_000;

/** The process's signals are one, however many operations a command follows. */
let interruption: AbortSignal | undefined;

/** Creates an operation's object and follows it to its end. Leaving early does not stop it. */
export async function runOperation(
  session: Session,
  { kind, object }: NewOperation,
  options: OperationOptions,
  hooks: Hooks = {},
): Promise<ExitCode> {
  if (options.dryRun) {
    remark("A dry run: nothing was changed. This is the object that would be created.");
    await show(object, options);
    return EXIT.ok;
  }
  await hooks.before?.();
  const created = await createOperation(session, { kind, object });
  await hooks.after?.(created);

  return followOperation(session, created, options, hooks);
}

/** `deed` is what was just done to the object. */
export async function followOperation(
  session: Session,
  created: KubeObject,
  options: OperationOptions,
  hooks: Hooks,
  deed = "created",
): Promise<ExitCode> {
  if (!options.wait) {
    await show(operationDetail(created), options, () => print(`${referenceTo(created)} ${deed}`));
    return EXIT.ok;
  }
  const last = await awaitEnd(session, created, options, { deed, paused: hooks.paused });
  const view = operationDetail(last);
  const paused = hooks.paused?.(last);
  if (paused) return show(view, options, () => print(...paused)).then(() => EXIT.ok);
  await show(view, options, () => {
    if (hasEnded(view)) print(...(hooks.describe?.(last) ?? [`${view.phase}: ${view.message}`]));
  });
  return exitCodeAfter(session, last);
}

export function createOperation(session: Session, { kind, object }: NewOperation): Promise<KubeObject> {
  return session.kube.create(kind, object).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
    throw new Refusal(
      "NotInstalled",
      `Cannot create a ${kind.kind}: ${error.message}. Run \`${session.command("doctor")}\`.`,
    );
  });
}

/** The object once it has ended, the timeout has passed, or the user has pressed Ctrl-C. */
export function awaitEnd(
  session: Session,
  created: KubeObject,
  { timeout }: OperationOptions,
  { deed = "created", paused }: Pick<Hooks, "paused"> & { deed?: string } = {},
): Promise<KubeObject> {
  remark(`${referenceTo(created)} ${deed}`);
  interruption ??= stopSignal();
  const signal = interruption;
  return withProgress((progress) => follow(session, created, progress, signal, paused, timeout));
}

function referenceTo({ kind, metadata }: KubeObject): string {
  return `${kind.toLowerCase()}.refloat.dev/${metadata.name}`;
}

export function exitCodeAfter(session: Session, last: KubeObject): ExitCode {
  const [view, reference] = [operationDetail(last), referenceTo(last)];
  if (view.phase === "Succeeded") return EXIT.ok;
  if (view.phase === "Failed") {
    remark(`${reference} failed. For its steps and Events: ${session.command("logs", view.name)}`);
    return EXIT.failed;
  }
  remark(`${reference} goes on. To follow it: ${session.command("logs", view.name, "-f")}`);
  return interruption?.aborted ? EXIT.interrupted : EXIT.stillRunning;
}

/** The object as it is now. */
export async function reread({ kube }: Session, object: KubeObject): Promise<KubeObject> {
  const current = await kube.get(kindOf(object), object.metadata);
  if (current?.metadata.uid === object.metadata.uid) return current;
  throw new KubeError(410, `${object.kind} ${object.metadata.name} was deleted before it was seen to end.`);
}

async function follow(
  session: Session,
  created: KubeObject,
  progress: Progress,
  signal: AbortSignal,
  paused: Hooks["paused"],
  timeoutMs = Number.POSITIVE_INFINITY,
): Promise<KubeObject> {
  const started = Date.now();
  let [object, seenAt, stepsShown, hinted] = [created, started, 0, false];
  for (;;) {
    const view = operationDetail(object);
    const past = view.steps.filter(({ state }) => state === "done" || state === "failed");
    for (const { state, title, seconds = 0 } of past.slice(stepsShown))
      progress.note(`  ${state.padEnd(6)} ${title} (${showSeconds(seconds)})`);
    stepsShown = past.length;
    if (hasEnded(view) || paused?.(object) || signal.aborted || Date.now() - started >= timeoutMs) return object;
    if (view.phase === "Pending" && !hinted && Date.now() - started > NO_WORKER_MS) {
      const fault = (await listEvents(session.kube, object).catch(() => [])).findLast(({ type }) => type === "Warning");
      progress.note(
        fault?.message ?? `No worker has taken it up yet. \`${session.command("doctor")}\` looks for the cause.`,
      );
      hinted = true;
    }
    progress.update(view.message, (past.length + shareIn(view.message)) / Math.max(1, view.steps.length));
    await sleep(POLL_MS);
    try {
      object = await reread(session, object);
      seenAt = Date.now();
    } catch (error) {
      // The operation outlasts a restart of the API server, so its watcher should too.
      if (error instanceof KubeError && error.status === 410) throw new Error(error.message);
      if ((error instanceof KubeError && error.status < 429) || Date.now() - seenAt > OUTAGE_MS) throw error;
      progress.update(messageOf(error));
    }
  }
}
