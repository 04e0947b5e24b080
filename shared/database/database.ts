import type { Kind, KubeObject } from "../kube/kube-client.ts";
import type { SecretRef } from "../kube/secret-ref.ts";
import { KEEP_STOPPED } from "../resources/annotations.ts";
import type { BackupStatus } from "../resources/operations/backup.ts";
import type { StorageSpec } from "../resources/policy/storage-spec.ts";

export type Family = "mysql" | "postgres";

/** A database as workflows see it, whoever runs it. Its identity and Refloat's records are in its host's metadata. */
export interface Database extends KubeObject {
  family: Family;
  /** The underlying object, such as a PerconaXtraDBCluster. Only its reader in `readers/` and its Host look inside. */
  source: KubeObject;
  storages: Record<string, StorageSpec>;
  /** `storageName` stays while the archive is off, and then says where earlier logs are. */
  archive: { enabled: boolean; storageName?: string; intervalSeconds: number; resources?: object; hold?: LogHold };
  /** The schedules in the host's own spec, without those of a BackupPolicy. */
  schedules: HostSchedule[];
  backups: { serial?: boolean; limits: BackupLimits; recorded: BackupStatus };
  /** By account, the passwords that restored data is given. */
  passwords: Record<string, SecretRef>;
  /** What every task's pod gets. */
  taskPod: { serviceAccountName?: string; imagePullSecrets?: object[]; annotations?: Record<string, string> };
  members: MemberSpec;
  /** The database's spec asks that no member runs. */
  paused: boolean;
  /** The database is being deleted, and takes no more writes. */
  leaving: boolean;
  status: DatabaseStatus;
  terms: Terms;
  /** Its members are a primary and asynchronous replicas, which Refloat does not run and has to rebuild itself. */
  replicated?: Replicated;
}

/** For messages: where a user finds these on this kind of database. */
export interface Terms {
  /** The kind, as kubectl takes it. */
  resource: string;
  storages: string;
  archive: string;
  /** A sentence on how to start it when it is paused. */
  resume: string;
}

export interface Replicated {
  /** Refloat's account. Its password is among `passwords`. */
  user: string;
  /** Why no task can work on it, with the mend. */
  unfit?: string;
  /** Why its files cannot be replaced, with the mend. */
  notInPlace?: string;
  /** The major version that its host will start restored files with, where the host says. */
  version?: number;
  /** The policy that gives it its storages. Without one, Refloat only tidies up after itself. */
  hasPolicy: boolean;
}

/** A shorter time between uploads would only keep the archiver busy. */
export const SHORTEST_INTERVAL_SECONDS = 0.1;

export interface HostSchedule {
  /** The kind of backup that the schedule makes. */
  kind: Kind;
  /** The schedule's path in the host's spec. */
  field: string;
  name: string;
  schedule: string;
  storageName: string;
  keep?: number;
  retention?: { type?: string; count?: number; deleteFromStorage?: boolean };
}

/** Deadlines in seconds, and how often a copy is tried again. */
export type BackupLimits = Partial<Record<"starting" | "running" | "active" | "suspended" | "retries", number>>;

export interface MemberSpec {
  size: number;
  image?: string;
  /** The servers' option file. */
  configuration?: string;
  pod?: {
    nodeSelector?: Record<string, string>;
    serviceAccountName?: string;
    runtimeClassName?: string;
    resources?: object;
  };
}

/** What the host's controller last reported. */
export interface DatabaseStatus {
  /** initializing, ready, stopping, paused or error. Missing until the controller has reported. */
  state?: string;
  /** The state of the members alone, without proxies or a roll-out. */
  membersState?: string;
  readyMembers?: number;
  /** The status reflects the present generation of the spec. */
  current?: boolean;
  message?: string;
  version?: string;
  pausedAt?: string;
}

/** No member may run: the spec says so, or an operation is moving the files. */
export function isStopped({ paused, metadata }: Database): boolean {
  return paused || metadata.annotations?.[KEEP_STOPPED] !== undefined;
}

/** How much of its log a server may hold back for a stalled archive. */
export interface LogHold {
  bytes: number;
  /** The policy gives it, so it replaces the server's own bound. */
  given?: boolean;
}

/** Where the size of the log's volume is not known. */
export const DEFAULT_HOLD_BYTES = 1024 ** 3;

/** For messages: what a database's log is called. */
export function logWords({ family }: Pick<Database, "family">): { log: string; is: string; archive: string } {
  return family === "mysql"
    ? { log: "binlogs", is: "Binlogs are", archive: "binlog archive" }
    : { log: "WAL", is: "WAL is", archive: "WAL archive" };
}
