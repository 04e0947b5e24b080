import type { BackupPoint } from "../repository/manifest-schema.ts";
import type { Segment, SegmentHeader } from "../repository/segment.ts";
import type { Gtid, GtidSet } from "./gtid-set.ts";
import type { Route } from "./route.ts";
import type { RecoveryTarget, WalMark } from "./target.ts";

export interface Commit {
  gtid: Gtid;
  committedAt: number;
}

/** A commit's time, and the position just before it. */
export interface FoundCommit {
  before: GtidSet;
  committedAt: number;
}

/** All that the planning functions read from storage, beyond the listings in a history. */
export interface ArchiveReader {
  url: string;
  /** Why a storage that the database used earlier could not be read. */
  problems?: readonly unknown[];
  readHeader(segment: Segment): Promise<SegmentHeader>;
  /** The first commit in a segment that `wanted` accepts. */
  findCommit(segment: Segment, wanted: (commit: Commit) => boolean): Promise<FoundCommit | undefined>;
  /** The LSN of the last such mark in these segments of WAL. */
  findMark?(segments: readonly Segment[], mark: WalMark): Promise<number | undefined>;
  /** The route through the binlogs that Percona's collector left in the same place, if they give one. */
  collected?(backup: BackupPoint, target: RecoveryTarget, crossGaps: boolean): Promise<Route | undefined>;
}
