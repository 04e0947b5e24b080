import { poll } from "../../infra/stack/poll.ts";
import { messageOf } from "../../shared/errors.ts";
import { type Condition, findCondition } from "../../shared/kube/conditions.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { CLEANUP_FINALIZER } from "../../shared/resources/annotations.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { diceFor } from "./dice.ts";
import type { Fault, Target } from "./kinds/fault.ts";
import { DEADLINE_MS } from "./kinds/fault.ts";
import type { Plan } from "./plan.ts";
import type { Rig } from "./rig/rig.ts";
import type { Site } from "./rig/site.ts";
import { Underway } from "./underway.ts";

export const PROMISES = {
  restores: "A backup marked Succeeded restores",
  copy: "A whole copy of the data exists at all times",
  truth: "Status tells the truth, and nothing is left over",
};

export type PromiseName = keyof typeof PROMISES;

/** How an operation ended. One that was deleted may have gone before it said anything. */
export interface Ending {
  state: "Succeeded" | "Failed" | "Unknown";
  message: string;
  object?: KubeObject;
  isGone: boolean;
}

/** One operation under its faults, and what was found afterwards. */
export class Round {
  readonly diary: string[] = [];
  readonly broken: { promise: PromiseName; how: string }[] = [];
  /** The kinds that struck while the operation was under way. */
  readonly struck = new Set<Fault>();
  /** What else may be given as the cause of a failure. */
  readonly causes: RegExp[] = [];
  readonly endings: Ending[] = [];
  readonly operation: Underway;
  /** How many backups and snapshots were restored and compared. */
  proved = 0;

  constructor(
    readonly rig: Rig,
    readonly site: Site,
    readonly plan: Plan,
  ) {
    this.operation = new Underway(plan.operation, rig.pace);
  }

  note(text: string) {
    this.diary.push(`${new Date().toISOString()} ${text}`);
  }

  /** Does nothing without a `how`, so that it can be given a check's result. */
  broke(promise: PromiseName, how: string | undefined | false, subject = "") {
    if (!how) return;
    this.broken.push({ promise, how: subject ? `${subject}: ${how}` : how });
    this.note(`BROKEN ${subject} ${how}`);
  }

  /** Runs the operation while the planned faults strike, and returns once all of them have been healed. */
  async underFaults<T>(target: Target, operate: () => Promise<T>) {
    const { rig, site, plan, operation } = this;
    const strikes = plan.faults.map(async ({ kind, moment }) => {
      await operation.replayLimit(moment);
      if (operation.isOver) return;
      const hit = (detail = "") => {
        this.note(`FAULT ${kind.name} ${detail} (in ${operation.step})`);
        if (kind.isShared) rig.diary.push(`${new Date().toISOString()} round ${plan.round}: ${kind.name} ${detail}`);
        if (!operation.isOver) this.struck.add(kind);
        if (kind.causes) this.causes.push(kind.causes);
      };
      const dice = diceFor(plan.seed, plan.round, kind.name);
      await kind.strike({ rig, site, operation, dice, hit, ...target }).catch((error) => {
        this.broke("truth", `${kind.name} could not be injected: ${messageOf(error)}`);
      });
    });
    try {
      return await operate();
    } finally {
      operation.end();
      await Promise.all(strikes);
    }
  }

  /** Creates an operation. `ended` waits until it has reached a final state and let go of its finalizer, or is gone. */
  async start(kind: Kind, name: string, spec: object, options: { metadata?: object; onStep?: OnStep } = {}) {
    const id = this.site.id(name);
    let [object, shown, lookedAt] = [undefined as KubeObject | undefined, "", Date.now()];
    const see = (seen: KubeObject) => {
      if (Number(seen.metadata.resourceVersion) < Number(object?.metadata.resourceVersion)) return;
      object = seen;
      const { step, failure } = readProgress(seen) ?? {};
      if (!step || step === shown) return;
      shown = step;
      this.note(`${name}: ${step}`);
      options.onStep?.(step, failure !== undefined);
    };
    const stop = this.rig.mirror.follow(kind, id, see);
    await this.site.create(kind, name, spec, options.metadata);

    const ending = async (): Promise<Ending | undefined> => {
      const verdict = verdictOf(object);
      const { finalizers, deletionTimestamp } = object?.metadata ?? {};
      const looksOver = verdict.state !== "Unknown" && !finalizers?.includes(CLEANUP_FINALIZER);
      if (looksOver && !deletionTimestamp) return { ...verdict, object, isGone: false };
      if (Date.now() - lookedAt < (deletionTimestamp ? 300 : 3000)) return undefined;
      lookedAt = Date.now();
      const fresh = await this.rig.kube.get(kind, id);
      if (fresh) return void see(fresh);
      return { ...verdictOf(object), object, isGone: true };
    };
    const ended = async () => {
      try {
        const end = await poll(`${name} to end`, ending, { timeoutMs: DEADLINE_MS, intervalMs: 100 });
        this.note(`${name}: ${end.state}${end.isGone ? " and gone" : ""}. ${end.message}`);
        return end;
      } catch (error) {
        throw new Error(`${messageOf(error)} It is at ${shown}, with the status ${JSON.stringify(object?.status)}`);
      } finally {
        stop();
      }
    };
    return { ended };
  }

  /** An operation may fail only for a fault that cannot be outlasted, and must then name it. */
  judge(ending: Ending) {
    this.endings.push(ending);
    const isExplained = this.causes.some((cause) => cause.test(ending.message));
    if (ending.state === "Failed" && !isExplained)
      this.broke("truth", `It failed for no fault that struck it: ${ending.message}`);
    const isDeleted = this.plan.faults.some(({ kind }) => kind.name === "operation-deleted");
    if (ending.isGone && !isDeleted) this.broke("truth", "It vanished, though nobody deleted it.");
  }
}

type OnStep = (step: string, isFailing: boolean) => void;

function verdictOf(object: KubeObject | undefined): Pick<Ending, "state" | "message"> {
  const status = (object?.status ?? {}) as Record<string, string> & { conditions?: Condition[] };
  const upgraded = findCondition(status.conditions, "Succeeded");
  if (upgraded) return { state: upgraded.status === "True" ? "Succeeded" : "Failed", message: upgraded.message ?? "" };
  const state = status.state === "Succeeded" || status.state === "Failed" ? status.state : "Unknown";
  return { state, message: status.comments ?? status.error ?? status.message ?? "" };
}
