import { type Condition, withCondition } from "../../../shared/kube/conditions.ts";
import type { CapiCondition } from "../../../shared/resources/fleet/cluster-api.ts";

/* The conditions that Refloat sets on a Machine. */
export const HEALTH_CHECK_SUCCEEDED = "HealthCheckSucceeded";
export const OWNER_REMEDIATED = "OwnerRemediated";
/** Set on a Machine, and also on its checks. */
export const REMEDIATION_HELD = "RemediationHeld";

export type Wanted = Omit<CapiCondition, "lastTransitionTime">;

export function failing(type: string, reason: string, message: string, severity = "Warning"): Wanted {
  return { type, status: "False", severity, reason, message };
}

/** Sets each type's condition, or removes it where that is undefined. Other controllers' conditions stay. */
export function withConditions(
  conditions: CapiCondition[] = [],
  wanted: Record<string, Wanted | undefined>,
): CapiCondition[] {
  // Cluster API's shape differs from ours only in that the reason and the message may be left out.
  return Object.entries(wanted).reduce(
    (all, [type, condition]) =>
      condition ? withCondition(all, condition as Condition) : all.filter((other) => other.type !== type),
    conditions as Condition[],
  );
}
