import { BinlogDamaged, BinlogScanner, type Piece } from "../../engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import { mapAll } from "../../storage/map-in-order.ts";
import type { ObjectStore, StoredObject } from "../../storage/object-store.ts";
import { segmentDamaged } from "../segment.ts";

/** One binlog file as Percona's collector stored it. */
export interface CollectedFile extends StoredObject {
  /** Its first event, in milliseconds since 1970. */
  startedAt: number;
  holds: GtidSet;
  /** What its server had logged before it. A member that joined by state transfer may know of less than it has. */
  previous: GtidSet;
}

const NAME = /^binlog_(\d{1,11})_(?:\d+_)?[\da-f]{32}$/;
const SET_ENDING = "-gtid-set";
const LAST_SET = "last-binlog-set-";
const BATCH = 64;
const PARALLEL_READS = 16;
/** Holds a file's list of earlier GTIDs, and bounds a set's text. */
const START_SIZE = 256 * 1024;

/** The files from about a backup's position on, oldest first. */
export async function listCollected(store: ObjectStore, position: GtidSet): Promise<CollectedFile[]> {
  const objects = new Map<string, StoredObject>();
  for await (const object of store.list("binlog_")) objects.set(object.key, object);
  // The collector writes a file's set after the file, so one without it is unfinished.
  const newestFirst = [...objects.values()]
    .filter(({ key }) => NAME.test(key) && objects.has(key + SET_ENDING))
    .map((object) => ({ ...object, startedAt: Number(NAME.exec(object.key)?.[1]) * 1000 }))
    .sort((a, b) => b.startedAt - a.startedAt);
  const files: CollectedFile[] = [];
  // Members' files overlap, so the search goes one batch past the first that the backup holds in full.
  for (let at = 0, last = newestFirst.length; at < last; at += BATCH) {
    await mapAll(newestFirst.slice(at, at + BATCH), { limit: PARALLEL_READS }, async (file) => {
      const holds = await readSet(store, file.key + SET_ENDING);
      if (holds.isEmpty) return;
      if (position.contains(holds)) last = Math.min(last, at + 2 * BATCH);
      else files.push({ ...file, holds, previous: await readPrevious(store, file) });
    });
  }
  return files.sort((a, b) => a.startedAt - b.startedAt || byFirstTransaction(a.holds, b.holds));
}

/** What the collector says its last file of each of these sources held. Undefined if it says so of none. */
export async function readLastCollected(store: ObjectStore, sources: string[]): Promise<GtidSet | undefined> {
  let last: GtidSet | undefined;
  for await (const { key } of store.list(LAST_SET)) {
    // Before v1.16, a line break could stand before the UUID.
    if (sources.includes(key.slice(LAST_SET.length).trim()))
      last = (await readSet(store, key)).union(last ?? GtidSet.EMPTY);
  }
  return last;
}

/** The collector does not record a file's last commit time, so this reads the whole file. */
export async function readLastCommit(store: ObjectStore, file: StoredObject): Promise<number> {
  let last = 0;
  for await (const piece of scan(store, file, await store.getStream(file.key)))
    if (piece.kind === "commit") last = Math.max(last, piece.transaction.committedAt);
  return Math.floor(last);
}

async function readSet(store: ObjectStore, key: string): Promise<GtidSet> {
  const text = (await store.get(key, { range: { offset: 0, length: START_SIZE } })).toString();
  try {
    return GtidSet.parse(text);
  } catch {
    throw segmentDamaged(store, { key }, "it is not a GTID set");
  }
}

async function readPrevious(store: ObjectStore, file: StoredObject): Promise<GtidSet> {
  const start = await store.get(file.key, { range: { offset: 0, length: START_SIZE } });
  for await (const piece of scan(store, file, [start])) {
    if (piece.kind === "previous") return piece.position;
    if (piece.kind === "begin") break;
  }
  return GtidSet.EMPTY;
}

async function* scan(
  store: ObjectStore,
  file: StoredObject,
  chunks: AsyncIterable<Buffer> | Buffer[],
): AsyncGenerator<Piece> {
  const scanner = new BinlogScanner("file");
  try {
    for await (const chunk of chunks) yield* scanner.push(chunk);
  } catch (error) {
    throw error instanceof BinlogDamaged ? segmentDamaged(store, file, error.message) : error;
  }
}

/** The names of files from the same second sort by a hash, which says nothing of their order. */
function byFirstTransaction(a: GtidSet, b: GtidSet): number {
  for (const [source, [first]] of a.entries()) {
    const other = [...b.entries()].find(([candidate]) => candidate === source);
    if (other) return first - other[1][0];
  }
  return 0;
}
