import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { PostgresCluster } from "../../shared/resources/crunchy/postgres-cluster.ts";
import type { PxcCluster } from "../../shared/resources/percona/pxc-cluster.ts";
import type { AgentImage } from "../platform/kubernetes/agent-pod.ts";
import type { Members } from "./host.ts";
import type { PostgresHost } from "./postgres/contract.ts";

/** Who runs the members of each kind of database. Workflows reach them through `hostOf` and `postgresHostOf`. */
export interface Hosts {
  pxc: Members<PxcCluster>;
  /** Over a run's own client. The PostgresCluster's host comes first. */
  postgres(kube: KubeClient): [PostgresHost, ...PostgresHost[]];
  /** Present where Refloat runs PostgresClusters itself. Otherwise Crunchy's operator does, and owns their status. */
  crunchyStandIn?: Members<PostgresCluster>;
  /** Absent where members are not pods. */
  agentImage?: AgentImage;
  withPlatform?(cluster: PxcCluster): Promise<PxcCluster>;
  /** The same hosts over one run's client. */
  through?(kube: KubeClient): Hosts;
}
