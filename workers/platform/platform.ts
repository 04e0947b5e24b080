import type { KubeClient, ObjectName, OwnerReference } from "../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../shared/kube/secret-ref.ts";
import type { Wake } from "../../shared/queue/work-key.ts";
import type { DeletionProof } from "../../shared/repository/deletion/proof.ts";
import type { PxcCluster } from "../../shared/resources/percona/pxc-cluster.ts";
import type { ScratchClaim } from "../../shared/resources/policy/drills.ts";
import type { Progress } from "../agent/protocol/protocol.ts";
import type { PostgresPods, PostgresTarget } from "../hosts/postgres/contract.ts";
import type { WithPlatform } from "../hosts/pxc/pods/openshift.ts";
import type { AgentImage } from "./kubernetes/agent-pod.ts";

/** Where tasks and database members run. */
export interface Platform {
  tasks: Tasks;
  archivers: Archivers;
  mysql: Members<PxcCluster>;
  postgres: Members<PostgresTarget>;
  /** Absent where members and tasks are not pods. */
  agentImage?: AgentImage;
  withPlatform?: WithPlatform;
  /** The same platform over one run's client. Absent where it has state of its own, and reads little. */
  through?(kube: KubeClient): Platform;
  /** Absent where PostgreSQL does not run in pods. */
  postgresPods?: PostgresPods;
  /** Refloat runs PostgresClusters itself. Otherwise Crunchy's operator does, and owns their status. */
  standsInForCrunchy?: boolean;
}

export type Database = { engine: "mysql"; cluster: PxcCluster } | { engine: "postgres"; cluster: PostgresTarget };

/** One run of the agent, beside one member and on its volume. */
export interface Task extends ObjectName {
  owner: OwnerReference;
  /** Enqueued when the task ends. */
  wake: Wake;
  database: Database;
  member: number;
  /** In place of `member`, for PostgreSQL in pods. */
  instance?: string;
  action: string;
  /** Plain JSON. The platform supplies the secret of each SecretRef found in it. */
  input: unknown;
  /** A claim to mount for a `filesystem` storage. Only the actions that make a backup may write to it. */
  claimName?: string;
  /** A folder off the database's volume, which goes with the owner's tasks: on a new claim, or else on the node's disk. */
  scratch?: { claim?: ScratchClaim };
  /** It needs nothing of the member, so it gets no volume of the database and may run on any node. */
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
  /** In place of the database's own. */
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
  | { state: "running"; progress?: Progress }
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

/** A cluster's one long-lived agent. It needs no volume, and is restarted whenever it ends. */
export interface Archivers {
  /** Starts it, or replaces it if its input or one of its secrets changed. `aside` leaves Percona's collector its name. */
  ensure(task: Omit<Task, "member">, options?: { aside?: boolean }): Promise<TaskStatus>;
  /** Does not wait: true once it is gone. */
  remove(id: ObjectName): Promise<boolean>;
}

export interface Member {
  ordinal: number;
  name: string;
  /** Where a task reaches this member. It stays the same across restarts. */
  host: string;
  port: number;
  /** PostgreSQL: the folder of its Unix socket, as a task sees it. */
  socketDir?: string;
  /** It answers queries. */
  ready: boolean;
  /** How often its server has ended by itself since it was last asked to start. */
  crashes: number;
  /** Why it is not ready, such as the last errors of its log. */
  problem?: string;
  /** Absent unless it has a pod. */
  revision?: MemberRevision;
}

/** A member's pod, as a roll-out sees it. */
export interface MemberRevision {
  uid: string;
  image?: string;
  /** It was made from an earlier template. */
  outdated: boolean;
  /** It is stopping, recovering or catching up, whatever its last probe said. */
  busy: boolean;
  /** When it last became ready or not ready, in milliseconds since 1970. */
  since: number;
}

export interface MembersView {
  /** Members whose server runs or is being started or stopped, by ordinal. Empty once all have stopped. */
  members: Member[];
  /** How many the spec asks for; 0 when paused. */
  wanted: number;
  /** The address for clients, as `status.host` shows it. */
  host: string;
  /** The Secret with the passwords in effect. */
  secretName: string;
  /** MySQL family: the authorities that vouch for the members' certificates, where the cluster has any. */
  authority?: SecretRef;
  version?: string;
  /** MySQL family: the UUID that names the history which its members serve, or served last. */
  timeline?: string;
  /** How many members may have data on a volume, where that is not the size in the spec. */
  volumes?: number;
  /** Another controller runs the members, and cannot be asked to start the first one alone. */
  startTogether?: boolean;
  /** The last image that all members served with. */
  image?: string;
  /** What new pods are made from, where Refloat makes them. Until it is `observed`, no member shows as outdated. */
  template?: { image?: string; observed: boolean };
  /** What the spec asks for and this platform does otherwise. Each becomes a Warning Event. */
  warnings?: MembersWarning[];
  /** Looking again sooner than this would only load the API server. */
  minRecheckMs?: number;
}

export interface MembersWarning {
  reason: string;
  message: string;
  /** Names a warning that does not come from the spec. Others are raised when the spec changes. */
  once?: string;
}

export interface Members<Cluster> {
  /** Paths in the spec that have an effect on this platform, beyond those that have one on all. */
  servedFields?: readonly string[];
  /** Takes the next step towards the spec, without waiting. Only the cluster's own workflow calls it. */
  ensure(cluster: Cluster): Promise<MembersView>;
  observe(cluster: Cluster): Promise<MembersView>;
  /** False if that member has never had a volume, or it was deleted. Absent where a task finds that out itself. */
  hasVolume?(cluster: Cluster, ordinal: number): Promise<boolean>;
  /** Stops the servers of a cluster that was deleted, and keeps their data. True once all have stopped. */
  release(id: ObjectName): Promise<boolean>;
  /** The same for one that a finalizer still holds, where `release` would not stop it. Member 0 stops last. */
  stop?(cluster: Cluster): Promise<boolean>;
  /** Deletes the data of a cluster that has stopped, where that is not on claims. */
  deleteData?(id: ObjectName, proof: DeletionProof): Promise<void>;
}
