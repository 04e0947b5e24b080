/**
 * What a worker puts in the Secrets and the ConfigMap that members mount. A member brings its running server into
 * line with them, and names in its report the revisions that it has reached.
 */

export const MOUNT_DIRS = {
  passwords: "/etc/refloat/passwords",
  tls: "/etc/refloat/tls",
  replication: "/etc/refloat/replication",
} as const;

export const REVISION_KEY = "refloat.revision";

/** During a rotation, a user's second password: first the new one, then the old. */
export function alsoKey(user: string): string {
  return `refloat.also.${user}`;
}

/** Each is PEM text. */
export interface Bundle {
  ca: string;
  cert: string;
  key: string;
}

export const TLS_USES = ["client", "cluster"] as const;
export type TlsUse = (typeof TLS_USES)[number];

/** "true" where Galera and state transfers use TLS. Members that differ in this cannot talk. */
export const ENCRYPTED_KEY = "encrypted";

export function tlsKey(use: TlsUse, part: keyof Bundle): string {
  return `${use}-${part}.pem`;
}

export const REPLICATION_KEY = "order.json";

export interface Source {
  host: string;
  port: number;
}

export interface Channel {
  name: string;
  /** The highest weight first. */
  sources: Source[];
  sourceRetryCount: number;
  sourceConnectRetry: number;
  ssl: boolean;
  sslSkipVerify: boolean;
  ca?: string;
}

/** Where a channel was last seen working. */
export interface Followed {
  source: string;
  /** MariaDB: the Galera UUIDs of both clusters. Its GTIDs do not tell one history from another. */
  histories?: { own: string; source: string };
}

/** What a replica's members are told about replication. A cluster has it from when it first becomes a replica. */
export interface ReplicationOrder {
  /** The cluster's server id, and on MariaDB its GTID domain. A replica skips transactions that carry its own. */
  identity: number;
  /** With any, every member is read-only. */
  channels: Channel[];
  /** The member that runs the channels. */
  replicator?: string;
  followed: Record<string, Followed>;
}

export interface ReplicationReport {
  revision: string;
  /** Only from the replicator. */
  channels: { name: string; followed?: Followed; problem?: string }[];
  /** The cluster holds no transaction, and needs a full restart to take its identity. */
  needsRestart?: boolean;
}

export interface InEffect {
  /** Empty outside a rotation. */
  passwords?: string;
  /** Absent if the server was started without certificates. */
  tls?: string;
  encrypted: boolean;
  replication?: ReplicationReport;
  /** Why the member has not reached the latest revisions. */
  problems: { passwords?: string; tls?: string; replication?: string };
}
