import { type OpenSegment, type Segment, segmentDamaged } from "../archive/segment.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { BinlogDamaged, BinlogScanner, type Piece } from "./scanner.ts";

/** A segment's pieces. Only once it has ended is it proved that they are whole, and add up to its header. */
export async function* scanSegment(
  store: ObjectStore,
  segment: Segment,
  { header, bytes }: OpenSegment,
): AsyncGenerator<Piece[]> {
  const scanner = new BinlogScanner("file");
  let seen = header.before;
  try {
    for await (const chunk of bytes()) {
      const pieces = [...scanner.push(chunk)];
      for (const piece of pieces) if (piece.kind === "commit") seen = seen.advancedTo(piece.transaction.gtid);
      yield pieces;
    }
  } catch (error) {
    throw error instanceof BinlogDamaged ? segmentDamaged(store, segment, error.message) : error;
  }
  if (!scanner.atBoundary || seen.toString() !== header.after.toString()) {
    throw segmentDamaged(store, segment, `it ends at ${seen}, and its header says ${header.after}`);
  }
}
