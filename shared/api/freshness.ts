import { formatTime, kubeTime } from "../format.ts";
import type { Protection } from "../resources/policy/protection.ts";
import { isLate, type Liveness, livenessOf } from "./liveness.ts";
import { hasEnded } from "./operation-view.ts";
import type { DatabaseView, OperationView } from "./views.ts";

/** Time for a worker to write what a missed tick changes. */
const REPORT_MS = 5000;

/** A database's view, with a stale verdict shown as unknown. A bad verdict does not expire. */
export function withFreshness(view: DatabaseView, liveness: Liveness, now: number): DatabaseView {
  const { protection } = view;
  if (!view.backedUp || !protection) return view;
  const { outage, workers } = liveness;
  const { look, failure } = livenessOf(liveness, view);
  const since = look?.at ?? outage?.since;
  const checkedAt = since === undefined ? undefined : kubeTime(new Date(since));
  const missed = unreportedMisses(protection, now);
  if (!outage && !failure && missed.length === 0 && !(look && isLate(look, now))) return { ...view, checkedAt };

  let cause = workers === 0 ? "No worker is running." : "Workers are not keeping up.";
  if (failure) cause = `Its check keeps failing: ${failure.replace(/\.$/, "")}.`;
  const age = since === undefined ? "It is not being checked." : `Not checked since ${formatTime(new Date(since))}.`;
  const message = [outage?.cause ?? cause, age, ...missed].join(" ");
  const stale = { ...view, checkedAt, stale: message };
  const unknown = { status: "Unknown", reason: "NotChecked", message } as const;
  return {
    ...stale,
    ...(view.health !== "critical" && { health: "unknown", problem: message }),
    protection: protection.status === "False" ? protection : { ...protection, ...unknown },
  };
}

function unreportedMisses({ schedules, problems = [] }: Protection, now: number): string[] {
  if (problems.some(({ type }) => type === "ScheduleMissed")) return [];
  return schedules.flatMap(({ name, missedAt }) =>
    missedAt && now > Date.parse(missedAt) + REPORT_MS
      ? `Schedule ${name} has missed a run: none had started by ${formatTime(new Date(missedAt))}.`
      : [],
  );
}

/** An operation's view, with the fault of Refloat's that holds it up, which no worker could write in its status. */
export function withHoldUp<View extends OperationView>(view: View, liveness: Liveness): View {
  if (hasEnded(view)) return view;
  const { failure } = livenessOf(liveness, view);
  const holdUp = failure ? `Retrying after a fault: ${failure}` : liveness.outage?.cause;
  if (!holdUp) return view;
  return {
    ...view,
    message: view.phase === "Pending" ? holdUp : `${holdUp.replace(/\.$/, "")}. Last reported: ${view.message}`,
  };
}
