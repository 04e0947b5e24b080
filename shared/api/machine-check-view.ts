import { z } from "zod";
import { integer, text } from "../resources/fields.ts";
import type { CapiCondition, HealthCheck } from "../resources/fleet/cluster-api.ts";
import { HEALTHS, type Health, objectFields } from "./views.ts";

export const machineCheckViewSchema = z.object({
  ...objectFields,
  cluster: text.describe("The Cluster whose Machines it checks."),
  health: z.enum(HEALTHS).describe("Critical while it cannot, or may not, remediate."),
  problem: text.optional().describe("Why the health is not ok."),
  machines: integer,
  healthy: integer,
  remediationsAllowed: integer,
});

export type MachineCheckView = z.infer<typeof machineCheckViewSchema>;

const HELD = "RemediationHeld";

export function machineCheckView(check: HealthCheck): MachineCheckView {
  const { kind, metadata, spec, status } = check;
  return {
    kind,
    namespace: metadata.namespace,
    name: metadata.name,
    cluster: spec?.clusterName ?? "",
    ...judge(check),
    machines: status?.expectedMachines ?? 0,
    healthy: status?.currentHealthy ?? 0,
    remediationsAllowed: status?.remediationsAllowed ?? 0,
  };
}

function judge({ status }: HealthCheck): { health: Health; problem?: string } {
  const { conditions = [], expectedMachines = 0, currentHealthy = 0 } = status ?? {};
  const told = ({ message, reason, type }: CapiCondition): string => message ?? reason ?? type;
  if (conditions.length === 0) return { health: "unknown", problem: "No controller has reported on it." };
  const failing = conditions.find((condition) => condition.type !== HELD && condition.status === "False");
  if (failing) return { health: "critical", problem: told(failing) };
  const held = conditions.find((condition) => condition.type === HELD && condition.status === "True");
  if (held) return { health: "warning", problem: told(held) };
  const unhealthy = expectedMachines - currentHealthy;
  if (unhealthy > 0) return { health: "warning", problem: `${unhealthy} of ${expectedMachines} Machines not healthy.` };
  return { health: "ok" };
}
