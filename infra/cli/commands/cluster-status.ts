import { type BindingView, bindingView } from "../../../shared/api/binding-view.ts";
import { troubleFirst } from "../../../shared/api/database-view.ts";
import { type MachineCheckView, machineCheckView } from "../../../shared/api/machine-check-view.ts";
import { isForbidden, type Kind, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { CLUSTER_API_KINDS } from "../../../shared/resources/fleet/cluster-api.ts";
import { resourceBindingKind } from "../../../shared/resources/fleet/resource-binding.ts";
import { listAll, type Session } from "../session.ts";

export interface ClusterStatus {
  bindings: BindingView[];
  machineChecks: MachineCheckView[];
}

/** Reads bindings and machine checks. Most clusters have neither, and a database's role may not list them. */
export async function readClusterStatus(session: Session): Promise<ClusterStatus> {
  const list = <T extends KubeObject>(kind: Kind<T>): Promise<T[]> =>
    listAll(session, [kind]).catch((error) => {
      if (isForbidden(error)) return [];
      throw error;
    });
  const [bindings, ...versions] = await Promise.all([
    list(resourceBindingKind),
    ...Object.values(CLUSTER_API_KINDS).map(({ check }) => list(check)),
  ]);
  // Every version that is served shows the same checks.
  const checks = versions.find((found) => found.length > 0) ?? [];
  return {
    bindings: bindings.map(bindingView).sort(troubleFirst),
    machineChecks: checks.map(machineCheckView).sort(troubleFirst),
  };
}

/** A table for each kind that has objects. The first column is the namespace. */
export function clusterTables({ bindings, machineChecks }: ClusterStatus): string[][][] {
  return [
    [
      ["NAMESPACE", "BINDING", "RESOURCE", "HEALTH", "MEMBERS", "PROBLEM"],
      ...bindings.map(({ namespace, name, resource, health, members, problem = "" }) => {
        const states = members.map((member) => `${member.name}=${member.state}`).join(",");
        return [namespace, name, resource, health, states, problem];
      }),
    ],
    [
      ["NAMESPACE", "MACHINE CHECK", "CLUSTER", "HEALTH", "HEALTHY", "PROBLEM"],
      ...machineChecks.map(({ namespace, name, cluster, health, healthy, machines, problem = "" }) => {
        return [namespace, name, cluster, health, `${healthy}/${machines}`, problem];
      }),
    ],
  ].filter((rows) => rows.length > 1);
}
