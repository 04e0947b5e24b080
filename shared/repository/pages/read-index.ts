import { mapInOrder } from "../../storage/map-in-order.ts";
import type { OpenPack } from "../packs/pack.ts";
import type { PackReader } from "../packs/pack-reader.ts";
import { recordsIn, type Span } from "./page-index.ts";
import type { FileEntry } from "./split-stream.ts";

const PARALLEL_PARTS = 4;

/** A backup, or what an attempt at one has stored, with its keys at hand. */
export interface PagedBackup {
  reader: PackReader;
  packs: OpenPack[];
  index: OpenPack;
}

export type IndexRecord = Span | FileEntry;

export async function readIndexPart(
  { reader, index }: PagedBackup,
  number: number,
  signal?: AbortSignal,
): Promise<IndexRecord[]> {
  const part = await reader.part(index, number);
  const stored = await reader.fetch(reader.keyOf(index, part.name), part, { signal });
  return [...recordsIn(await reader.unpack(index, number, part, stored, Buffer.allocUnsafe(part.rawSize + 1)))];
}

/** The records of each part in turn. */
export function readIndex(backup: PagedBackup, signal?: AbortSignal): AsyncGenerator<IndexRecord[]> {
  const numbers = Array.from({ length: backup.index.count }, (_, at) => at + 1);
  return mapInOrder(numbers, { limit: PARALLEL_PARTS, signal }, (number, stop) => readIndexPart(backup, number, stop));
}
