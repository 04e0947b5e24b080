import type { ObjectName } from "../../../shared/kube/kube-client.ts";
import type { PostgresCluster } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { StatefulSet } from "../../../shared/resources/workloads.ts";
import type { Layout } from "../../agent/upgrade/pod/layout.ts";
import type { Server, UpgradeInput } from "../../agent/upgrade/site.ts";

/** What an upgrade works on: a PostgresCluster, or a plain StatefulSet shown in that shape. */
export interface PostgresTarget extends PostgresCluster {
  connection?: Connection;
  /** Only for a plain StatefulSet: itself, and then those of its replicas. */
  statefulSets?: StatefulSet[];
}

/** An instance is one server with its volumes: one of Crunchy's StatefulSets, or one pod of a plain StatefulSet. */
export interface Instances {
  primary?: string;
  replicas: string[];
}

/** How a task finds an instance's files, and signs in to its server. */
export interface InstanceAccess extends Pick<UpgradeInput, "user" | "password">, Pick<Server, "tls" | "replication"> {
  layout: Layout;
}

export interface TargetChange {
  annotations: Record<string, string | null>;
  shutdown?: boolean;
  postgresVersion?: number;
  image?: string | null;
  /** A plain StatefulSet's number of pods, by its name. */
  sizes?: Record<string, number>;
}

/** PostgreSQL in pods that something other than Refloat runs. */
export interface PostgresPods {
  /** The tasks' image where an upgrade names none. */
  defaultImage?: string;
  findStatefulSet(id: ObjectName, connection: Connection | undefined): Promise<PostgresTarget | undefined>;
  /** Has a conflict if the StatefulSet changed after it was read. */
  changeStatefulSet(target: PostgresTarget, change: TargetChange): Promise<void>;
  /** Why a plain StatefulSet cannot be upgraded safely, with the mend. */
  unfitness(target: PostgresTarget): string | undefined;
  instances(target: PostgresTarget): Promise<Instances>;
  access(target: PostgresTarget, instance: string): Promise<InstanceAccess>;
  /** Spares a pod that has been crashing the rest of its back-off. One that is ready is left alone. */
  retryStart(target: PostgresTarget, instance: string): Promise<void>;
  /** Makes Patroni and pgBackRest take the data for a new database's. Call it only while no server runs. */
  forgetHistory(cluster: PostgresCluster): Promise<void>;
}
