import { isDeepStrictEqual } from "node:util";
import { type Condition, findCondition } from "../../../../shared/kube/conditions.ts";
import type { KubeObject } from "../../../../shared/kube/kube-client.ts";
import {
  FULLY_APPLIED,
  type MemberStatus,
  type Target,
  type Work,
  type WorkStatus,
} from "../../../../shared/resources/fleet/resource-binding.ts";
import { isServedKind } from "../kinds.ts";
import { memberOf } from "../names.ts";
import { manifestOf } from "../works/manifest.ts";
import { healthOf } from "./health.ts";

export const APPLIED = "Applied";

export type Stated = Omit<Condition, "lastTransitionTime">;

/** Undefined until the Work has been tried as it is now. */
export function appliedCondition({ metadata, status }: Work): Condition | undefined {
  const condition = findCondition(status?.conditions, APPLIED);
  return (condition?.observedGeneration ?? metadata.generation) === metadata.generation ? condition : undefined;
}

/** What the member last reported of the Work's object, even if it cannot be reached now. */
export function lastReport(work: Work): NonNullable<WorkStatus["manifestStatuses"]>[number] | undefined {
  const manifest = manifestOf(work);
  return work.status?.manifestStatuses?.find(
    ({ identifier: { kind, name, namespace } }) =>
      kind === manifest?.kind && name === manifest.metadata.name && namespace === manifest.metadata.namespace,
  );
}

/** The manifest with that report as its status. */
export function lastSeen<T extends KubeObject>(work: Work): T | undefined {
  const report = lastReport(work);
  return report && ({ ...manifestOf(work), status: report.status } as unknown as T);
}

export function aggregate(works: readonly Work[]): MemberStatus[] {
  return works.map(memberStatus).sort((a, b) => (a.clusterName < b.clusterName ? -1 : 1));
}

function memberStatus(work: Work): MemberStatus {
  const clusterName = memberOf(work);
  const applied = appliedCondition(work);
  if (applied?.status !== "True")
    return { clusterName, applied: false, appliedMessage: applied?.message, health: "Unknown" };
  const seen = lastSeen(work);
  // Karmada, where it applies the Works, calls every kind that it does not know healthy.
  const health = seen && isServedKind(seen) ? healthOf(seen) : lastReport(work)?.health;
  return { clusterName, applied: true, status: lastReport(work)?.status, health: health ?? "Unknown" };
}

/** `excuses` says why a target's Work was not written. */
export function fullyApplied(
  targets: readonly Target[],
  members: readonly MemberStatus[],
  excuses: ReadonlyMap<string, string>,
): Stated {
  if (targets.length === 0) return notApplied("The binding has no target. Name a member in spec.clusters.");
  const byName = new Map(members.map((member) => [member.clusterName, member]));
  const missing = targets.flatMap(({ name }) => {
    const { applied, appliedMessage } = byName.get(name) ?? {};
    byName.delete(name);
    const why = excuses.get(name) ?? (applied ? undefined : appliedMessage || "Its Work has not been applied yet.");
    return why ? [`Missing in ${name}: ${why}`] : [];
  });
  const extra = [...byName.values()].filter(({ applied }) => applied);
  const problems = [...missing, ...extra.map(({ clusterName }) => `Still in ${clusterName}, which is no target.`)];
  if (problems.length > 0) return notApplied(problems.join(" "));
  const message = `Applied in ${targets.map(({ name }) => name).join(", ")}.`;
  return { type: FULLY_APPLIED, status: "True", reason: "FullyAppliedSuccess", message };
}

export function notApplied(message: string): Stated {
  return { type: FULLY_APPLIED, status: "False", reason: "FullyAppliedFailed", message };
}

/** Karmada's older CRDs prune `health` from the items of that list, which must not make each run look like a change. */
export function isStored<List extends string>(
  wanted: Partial<Record<List, { health?: string }[]>>,
  stored: Partial<Record<List, { health?: string }[]>> | undefined,
  list: List,
): boolean {
  const isPruned = !stored?.[list]?.some(({ health }) => health);
  const items = wanted[list]?.map((item) => (isPruned ? { ...item, health: undefined } : item));
  return isDeepStrictEqual(JSON.parse(JSON.stringify({ ...wanted, [list]: items })), stored);
}
