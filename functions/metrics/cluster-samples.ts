import type { BindingView } from "../../shared/api/binding-view.ts";
import type { MachineCheckView } from "../../shared/api/machine-check-view.ts";
import { HEALTHS } from "../../shared/api/views.ts";
import type { Sample } from "./gauges.ts";

/** Bindings come and go with each backup, so only those in trouble get series of their own. */
export function bindingSamples(bindings: BindingView[]): Sample[] {
  return [
    ...countBy(bindings, "bindings"),
    ...bindings.flatMap(({ namespace, name, members }) =>
      members
        .filter(({ health }) => health === "critical" || health === "warning")
        .map((member): Sample => {
          return [
            "binding_member_problem",
            [namespace, name, member.name, member.applied ? "Unhealthy" : "NotApplied"],
            1,
          ];
        }),
    ),
  ];
}

export function machineCheckSamples(checks: MachineCheckView[]): Sample[] {
  return [
    ...countBy(checks, "machine_checks"),
    ...checks.flatMap(({ namespace, name, cluster, machines, healthy, remediationsAllowed }): Sample[] => {
      const labels = [namespace, name, cluster];
      return [
        ["machine_check_machines", labels, machines],
        ["machine_check_healthy_machines", labels, healthy],
        ["machine_check_remediations_allowed", labels, remediationsAllowed],
      ];
    }),
  ];
}

function countBy(views: { health: string }[], gauge: "bindings" | "machine_checks"): Sample[] {
  const count = (health: string): number => views.filter((view) => view.health === health).length;
  return views.length > 0 ? HEALTHS.map((health) => [gauge, [health], count(health)]) : [];
}
