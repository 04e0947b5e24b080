import { findCondition } from "../../../shared/kube/conditions.ts";
import type { EventNote } from "../../../shared/kube/events.ts";
import type { CapiCondition, Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import type { Case } from "./assess.ts";
import {
  failing,
  HEALTH_CHECK_SUCCEEDED,
  OWNER_REMEDIATED,
  REMEDIATION_HELD,
  type Wanted,
  withConditions,
} from "./conditions.ts";
import type { Hold } from "./guard.ts";
import type { Rules } from "./rules.ts";

export interface Marks {
  /** Undefined if the Machine's conditions are not the check's to change now. */
  conditions?: CapiCondition[];
  /** To record once they are written. */
  events: EventNote[];
  /** The remediation requests of the Machine's checks may be created. */
  remediate: boolean;
}

export function awaitsOwner({ status }: Machine): boolean {
  return findCondition(status?.conditions, OWNER_REMEDIATED)?.status === "False";
}

/** The conditions that a Machine should have. One that is pending keeps those that it has. */
export function marksFor({ machine, verdict, dueFor }: Case<{ rules: Rules }>, hold: Hold | undefined): Marks {
  const before = machine.status?.conditions;
  if (verdict.state === "healthy") {
    const wanted = { [HEALTH_CHECK_SUCCEEDED]: { type: HEALTH_CHECK_SUCCEEDED, status: "True" } };
    return {
      conditions: withConditions(before, { ...wanted, [REMEDIATION_HELD]: undefined }),
      events: [],
      remediate: false,
    };
  }
  if (verdict.state !== "unhealthy") return { events: [], remediate: false };

  const wanted: Record<string, Wanted> = {
    [HEALTH_CHECK_SUCCEEDED]: failing(HEALTH_CHECK_SUCCEEDED, verdict.reason, verdict.message),
  };
  const events: EventNote[] = [];
  const wasHeld = findCondition(before, REMEDIATION_HELD)?.status === "True";
  const isHeld = hold?.condition.status === "True";
  const remediate = dueFor.length > 0 && !isHeld;
  if (isHeld || (wasHeld && remediate)) {
    const condition =
      hold?.condition ?? failing(REMEDIATION_HELD, "NotGuarded", "The guard no longer applies.", "Info");
    wanted[REMEDIATION_HELD] = condition;
    const message = condition.message ?? "";
    if (!wasHeld) events.push({ type: "Warning", reason: "RemediationHeld", message });
    if (!isHeld) events.push({ type: "Normal", reason: "RemediationReleased", message });
  }
  if (remediate && !awaitsOwner(machine) && dueFor.some(({ rules }) => !rules.template)) {
    const message = "Its owner has yet to replace it.";
    wanted[OWNER_REMEDIATED] = failing(OWNER_REMEDIATED, "WaitingForRemediation", message);
    events.push(markedEvent(`It is marked for its owner. ${verdict.message}`));
  }
  return { conditions: withConditions(before, wanted), events, remediate };
}

export function markedEvent(message: string): EventNote {
  return { type: "Normal", reason: "MachineMarkedUnhealthy", message };
}
