import type { Mirror } from "../../../shared/database/mirrors.ts";
import type { Lineage } from "../../../shared/recovery/history.ts";
import type { ObjectStore, Spare } from "../../../shared/storage/object-store.ts";
import type { Pace } from "../../../shared/storage/pace.ts";
import type { Merging } from "../archive/merge-segments.ts";

/** It lists no backup, since a changed input restarts the task. */
export interface MirrorInput {
  lineage: Lineage;
  /** The database's own buckets, with its keys. */
  sources: Spare[];
  /** One of its buckets is not among `sources`, so the mirrors' retention cannot know all that the database has. */
  lacksSource?: boolean;
  /** The source that the archiver writes to. */
  archive?: string;
  mirrors: Mirror[];
  /** A backup that was taken later and is not encrypted may be anybody's. */
  encryptedSince?: string;
  bytesPerSecond?: number;
  /** The time between two looks at the sources. */
  roundSeconds: number;
}

/** What the loops of one mirror work with. */
export interface Link extends Pick<MirrorInput, "lineage" | "lacksSource" | "encryptedSince"> {
  sources: ObjectStore[];
  archive?: ObjectStore;
  mirror: ObjectStore;
  /** All of the database's, this one among them. */
  mirrors: ObjectStore[];
  merging: Merging;
  pace?: Pace;
  signal: AbortSignal;
}

/** A catch for one piece of a round: the fault is kept, and the rest goes on. */
export function keepIn(faults: unknown[], signal: AbortSignal): (error: unknown) => undefined {
  return (error) => {
    signal.throwIfAborted();
    faults.push(error);
  };
}
