import { type OpenSegment, type Segment, segmentDamaged } from "../../../repository/segment.ts";
import type { ObjectStore } from "../../../storage/object-store.ts";
import { BinlogDamaged, BinlogScanner, type Piece } from "./scanner.ts";

/** A segment's pieces. They are known to be whole, and to match its header, only once the iteration has ended. */
export async function* scanSegment(
  store: ObjectStore,
  segment: Segment,
  { header, bytes }: OpenSegment,
): AsyncGenerator<Piece[]> {
  const scanner = new BinlogScanner("file");
  let seen = header.before;
  let damage: BinlogDamaged | undefined;
  for await (const chunk of bytes()) {
    // A damaged segment is read on to its checksum, which tells whether only the download was corrupt.
    if (damage) continue;
    try {
      const pieces = [...scanner.push(chunk)];
      for (const piece of pieces) if (piece.kind === "commit") seen = seen.advancedTo(piece.transaction.gtid);
      yield pieces;
    } catch (error) {
      if (!(error instanceof BinlogDamaged)) throw error;
      damage = error;
    }
  }
  if (damage) throw segmentDamaged(store, segment, damage.message);
  if (!scanner.atBoundary || seen.toString() !== header.after.toString()) {
    throw segmentDamaged(store, segment, `it ends at ${seen}, and its header says ${header.after}`);
  }
}
