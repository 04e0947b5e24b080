import { Refusal } from "../../shared/errors.ts";
import type { EventNote } from "../../shared/kube/events.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import type { Run } from "../runtime/run.ts";
import type { MembersView } from "./host.ts";
import type { Ending } from "./pxc/cluster/take-turns.ts";

export type ClusterState = "initializing" | "ready" | "stopping" | "paused" | "error";

/** What a cluster's members add up to, whatever the engine. */
export interface Verdict {
  state: ClusterState;
  reason: string;
  /** Each cause of not being ready. */
  problems: string[];
}

/** With no member ready, this many crashes of one member are no longer a slow start. */
const CRASH_LOOP = 3;

/** An idle cluster is still rechecked, since a server that hangs sends no event. */
export const RECHECK_MS: Record<ClusterState, number> = {
  initializing: 250,
  stopping: 250,
  error: 2000,
  ready: 10_000,
  paused: 60_000,
};
export const RELEASE_RECHECK_MS = 250;

const SUMMARIES: Record<ClusterState, string> = {
  initializing: "The cluster is not ready yet.",
  ready: "The cluster answers queries.",
  stopping: "The cluster is stopping.",
  paused: "The cluster has stopped. Its data is kept.",
  error: "The cluster cannot run as its spec asks.",
};

export function judge({ members, wanted }: MembersView, refusal?: Refusal): Verdict {
  if (refusal) return { state: "error", reason: refusal.reason, problems: [refusal.message] };
  const problems = members.flatMap(({ name, ready, problem }) => (!ready && problem ? [`${name}: ${problem}`] : []));
  if (wanted === 0 && members.length > 0) return { state: "stopping", reason: "Stopping", problems };
  if (wanted === 0) return { state: "paused", reason: "Paused", problems: [] };
  const ready = members.filter((member) => member.ready).length;
  if (ready === wanted && members.length === wanted) return { state: "ready", reason: "Ready", problems: [] };
  const crashing = ready === 0 && members.some((member) => member.crashes >= CRASH_LOOP);
  return crashing
    ? { state: "error", reason: "CrashLoop", problems }
    : { state: "initializing", reason: "Initializing", problems };
}

/** The members' verdict, with what the capabilities found. A pause is shown even if a capability has refused. */
export function judgeWhole(members: Verdict, endings: Ending[]): Verdict {
  const refusals = endings.flatMap(({ refusal }) => refusal ?? []);
  const pending = endings.flatMap((ending) => ending.pending ?? []);
  const notes = endings.flatMap((ending) => ending.notes ?? []);
  const causes = [...refusals.map(({ message }) => message), ...members.problems, ...pending];
  const problems = [...new Set([...causes, ...notes])];
  if (members.state === "paused" && pending.length > 0) return { state: "stopping", reason: "Stopping", problems };
  if (members.state !== "ready" && members.state !== "initializing") return { ...members, problems };
  if (refusals[0]) return { state: "error", reason: refusals[0].reason, problems };
  return pending.length > 0 ? { state: "initializing", reason: "Initializing", problems } : { ...members, problems };
}

export function isIdle({ state }: Verdict): boolean {
  return state === "ready" || state === "paused";
}

export function describe({ state, problems }: Verdict): string {
  return problems.join(" ") || SUMMARIES[state];
}

export function transitionEvent(verdict: Verdict): EventNote {
  return { type: verdict.state === "error" ? "Warning" : "Normal", reason: verdict.reason, message: describe(verdict) };
}

/** Runs `ensure`. If it refuses, the members are observed as they are, and the Refusal goes into the verdict. */
export async function ensureOrObserve(
  ensure: () => Promise<MembersView>,
  observe: () => Promise<MembersView>,
): Promise<{ view: MembersView; verdict: Verdict }> {
  try {
    const view = await ensure();
    return { view, verdict: judge(view) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const view = await observe();
    return { view, verdict: judge(view, error) };
  }
}

export async function recordWarnings<T extends KubeObject>(
  run: Run<T>,
  view: Pick<MembersView, "warnings">,
  specChanged: boolean,
): Promise<void> {
  for (const warning of view.warnings ?? []) {
    if (specChanged || warning.once) await run.event({ type: "Warning", ...warning });
  }
}
