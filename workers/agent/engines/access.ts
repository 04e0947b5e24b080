import type { LogHold } from "../../../shared/database/database.ts";
import type { Shown } from "../../../shared/engines/mysql/greeting.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import type { TimelineOrigin } from "../../../shared/recovery/origin.ts";
import type { DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";

export interface Address {
  host: string;
  port: number;
  /** The member's, in a replicated database. */
  name?: string;
  /** For a database with no known authority: what the member showed through the API server, or why that is not known. */
  shown?: Shown | { unknown: string; lasting: boolean };
}

/** How a task reaches a running database as its administrator. */
export interface Access {
  members: Address[];
  password: SecretRef;
  /** The authorities that vouch for the members' certificates, where the cluster has any. */
  authority?: SecretRef;
  /** Given for a primary and its replicas, of which `members` then lists all that run. */
  replicated?: {
    /** Refloat's account, in place of root. */
    user: string;
    /** What each of the database's timelines begins with. */
    database: string;
    /** It has no replicas, so its one server is the primary even if that follows another. */
    alone: boolean;
  };
}

export function showKey({ secretName, secretKey }: SecretRef): string {
  return `key "${secretKey}" of Secret "${secretName}"`;
}

export function isCertificateRefusal(error: unknown): boolean {
  return error instanceof Refusal && error.reason === "CertificateRefused";
}

/** A running database, and where its log goes. */
export interface LiveArchive {
  database: DatabaseIdentity;
  access: Access;
  storage: Storage;
  /** How the last restore began a timeline. That restore may have had no archive to record it in. */
  origin?: TimelineOrigin;
  /** The database's archive is turned off, and is added to only for a restore that follows it to the end. */
  off?: boolean;
}

export interface ArchiverInput extends LiveArchive {
  intervalSeconds: number;
  compact?: boolean;
  /** For a server that holds its log back until it is archived. */
  hold?: LogHold;
}
