import type { Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import { isTarget, judge, type Observed, type Verdict } from "./judge.ts";
import { type Allowance, applyLimit } from "./limit.ts";
import type { Rules, Timeout } from "./rules.ts";

/** What one check finds. */
export interface Assessment<Check> extends Allowance {
  check: Check;
  targets: { machine: Machine; verdict: Verdict }[];
  healthy: number;
}

/** What all of a cluster's checks together find of one Machine. */
export interface Case<Check> {
  machine: Machine;
  /** The worst verdict, so that two checks which disagree do not rewrite its condition in turn. */
  verdict: Verdict;
  /** The checks that find it unhealthy, and whose limits allow remediation. */
  dueFor: Check[];
  /** The longest hold of the checks that select it. */
  guard?: Timeout;
}

const WORST_FIRST: Verdict["state"][] = ["unhealthy", "pending", "waiting", "healthy"];
const rank = ({ state }: Verdict): number => WORST_FIRST.indexOf(state);

export function assess<Check extends { rules: Rules }>(
  check: Check,
  machines: readonly Machine[],
  observed: Observed,
): Assessment<Check> {
  const { rules } = check;
  const targets = machines
    .filter((machine) => isTarget(machine, rules))
    .map((machine) => ({ machine, verdict: judge(machine, rules, observed) }));
  const healthy = targets.filter(({ verdict }) => verdict.state === "healthy").length;
  return { check, targets, healthy, ...applyLimit(rules.limit, targets.length, healthy) };
}

/** The unhealthy come first, so that marking them waits for no other write. */
export function casesOf<Check extends { rules: Rules }>(assessments: readonly Assessment<Check>[]): Case<Check>[] {
  const cases = new Map<Machine, Case<Check>>();
  for (const { check, targets, allowed } of assessments) {
    const { guard } = check.rules;
    for (const { machine, verdict } of targets) {
      const known = cases.get(machine) ?? { machine, verdict, dueFor: [] };
      if (rank(verdict) < rank(known.verdict)) known.verdict = verdict;
      if (verdict.state === "unhealthy" && allowed) known.dueFor.push(check);
      if (guard && guard.ms > (known.guard?.ms ?? 0)) known.guard = guard;
      cases.set(machine, known);
    }
  }
  return [...cases.values()].sort((a, b) => rank(a.verdict) - rank(b.verdict));
}

/** The Nodes of the Machines that are unhealthy, or on their way there. */
export function suspectNodes(cases: readonly Case<unknown>[]): Set<string> {
  const suspects = cases.filter(({ verdict }) => verdict.state === "unhealthy" || verdict.state === "pending");
  return new Set(suspects.flatMap(({ machine }) => machine.status?.nodeRef?.name ?? []));
}

/** When the next verdict changes by itself. Infinity if none will. */
export function nextDeadline(assessments: readonly Assessment<unknown>[]): number {
  return assessments
    .flatMap(({ targets }) => targets)
    .reduce((next, { verdict }) => (verdict.state === "pending" ? Math.min(next, verdict.deadline) : next), Infinity);
}
