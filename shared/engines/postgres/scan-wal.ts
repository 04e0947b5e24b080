import type { Commit, FoundCommit } from "../../recovery/archive-reader.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import type { WalMark } from "../../recovery/target.ts";
import {
  type OpenSegment,
  openSegment,
  readWalNotes,
  type Segment,
  type SegmentHeader,
  segmentDamaged,
} from "../../repository/segment.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { formatLsn, WAL } from "./lsn.ts";
import { lsnBefore, Tallies, type WalFacts } from "./wal-notes.ts";
import { readCommit, readEvent } from "./wal-records.ts";
import { WalDamaged, type WalRecord, WalScanner } from "./wal-scanner.ts";

export interface ScannedChunk {
  bytes: Buffer;
  /** The LSN of its first byte. */
  at: number;
}

export function walFactsOf(store: ObjectStore, segment: Segment, { wal, before, after }: SegmentHeader): WalFacts {
  if (wal && before.size === segment.from && after.size === segment.to) return wal;
  throw segmentDamaged(store, segment, "its header does not match its name");
}

/** Visits a segment's records. They are known to be whole, and to match its header, only once the iteration has ended. */
export async function* scanWal(
  store: ObjectStore,
  segment: Segment,
  { header, bytes }: OpenSegment,
  visit: (record: WalRecord) => void = () => {},
): AsyncGenerator<ScannedChunk> {
  const scanner = new WalScanner(segment.from, walFactsOf(store, segment, header).segmentBytes);
  let damage: Error | undefined;
  for await (const chunk of bytes()) {
    // A damaged segment is read on to its checksum, which tells whether only the download was corrupt.
    if (damage) continue;
    const { at } = scanner;
    try {
      scanner.push(chunk, visit);
    } catch (error) {
      if (!(error instanceof WalDamaged || error instanceof RangeError)) throw error;
      damage = error;
      continue;
    }
    yield { bytes: chunk, at };
  }
  if (damage) throw segmentDamaged(store, segment, damage.message);
  if (scanner.end !== segment.to || scanner.at !== segment.to)
    throw segmentDamaged(store, segment, `it ends at ${formatLsn(scanner.end)}, and its header says ${header.after}`);
}

/** `scanWal` for a caller that wants only the records. */
export async function visitWal(
  store: ObjectStore,
  segment: Segment,
  open: OpenSegment,
  visit: (record: WalRecord) => void,
): Promise<void> {
  for await (const _ of scanWal(store, segment, open, visit));
}

/** `before` is the end of the commit before, so that nothing of a transaction in between is left half done. */
export async function findWalCommit(
  store: ObjectStore,
  segment: Segment,
  open: OpenSegment,
  wanted: (commit: Commit) => boolean,
): Promise<FoundCommit | undefined> {
  let { committed, version } = walFactsOf(store, segment, open.header);
  let found: FoundCommit | undefined;
  await visitWal(store, segment, open, (record) => {
    const event = found ? undefined : readCommit(record, version);
    if (!event) return;
    if (wanted({ gtid: { source: WAL, number: record.end }, committedAt: event.at }))
      found = { before: GtidSet.upToLsn(committed), committedAt: event.at };
    committed = record.end;
  });
  return found;
}

/** The LSN of a restore point's end, or of just before a transaction. Of several in the segment, the last. */
export async function findWalMark(
  store: ObjectStore,
  segment: Segment,
  header: SegmentHeader,
  { xid, name }: WalMark,
): Promise<number | undefined> {
  const { xids: [lowest, highest] = [1, 0], version } = walFactsOf(store, segment, header);
  // Ids may be given with their epoch, which WAL does not have.
  const shortXid = xid === undefined ? undefined : xid % 2 ** 32;
  if (shortXid !== undefined && (shortXid < lowest || shortXid > highest)) return undefined;
  const notes = await readWalNotes(store, segment, header);
  if (name !== undefined && !notes.restorePoints.includes(name)) return undefined;
  const tallies = new Tallies(notes.open);
  let lsn: number | undefined;
  await visitWal(store, segment, await openSegment(store, segment), (record) => {
    const event = readEvent(record, version);
    const tally = event && tallies.take(event, record.start);
    if (event?.kind === "restorePoint" && event.name === name) lsn = record.end;
    if (event?.kind === "commit" && tally && event.xid === shortXid) lsn = lsnBefore(tally, record);
  });
  return lsn;
}
