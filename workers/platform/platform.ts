import type { Database } from "../../shared/database/database.ts";
import type { DatabaseRef } from "../../shared/database/kinds.ts";
import type { KubeClient, ObjectName, OwnerReference } from "../../shared/kube/kube-client.ts";
import type { Wake } from "../../shared/queue/work-key.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import type { ScratchClaim } from "../../shared/resources/policy/drills.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import { AGENT_ENV, type Progress } from "../agent/protocol/protocol.ts";

/** Where tasks run. */
export interface Platform {
  tasks: Tasks;
  archivers: Archivers;
  /** The same platform over one run's client. Absent where it has state of its own, and reads little. */
  through?(kube: KubeClient): Platform;
}

/** One run of the agent, beside one member and on its volume. */
export interface Task extends ObjectName {
  owner: OwnerReference;
  /** Enqueued when the task ends. */
  wake: Wake;
  database: Database;
  member: number;
  /** In place of `member`, where members' numbers change with their roles: the pod or instance. */
  instance?: string;
  action: string;
  /** Plain JSON. The platform supplies the secret of each SecretRef found in it. */
  input: unknown;
  /** A claim to mount for a `filesystem` storage. Only the actions that make a backup may write to it. */
  claimName?: string;
  /** A folder off the database's volume, which goes with the owner's tasks: on a new claim, or else on the node's disk. */
  scratch?: { claim?: ScratchClaim };
  /** The task needs nothing of the member, so it gets no volume of the database and may run on any node. */
  apart?: boolean;
  pod?: PodOptions;
}

/** How a task's pod is placed and limited, in Kubernetes' own shapes. The local platform has no pods. */
export interface PodOptions {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  nodeSelector?: Record<string, string>;
  resources?: object;
  affinity?: object;
  tolerations?: object[];
  topologySpreadConstraints?: object[];
  podSecurityContext?: object;
  containerSecurityContext?: object;
  env?: object[];
  priorityClassName?: string;
  schedulerName?: string;
  runtimeClassName?: string;
  serviceAccountName?: string;
  /** In place of the database's own image. */
  image?: string;
  imagePullPolicy?: string;
  imagePullSecrets?: object[];
  /** Another image that the pod needs before it starts, which shows that its node can get it. */
  alsoPull?: string;
  /** The server's pod, where that names no SELinux level. The task then refuses a node that runs SELinux. */
  besideUnlabelled?: string;
}

export type TaskStatus =
  | { state: "missing" }
  /** Not running yet; the message says why, such as a pod that cannot be scheduled. */
  | { state: "pending"; reason: string; message: string; since: Date }
  /** `pod` is where it runs, on a platform that has pods. */
  | { state: "running"; progress?: Progress; pod?: string }
  | { state: "succeeded"; result: unknown }
  /** Reported only once nothing of the task runs any more. A task that was killed is not `lasting`. */
  | { state: "failed"; reason: string; message: string; lasting: boolean; neverRan?: boolean };

export interface Tasks {
  /** Starts the task unless one of its name exists. It outlives the worker and is never restarted. */
  start(task: Task): Promise<void>;
  status(id: ObjectName): Promise<TaskStatus>;
  /** Stops and forgets every task of one owner. Does not wait: true once none is left. */
  removeAll(namespace: string, ownerUid: string): Promise<boolean>;
}

/** A database's archiver, or with a `role`, its other long-lived agent. */
export interface ArchiverId extends ObjectName {
  role?: "mirror";
}

/** A cluster's long-lived agents. They need no volume, and are restarted whenever they end. */
export interface Archivers {
  /** Starts the archiver, or replaces it if its input or a secret changed. `aside`: run beside Percona's collector. */
  ensure(task: Omit<Task, "member"> & ArchiverId, options?: { aside?: boolean }): Promise<TaskStatus>;
  /** Stops the archiver without waiting. True once it is gone. */
  remove(id: ArchiverId): Promise<boolean>;
}

/** A database's archiver. Databases of different kinds may have one name. */
export function archiverOf({ kind, namespace, name }: DatabaseRef): ObjectName {
  const suffix = { [statefulSetKind.kind]: "-sts", [postgresClusterKind.kind]: "-pgc" }[kind] ?? "";
  return { namespace, name: name + suffix };
}

/** The agent that keeps a database's mirrors and locks. */
export function mirrorTaskOf(database: DatabaseRef): ArchiverId {
  return { ...archiverOf(database), role: "mirror" };
}

/** Tells the agent its engine. The MySQL family needs no word. */
export function familyVariables({ family }: Database): Record<string, string> {
  return family === "mysql" ? {} : { [AGENT_ENV.family]: family };
}
