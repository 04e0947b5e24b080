import type { z } from "zod";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { timeOf } from "../../shared/kube/server-clock.ts";
import type { QueueName } from "../../shared/queue/work-key.ts";
import { PROGRESS } from "../../shared/resources/annotations.ts";
import type { OperationProgress } from "../../shared/resources/operations/progress.ts";
import { briefly, refuseLongNotes } from "./annotation-room.ts";
import type { ProgressRecord } from "./progress-record.ts";
import { Run, type Services } from "./run.ts";

export type Outcome =
  | { next: "continue" }
  | { next: "wait"; reason: string; message: string; recheckMs?: number; warning?: boolean }
  | { next: "fail"; reason: string; message: string };

/** Secrets are read at the start, so a step or task that fails for these reasons is retried once, for a rotation. */
export const REFUSED_SECRETS = ["CredentialsRefused", "AccessDenied", "CertificateRefused"];

export const CONTINUE: Outcome = { next: "continue" };

export function wait(reason: string, message: string, recheckMs?: number): Outcome {
  return { next: "wait", reason, message: briefly(message), recheckMs };
}

export function fail(reason: string, message: string): Outcome {
  return { next: "fail", reason, message: briefly(message) };
}

/** A step may run any number of times. Throwing a Refusal fails it; any other error is retried. */
export interface Step<T extends KubeObject, Notes> {
  /** Stored on objects in flight and part of task names, so it must not change between releases. */
  name: string;
  /** What status shows meanwhile: a `state`, or a condition's reason. */
  state: string;
  /** How long the step may go on waiting or retrying before it fails. */
  deadlineSeconds: number | ((run: OperationRun<T, Notes>) => number);
  /** The deadline counts from when the step last had news, so it bounds a standstill and not the work. */
  followsProgress?: boolean | ((run: OperationRun<T, Notes>) => boolean);
  /** Deleting the object in this step cancels the operation. In any other, it runs to its end first. */
  cancellable?: boolean;
  /** Leaves the step out, without a trace in status. */
  skip?(run: OperationRun<T, Notes>): boolean;
  /** The result of `skip` is fixed once the first step has ended, so the step can be listed as upcoming. */
  foreseen?: boolean;
  run(run: OperationRun<T, Notes>): Promise<Outcome>;
}

/** A run over an operation: an object that goes through steps once and then ends. */
export class OperationRun<T extends KubeObject, Notes> extends Run<T> {
  readonly queue: QueueName;
  readonly record: ProgressRecord;
  readonly #notes: z.ZodObject;
  progress: OperationProgress;

  constructor(
    services: Services,
    definition: { kind: Kind<T>; queue: QueueName; notes: z.ZodObject },
    object: T,
    { record, progress }: { record: ProgressRecord; progress: OperationProgress },
  ) {
    super(services, definition.kind, object);
    this.queue = definition.queue;
    this.record = record;
    this.#notes = definition.notes;
    this.progress = progress;
    this.#check(progress.notes);
  }

  /** Each note may be missing, since steps write them one by one. */
  #check(notes: Record<string, unknown>): void {
    for (const [name, value] of Object.entries(notes)) {
      const issue = value === undefined ? undefined : this.#notes.shape[name]?.safeParse(value).error?.issues[0];
      if (issue)
        throw new Error(`The note ${[name, ...issue.path].join(".")} of its progress is wrong: ${issue.message}`);
    }
  }

  /** What earlier steps wrote down for later ones. Never a secret. */
  get notes(): Partial<Notes> {
    return this.progress.notes as Partial<Notes>;
  }

  /** A note that an earlier step is known to have written. */
  noted<K extends keyof Notes & string>(name: K): NonNullable<Notes[K]> {
    const value = this.notes[name];
    if (value === undefined || value === null) throw new Error(`Its progress has lost the note "${name}"`);
    return value as NonNullable<Notes[K]>;
  }

  /** `KIND/NAME`, as a database's annotations name this operation. */
  get reference(): string {
    return `${this.object.kind}/${this.object.metadata.name}`;
  }

  /** The time, checked against the API server's: workers whose clocks may differ start and time the same step. */
  get now(): number {
    return timeOf(this.services.kube);
  }

  get secondsInStep(): number {
    return (this.now - Date.parse(this.progress.since)) / 1000;
  }

  /** The notes are stored before this returns, so note an intent first and act on it second. */
  async note(notes: Partial<Notes>): Promise<void> {
    const all = { ...this.progress.notes, ...notes };
    this.#check(notes);
    refuseLongNotes(all);
    await this.saveProgress({ notes: all });
  }

  async saveProgress(change: Partial<OperationProgress>, finalizers?: string[]): Promise<void> {
    const progress = { ...this.progress, ...change };
    const text = JSON.stringify(progress);
    if (finalizers || text !== this.object.metadata.annotations?.[PROGRESS] || !this.record.matches(this.object)) {
      // The object goes first: its conflict is how a run learns that it was cancelled meanwhile.
      await this.patchMetadata({ annotations: { [PROGRESS]: text }, finalizers });
      await this.record.write(this.object, text);
    }
    this.progress = progress;
  }
}
