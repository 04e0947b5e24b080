import { Refusal } from "../../../../shared/errors.ts";
import type { NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { serviceKind } from "../../../../shared/resources/workloads.ts";
import { sizeOf, specRefusal } from "../members/check-spec.ts";
import { servicePorts } from "../members/cluster-objects.ts";
import { exposedService, podSelector } from "../objects/exposed-service.ts";
import { MYSQL_PORT, memberName } from "../objects/names.ts";
import { keepOwned } from "../objects/owned-objects.ts";
import type { Capability } from "./capability.ts";

/** With `pxc.expose.enabled`, a Service for each member, which is what another cluster replicates from. */
export const exposedMembers: Capability = {
  name: "exposed-members",
  async tend({ run }) {
    const cluster = run.object;
    if (specRefusal(cluster)) return {};
    try {
      await keepOwned(run.services.kube, cluster, "external-service", serviceKind, memberServices(cluster));
      return {};
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { notes: [`spec.pxc.expose has no effect. ${error.message}`] };
    }
  },
};

function memberServices(cluster: PxcCluster): NewObject[] {
  const expose = cluster.spec?.pxc?.expose;
  if (!expose?.enabled) return [];
  const ports = servicePorts({ mysql: MYSQL_PORT });
  return Array.from({ length: sizeOf(cluster) }, (_, ordinal) => {
    const name = memberName(cluster.metadata.name, ordinal);
    return exposedService(cluster, { name, component: "external-service", selector: podSelector(name), ports }, expose);
  });
}
