import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import type { Version, Versions } from "../../../shared/storage/versions.ts";

export const LOCKS_AT_ONCE = 16;

/** What the locking of a backup or a timeline works with. */
export interface Locking {
  /** It reads through versions. */
  store: ObjectStore;
  versions: Versions;
  /** Locks an object's genuine version. */
  lock(key: string, version: Version, until: number, signal: AbortSignal): Promise<void>;
}
