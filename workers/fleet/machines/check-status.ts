import { messageOf, Refusal } from "../../../shared/errors.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { HealthCheck, HealthCheckStatus, Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import type { Run } from "../../runtime/run.ts";
import type { Assessment } from "./assess.ts";
import { failing, REMEDIATION_HELD, type Wanted, withConditions } from "./conditions.ts";
import type { Hold } from "./guard.ts";
import { REQUEST_AVAILABLE, TEMPLATE_AVAILABLE } from "./remediation-requests.ts";

const ALLOWED = "RemediationAllowed";
const REACHABLE = "WorkloadClusterReachable";
const MARKED = "MachinesMarked";
const MOST_HOLDS_SHOWN = 3;

/** What came of acting on an assessment. */
export interface Outcome {
  holds: ReadonlyMap<Machine, Hold>;
  /** Why a Machine's conditions could not be written. */
  unwritten: ReadonlyMap<Machine, unknown>;
  requestFaults?: Record<string, Wanted>;
}

export async function reportAssessment(
  run: Run<HealthCheck>,
  { targets, healthy, allowed, remediationsAllowed, message }: Assessment<unknown>,
  { holds, unwritten, requestFaults }: Outcome,
): Promise<void> {
  const machines = targets.map(({ machine }) => machine);
  const stuck = machines.find((machine) => unwritten.has(machine));
  const whyStuck = stuck && `Cannot write Machine ${stuck.metadata.name}: ${messageOf(unwritten.get(stuck))}`;
  await report(
    run,
    { ...countsOf(machines), currentHealthy: healthy, remediationsAllowed },
    {
      [ALLOWED]: allowed ? { type: ALLOWED, status: "True" } : failing(ALLOWED, "TooManyUnhealthy", message),
      [REACHABLE]: { type: REACHABLE, status: "True" },
      [REMEDIATION_HELD]: heldCondition(machines, holds),
      [MARKED]: whyStuck ? failing(MARKED, "WriteFailed", whyStuck, "Error") : undefined,
      [TEMPLATE_AVAILABLE]: requestFaults?.[TEMPLATE_AVAILABLE],
      [REQUEST_AVAILABLE]: requestFaults?.[REQUEST_AVAILABLE],
    },
  );
}

/** Nothing is known of the Nodes, so the count of healthy Machines stays as it was last seen. */
export async function reportUnreachable(run: Run<HealthCheck>, targets: Machine[], error: unknown): Promise<void> {
  const reason = "WorkloadClusterUnreachable";
  const currentHealthy = Math.min(run.object.status?.currentHealthy ?? 0, targets.length);
  const message = `No Machine is judged while its Node cannot be read. ${messageOf(error)}`;
  await report(
    run,
    { ...countsOf(targets), currentHealthy, remediationsAllowed: 0 },
    {
      [ALLOWED]: failing(ALLOWED, reason, message),
      [REACHABLE]: failing(REACHABLE, error instanceof Refusal ? error.reason : reason, messageOf(error)),
    },
  );
}

/** For a passing fault of the management cluster. The counts stay as they were last seen. */
export async function reportRetry(run: Run<HealthCheck>, error: unknown): Promise<void> {
  const message = `No Machine is judged until this passes: ${messageOf(error)}`;
  await report(
    run,
    { ...run.object.status, remediationsAllowed: 0 },
    { [ALLOWED]: failing(ALLOWED, "Retrying", message) },
  );
}

export async function reportRefusal(run: Run<HealthCheck>, { reason, message }: Refusal): Promise<undefined> {
  const others = [REACHABLE, REMEDIATION_HELD, MARKED, TEMPLATE_AVAILABLE, REQUEST_AVAILABLE];
  await report(
    run,
    { ...countsOf([]), currentHealthy: 0, remediationsAllowed: 0 },
    {
      ...Object.fromEntries(others.map((type) => [type, undefined])),
      [ALLOWED]: failing(ALLOWED, reason, `No Machine is checked. ${message}`, "Error"),
    },
  );
}

function countsOf(machines: readonly Machine[]): HealthCheckStatus {
  return { expectedMachines: machines.length, targets: machines.map(({ metadata }) => metadata.name).sort() };
}

function heldCondition(machines: readonly Machine[], holds: Outcome["holds"]): Wanted | undefined {
  const held = machines.flatMap((machine) => {
    const { condition } = holds.get(machine) ?? {};
    return condition?.status === "True" ? [{ name: machine.metadata.name, condition }] : [];
  });
  const [first] = held;
  if (!first) return undefined;
  const shown = held.slice(0, MOST_HOLDS_SHOWN).map(({ name, condition }) => `Machine ${name}: ${condition.message}`);
  const more = held.length > shown.length ? [`${held.length - shown.length} more are held.`] : [];
  return { ...first.condition, message: [...shown, ...more].join(" ") };
}

/** Writes the status, and one Warning each time that remediation stops for another reason. */
async function report(
  run: Run<HealthCheck>,
  counts: HealthCheckStatus,
  wanted: Record<string, Wanted | undefined>,
): Promise<void> {
  const { metadata, status } = run.object;
  const conditions = withConditions(status?.conditions, wanted);
  await run.setStatus({ ...counts, observedGeneration: metadata.generation, conditions });
  const { reason, message = "" } = wanted[ALLOWED] ?? {};
  if (!reason || reason === findCondition(status?.conditions, ALLOWED)?.reason) return;
  await run.event({
    type: "Warning",
    reason: reason === "TooManyUnhealthy" ? "RemediationRestricted" : reason,
    message,
  });
}
