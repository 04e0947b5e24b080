import type { Database } from "../../../shared/database/database.ts";
import type { Kind, ObjectName } from "../../../shared/kube/kube-client.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { Layout, Server, UpgradeInput } from "../../agent/protocol/tasks.ts";
import type { MembersView } from "../host.ts";

export interface PostgresDatabase extends Database {
  connection?: Connection;
  /** The annotation that names the one upgrade that may run. */
  allowing: string;
  /** The major version that it is set to run. Null where only its files tell. */
  version?: number | null;
  /** The major version that an upgrade recorded for its data. */
  dataVersion?: number;
  /** It is paused, and its controller has seen every instance end. */
  shutDown: boolean;
  /** The instance that starts first after a shutdown. */
  startupInstance?: string;
  /** How many instances each group has, where a shutdown loses that. */
  sizes?: Record<string, number>;
}

/** What an upgrade may ask of whoever runs one kind of PostgreSQL. An instance is one server with its volumes. */
export interface PostgresHost {
  kind: Kind;
  /** For messages: how a user stops it, starts it, sets its version, and gives its superuser a password. */
  words: { stop: string; start: string; versionFields: string; addPassword?: string };
  /** It knows its replicas, starts them with the primary, and copies the primary to one that has no data. */
  managesReplicas: boolean;
  /** A ready member is known to serve the right data, so no task has to ask it. */
  checksReadiness: boolean;
  /** A change of the database wakes an upgrade that has ended. */
  watched: boolean;
  /** Absent where instances are not pods. */
  pods?: PostgresPods;
  read(id: ObjectName, connection?: Connection): Promise<PostgresDatabase | undefined>;
  /** The primary comes first. */
  members(database: Database): Promise<MembersView>;
  /** Has a conflict if the database changed after it was read. */
  change(database: PostgresDatabase, change: PostgresChange): Promise<PostgresDatabase>;
  recordDataVersion(database: PostgresDatabase, version: number): Promise<unknown>;
  access(database: PostgresDatabase, instance?: string): Promise<InstanceAccess>;
  jobLabels?(job: { upgrade: string; cluster: string; version: number; onReplica: boolean }): Record<string, string>;
  /** Stands for a deleted database in tasks, where the next one of its name would start on its volume. */
  deleted?(id: ObjectName & { uid: string }): PostgresDatabase;
}

export interface PostgresPods {
  /** The tasks' image where an upgrade names none. */
  defaultImage?: string;
  instances(database: PostgresDatabase): Promise<Instances>;
  /** Spares a pod that has been crashing the rest of its back-off. One that is ready is left alone. */
  retryStart?(database: PostgresDatabase, instance: string): Promise<void>;
  /** Makes the host take the data for a new database's. Call it only while no server runs. */
  forgetHistory?(database: PostgresDatabase): Promise<void>;
}

export interface Instances {
  primary?: string;
  replicas: string[];
  /** Why they cannot be upgraded safely, with the mend. */
  unfit?: string;
}

/** How a task finds an instance's files, which it is told only in pods, and signs in to its server. */
export interface InstanceAccess extends Pick<UpgradeInput, "user" | "password">, Pick<Server, "tls" | "replication"> {
  layout?: Layout;
}

export interface PostgresChange extends Pick<PostgresDatabase, "sizes"> {
  annotations: Record<string, string | null>;
  shutdown?: boolean;
  postgresVersion?: number;
  image?: string | null;
}
