import type { Database } from "../../shared/database/database.ts";
import type { ObjectName } from "../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../shared/kube/secret-ref.ts";
import type { DeletionProof } from "../../shared/repository/deletion/proof.ts";
import type { ServerReport } from "../agent/protocol/protocol.ts";
import type { Access, Address } from "../agent/protocol/tasks.ts";

/** What a workflow may ask of whoever runs one database. No call waits, and each change returns the database after it. */
export interface Host {
  members(): Promise<MembersView>;
  /** False if that member has never had a volume, or it was deleted. */
  hasVolume(ordinal: number): Promise<boolean>;
  /** Where a member's files are, if the object may be deleted and made again over them. */
  locateData?(member: string): Promise<DataLocation | undefined>;
  /** The names of members that were scaled away and would start again on the volumes that they left. */
  formerMembers?(): Promise<string[]>;
  /** Names the operation, as KIND/NAME, that is about to stop the database. No archiver starts from then on. */
  reserve(holder: string): Promise<Database>;
  /** Stops every member, and keeps them down whoever edits the spec. The one named `first` is member 0 from then on. */
  stop(holder: string, first?: string): Promise<Database>;
  /** With `firstOnly`, an operation's uid, the other members stay down and keep their files. */
  start(options: { firstOnly?: string; paused?: boolean }): Promise<Database>;
  /** Ends an operation's hold, and stores its records. The other members rejoin, unless `firstOnly` is given. */
  rejoin(options: { firstOnly?: string; records?: Record<string, string> }): Promise<Database>;
  /** How a person starts the members that a restore has held back, as the end of "Mend the cause, or …". */
  howToRejoin(): string;
  /** Records what a task has read from the servers, where no controller of Refloat's reads that itself. */
  record?(report: ServerReport): Promise<Database>;
  /** Marks the database as one whose changes are to wake its workflows, where its kind is not watched as a whole. */
  watch?(wanted: boolean): Promise<Database>;
}

export interface DataLocation {
  claimName: string;
  claimUid: string;
  /** The data folder, from the volume's root. */
  folder: string;
}

export interface Member {
  ordinal: number;
  name: string;
  /** Where a task reaches this member. It stays the same across restarts. */
  host: string;
  port: number;
  /** PostgreSQL: the folder of its Unix socket, as a task sees it. */
  socketDir?: string;
  shown?: Address["shown"];
  /** The member answers queries. */
  ready: boolean;
  /** How often its server has ended by itself since it was last asked to start. */
  crashes: number;
  /** Why the member is not ready, such as the last errors of its log. */
  problem?: string;
  /** Absent unless the member has a pod. */
  revision?: MemberRevision;
}

/** A member's pod, as a roll-out sees it. */
export interface MemberRevision {
  uid: string;
  image?: string;
  /** The pod was made from an earlier template. */
  outdated: boolean;
  /** The member is stopping, recovering or catching up, whatever its last probe said. */
  busy: boolean;
  /** When the member last became ready or not ready, in milliseconds since 1970. */
  since: number;
}

export interface MembersView {
  /** Members whose server runs or is being started or stopped, by ordinal. Empty once all have stopped. */
  members: Member[];
  /** By ordinal, every member's name, where the ordinals change with the members' roles. */
  names?: string[];
  /** How many members the spec asks for; 0 when paused. */
  wanted: number;
  /** The address for clients, as `status.host` shows it. */
  host: string;
  /** The Secret with the passwords in effect. */
  secretName: string;
  /** MySQL family: how tasks sign in and find the primary, where that is not as root at any member. */
  replicated?: Pick<Access, "password" | "replicated">;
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
  /** Rechecking sooner than this would only load the API server. */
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
  /** Like `release`, for a cluster that a finalizer holds, which `release` would not stop. Member 0 stops last. */
  stop?(cluster: Cluster): Promise<boolean>;
  /** Deletes the data of a cluster that has stopped, where that is not on claims. */
  deleteData?(id: ObjectName, proof: DeletionProof): Promise<void>;
}
