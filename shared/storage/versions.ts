import { Refusal } from "../errors.ts";
import { formatTime } from "../format.ts";

export type LockMode = "Compliance" | "Governance";

/** What a policy asks of a storage: that all which this window needs is locked. */
export interface StorageLock {
  mode: LockMode;
  windowMs: number;
}

/** Asks a store to read what was deleted or overwritten, with no policy's lock. */
export interface VersionsToRead {
  /** What was written from this time on is not shown. */
  before?: number;
}

export interface Version {
  /** Empty where the server keeps no versions. */
  id: string;
  size: number;
  /** By the storage's clock, in milliseconds since 1970. */
  modifiedAt: number;
  /** A plain read gives this version. */
  isCurrent: boolean;
}

export interface VersionedObject {
  key: string;
  /** Oldest first, and never empty. None is current if the object has been deleted. */
  versions: Version[];
}

export interface VersionLock {
  /** In milliseconds since 1970, and perhaps past. 0 if the version was never locked. */
  until: number;
  mode?: LockMode;
  /** A legal hold keeps it, whatever the date. */
  isHeld?: boolean;
}

/** Keys are relative to the storage's prefix. A missing right is a Refusal that names the rights. */
export interface Versions {
  /** Throws a Refusal unless the bucket can lock versions. */
  requireLocking(): Promise<void>;
  /** In key order. With `after`, only later keys. */
  list(prefix: string, after?: string): AsyncIterable<VersionedObject>;
  /** One object's versions, oldest first. */
  of(key: string): Promise<Version[]>;
  folders(parent: string): Promise<string[]>;
  /** Throws ObjectMissing. */
  lockOf(key: string, version: string): Promise<VersionLock>;
  /** Never shortens a lock, nor changes the mode of one that holds. Throws ObjectMissing. */
  lock(key: string, version: string, until: number, mode: LockMode, signal?: AbortSignal): Promise<void>;
  /** Deletes a superseded version of a record that is rewritten. False if it is locked, or the right is missing. */
  discard(key: string, version: string): Promise<boolean>;
  /** Whether the superseded versions of such a record stay, since this store may not delete them. */
  pileUp(key: string): boolean;
}

/** The reason of a wait for a lock. */
export const LOCKED = "Locked";
/** The reason when the server or the credentials do not allow a request about versions. */
export const VERSIONS_REFUSED = "VersionsRefused";

export function isLocked(error: unknown): error is Refusal {
  return error instanceof Refusal && error.reason === LOCKED;
}

/** Completes "It is …", for a time that `lockedUntil` gave. */
export function describeLock(until: number): string {
  return Number.isFinite(until) ? `locked until ${formatTime(new Date(until))}` : "under a legal hold";
}
