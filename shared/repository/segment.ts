import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { z } from "zod";
import { DataKey, envelopeSchema, NotAuthentic } from "../crypto/data-key.ts";
import { refusePlainSegment } from "../crypto/plain-data.ts";
import { decryptStream, encryptStream } from "../crypto/sealed-stream.ts";
import { type ColumnNotes, columnNotesSchema } from "../engines/mysql/rows/column-notes.ts";
import { type WalNotes, walFactsSchema, walNotesSchema } from "../engines/postgres/wal-notes.ts";
import { Refusal } from "../errors.ts";
import { fromAnyCopy } from "../storage/copies.ts";
import { ObjectExists, ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { withChecksum, withSecondTry } from "./checked-record.ts";

import { packField, unpackField } from "./packed-field.ts";
import { ARCHIVE_FORMAT, gtidSetSchema, parseRecord, timelineFolder } from "./timeline.ts";
import { compressStream, DamagedData, decompressStream } from "./zstd.ts";

/** What a listing tells of a segment. It only guides the search: the proof is in the header and the events. */
export interface Segment {
  key: string;
  size: number;
  /** The sizes of the GTID sets before and after the segment. A timeline's set only grows, so these give the order. */
  from: number;
  to: number;
  /** Its newest commit, in milliseconds since 1970. */
  lastCommit: number;
  /** For a bare binlog file, as Percona's collector stores them: the header that it lacks. */
  plain?: SegmentHeader;
  /** Which of a history's archives holds it. The first, when left out. */
  archive?: number;
}

/** An encrypted segment has a format of its own, so that a release that cannot decrypt it says so. */
const ENCRYPTED_FORMAT = 2;

const headerSchema = z.object({
  format: z.literal([ARCHIVE_FORMAT, ENCRYPTED_FORMAT]),
  timeline: z.string(),
  before: gtidSetSchema,
  after: gtidSetSchema,
  lastCommitAt: z.iso.datetime(),
  /** The CRC of all that follows the header, in a small segment. It shows damage before any byte has been used. */
  bodyCrc32: z.number().optional(),
  /** Given for PostgreSQL's WAL. */
  wal: walFactsSchema.optional(),
  /** What a search of WAL needs, or the columns of a binlog's tables, as `packField` writes it. */
  notes: z.base64().optional(),
  encryption: envelopeSchema.optional(),
});

export type SegmentHeader = z.infer<typeof headerSchema>;

/** zstd passes over a frame with this number, so the header does not keep stock tools from the binlog. */
const SKIPPABLE_FRAME = 0x184d2a50;
const FRAME_PREFIX = 8;
const HEADER_GUESS = 4096;
const LARGEST_HEADER = 16 * 1024 * 1024;
/** Up to this size a segment moves in one request; past it, as a stream. */
const SMALL_SEGMENT = 2 * 1024 * 1024;
/** Up to this size, one that must be proved before its use is kept in memory, which spares a second download. */
const HELD_SEGMENT = 16 * 1024 * 1024;
const MOST_LISTINGS = 10;
const NAME = /\/(\d{16})-(\d{16})-(\d{1,15})\.(?:binlog|wal)\.zst$/;

/** Not a Refusal: the next listing shows whether another segment covers it. */
export class SegmentGone extends Error {
  constructor(url: string) {
    super(`${url} was deleted while it was being read`);
    this.name = "SegmentGone";
  }
}

export async function writeSegment(
  store: ObjectStore,
  header: Omit<SegmentHeader, "format" | "encryption" | "notes">,
  log: { size: number; bytes: AsyncIterable<Uint8Array>; notes?: WalNotes | ColumnNotes },
): Promise<void> {
  const [from, to] = [header.before, header.after].map((set) => String(set.size).padStart(16, "0"));
  const key = `${timelineFolder(header.timeline)}/segments/${from}-${to}-${Date.parse(header.lastCommitAt)}.${header.wal ? "wal" : "binlog"}.zst`;
  const dataKey = await DataKey.create(store.keys);
  const notes = log.notes && (await packField("notes", log.notes, dataKey));
  const headerFrame = (bodyCrc32?: number): Buffer => {
    const { timeline, before, after, lastCommitAt, wal } = header;
    const format = dataKey ? ENCRYPTED_FORMAT : ARCHIVE_FORMAT;
    const encryption = dataKey?.seal(sealedRecord(header));
    const fields = { format, timeline, before, after, lastCommitAt, wal, notes, bodyCrc32, encryption };
    const json = Buffer.from(JSON.stringify(withChecksum(fields)));
    const prefix = Buffer.alloc(FRAME_PREFIX);
    prefix.writeUInt32LE(SKIPPABLE_FRAME, 0);
    prefix.writeUInt32LE(json.length, 4);
    return Buffer.concat([prefix, json]);
  };
  async function* body(front?: Buffer): AsyncGenerator<Uint8Array> {
    if (front) yield front;
    const compressed = compressStream(log.bytes);
    yield* dataKey ? encryptStream(dataKey, compressed) : compressed;
  }
  try {
    const small = log.size <= SMALL_SEGMENT ? await buffer(body()) : undefined;
    if (small) await store.put(key, Buffer.concat([headerFrame(crc32(small)), small]), { createOnly: true });
    else await store.putStream(key, body(headerFrame()), { createOnly: true });
  } catch (error) {
    // The name fixes the transactions, so whoever came first stored the same ones.
    if (!(error instanceof ObjectExists)) throw error;
  }
}

/** What a key tells of its segment. Undefined for any other object. */
export function segmentNamed(key: string): Pick<Segment, "from" | "to" | "lastCommit"> | undefined {
  const [, from, to, lastCommit] = NAME.exec(key) ?? [];
  return from ? { from: Number(from), to: Number(to), lastCommit: Number(lastCommit) } : undefined;
}

/** In order of `from`. Segments may overlap. */
export async function listSegments(store: ObjectStore, timeline: string): Promise<Segment[]> {
  // A listing that a compaction overtakes may miss both a merged segment and its sources. A true gap shows twice.
  for (let holes = "", listings = 1; ; listings++) {
    const segments: Segment[] = [];
    for await (const { key, size } of store.list(`${timelineFolder(timeline)}/segments/`)) {
      const named = segmentNamed(key);
      if (named) segments.push({ key, size, ...named });
    }
    // Not every server lists in order.
    segments.sort((a, b) => a.from - b.from || a.to - b.to);
    const found = holesIn(segments).join();
    if (found === "" || found === holes || listings === MOST_LISTINGS) return segments;
    holes = found;
  }
}

function holesIn(segments: Segment[]): number[] {
  const holes: number[] = [];
  let covered = segments[0]?.from ?? 0;
  for (const { from, to } of segments) {
    if (from > covered) holes.push(covered, from);
    covered = Math.max(covered, to);
  }
  return holes;
}

export async function readSegmentHeader(store: ObjectStore, segment: Segment): Promise<SegmentHeader> {
  return (
    segment.plain ??
    fromAnyCopyOf(store, segment, (from, copy) =>
      withSecondTry(async () => parseHeader(from, copy, await fetchStart(from, copy))),
    )
  );
}

function fromAnyCopyOf<T>(
  store: ObjectStore,
  segment: Segment,
  read: (store: ObjectStore, copy: Segment) => Promise<T>,
): Promise<T> {
  return fromAnyCopy(store, segment.key, (from, size = segment.size) => read(from, { ...segment, size }), {
    isOriginal: true,
  });
}

export function isWalSegment({ key }: Segment): boolean {
  return key.endsWith(".wal.zst");
}

export async function readWalNotes(store: ObjectStore, segment: Segment, header: SegmentHeader): Promise<WalNotes> {
  const key = await unlockSegment(store, segment, header);
  return unpackField("notes", walNotesSchema, header.notes ?? "", key).catch(() => {
    throw segmentDamaged(store, segment, "its notes cannot be read");
  });
}

/** Empty for a segment without them. They only name things, so damage to them fails nothing. */
export async function readColumnNotes(
  store: ObjectStore,
  segment: Segment,
  header: SegmentHeader,
): Promise<ColumnNotes> {
  if (!header.notes) return [];
  const key = await unlockSegment(store, segment, header).catch((error) => {
    throw error instanceof NotAuthentic ? segmentDamaged(store, segment, error.message) : error;
  });
  return unpackField("notes", columnNotesSchema, header.notes, key).catch(() => []);
}

export interface OpenSegment {
  header: SegmentHeader;
  /** A binlog file of whole transactions, or whole records of WAL. */
  bytes(): AsyncIterable<Buffer>;
}

/** Fetches a small segment whole, so that several can be opened ahead of their use. */
export async function openSegment(store: ObjectStore, segment: Segment): Promise<OpenSegment> {
  if (segment.plain) {
    await unlockSegment(store, segment, segment.plain);
    return { header: segment.plain, bytes: () => plainBytes(store, segment) };
  }
  if (store.copiesOf) return openAnyCopy(store, segment);
  const { header, bytes } = await withSecondTry(() => download(store, segment));
  async function* checked(): AsyncGenerator<Buffer> {
    try {
      yield* bytes();
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === "SegmentDamaged")) throw error;
      // Wrong bytes may have been used already, so a second download can only show that the stored segment is whole.
      for await (const _ of (await download(store, segment)).bytes());
      throw new Error(`${store.url(segment.key)} is whole, but was spoilt on its way here`);
    }
  }
  return { header, bytes: checked };
}

/** Bytes that have been used cannot be taken back, so where there is a choice of copies, one is proved first. */
async function openAnyCopy(store: ObjectStore, segment: Segment): Promise<OpenSegment> {
  const prove = (): Promise<OpenSegment> =>
    fromAnyCopyOf(store, segment, (from, copy) =>
      withSecondTry(async () => {
        const open = await download(from, copy, copy.size <= HELD_SEGMENT ? await fetch(from, copy) : undefined);
        for await (const _ of open.bytes());
        return open;
      }),
    );
  if (segment.size <= SMALL_SEGMENT) return prove();
  async function* bytes(): AsyncGenerator<Buffer> {
    yield* (await prove()).bytes();
  }
  return { header: await readSegmentHeader(store, segment), bytes };
}

/**
 * A segment's stored bytes, for a copy elsewhere. They are checked as a restore would check them, and a large
 * segment's stream fails at its end if they are not whole.
 */
export async function readStoredSegment(store: ObjectStore, segment: Segment): Promise<Buffer | AsyncIterable<Buffer>> {
  const check = async ({ header, bytes }: OpenSegment): Promise<void> => {
    const isNamed = header.before.size === segment.from && header.after.size === segment.to;
    if (!isNamed || !segment.key.startsWith(`${timelineFolder(header.timeline)}/`))
      throw segmentDamaged(store, segment, "its header does not match its name");
    for await (const _ of bytes());
  };
  if (segment.size <= HELD_SEGMENT) {
    return withSecondTry(async () => {
      const whole = await fetch(store, segment);
      await check(await download(store, segment, whole));
      return whole;
    });
  }
  // One pass proves the bytes and notes their digest, and the next must give the same.
  const proved = await withSecondTry(async () => {
    const hash = createHash("sha256");
    await check(await download(store, segment, undefined, (bytes) => hash.update(bytes)));
    return hash.digest("hex");
  });
  return (async function* (): AsyncGenerator<Buffer> {
    const hash = createHash("sha256");
    for await (const bytes of await store.getStream(segment.key)) {
      hash.update(bytes);
      yield bytes;
    }
    if (hash.digest("hex") !== proved) throw new Error(`${store.url(segment.key)} was spoilt on its way here`);
  })();
}

/** `held` is the whole object, if the caller has it. `onStored` sees each byte of one that is streamed. */
async function download(
  store: ObjectStore,
  segment: Segment,
  held?: Buffer,
  onStored?: (bytes: Uint8Array) => void,
): Promise<OpenSegment> {
  const whole = held ?? (segment.size <= SMALL_SEGMENT ? await fetch(store, segment) : undefined);
  const start = whole ?? (await fetchStart(store, segment));
  const header = parseHeader(store, segment, start);
  const offset = headerEnd(store, segment, start);
  if (whole && header.bodyCrc32 !== undefined && crc32(whole.subarray(offset)) !== header.bodyCrc32)
    throw segmentDamaged(store, segment, "its checksum does not match its content");
  async function* stored(): AsyncGenerator<Uint8Array> {
    if (whole) return yield whole.subarray(offset);
    onStored?.(start.subarray(0, offset));
    const range = { offset, length: Number.POSITIVE_INFINITY };
    for await (const bytes of await store.getStream(segment.key, { range })) {
      onStored?.(bytes);
      yield bytes;
    }
  }
  async function* bytes(): AsyncGenerator<Buffer> {
    try {
      const key = await unlockSegment(store, segment, header);
      yield* decompressStream(key ? decryptStream(key, stored()) : stored());
    } catch (error) {
      if (error instanceof ObjectMissing) throw new SegmentGone(store.url(segment.key));
      const isDamage = error instanceof DamagedData || error instanceof NotAuthentic;
      throw isDamage ? segmentDamaged(store, segment, error.message) : error;
    }
  }
  return { header, bytes };
}

/** The key of an encrypted segment. A Refusal if the store lacks it, or if the segment should have one. */
export async function unlockSegment(
  store: ObjectStore,
  { key, to, plain }: Segment,
  header: SegmentHeader,
): Promise<DataKey | undefined> {
  if (header.encryption) return DataKey.open(store.keys, header.encryption, sealedRecord(header), store.url(key));
  // Nothing authenticates a plain header, so the timeline is the one whose folder it lies in.
  refusePlainSegment(store, key, plain?.timeline ?? key.split("/")[1] ?? "", Math.max(to, header.after.size));
  return undefined;
}

async function* plainBytes(store: ObjectStore, { key }: Segment): AsyncGenerator<Buffer> {
  yield* await store.getStream(key);
}

export function segmentDamaged(store: ObjectStore, segment: Pick<Segment, "key">, cause: string): Refusal {
  const mend = "Restore to a point before it, or from a backup taken after it.";
  return new Refusal(
    "SegmentDamaged",
    `${segment.key.includes(".wal.") ? "WAL" : "Binlog"} segment ${store.url(segment.key)} is damaged: ${cause}. ${mend}`,
  );
}

async function fetch(store: ObjectStore, segment: Segment, length?: number): Promise<Buffer> {
  if (segment.size === 0) throw segmentDamaged(store, segment, "it is empty");
  try {
    return await store.get(segment.key, length === undefined ? {} : { range: { offset: 0, length } });
  } catch (error) {
    throw error instanceof ObjectMissing ? new SegmentGone(store.url(segment.key)) : error;
  }
}

/** Fetches at least the whole header. */
async function fetchStart(store: ObjectStore, segment: Segment): Promise<Buffer> {
  const read = (length: number): Promise<Buffer> => fetch(store, segment, Math.min(length, segment.size));
  const start = await read(HEADER_GUESS);
  const end = headerEnd(store, segment, start);
  return end > start.length ? read(end) : start;
}

/** What an encrypted segment's envelope authenticates of its header. */
function sealedRecord({ timeline, before, after, lastCommitAt, wal }: Omit<SegmentHeader, "format">): string {
  const ofWal = wal
    ? [
        [
          wal.systemId,
          wal.timeline,
          wal.version,
          wal.segmentBytes,
          wal.committed,
          wal.last.start,
          wal.last.crc,
          wal.xids,
        ],
      ]
    : [];
  return JSON.stringify([timeline, before, after, lastCommitAt, ...ofWal]);
}

function headerEnd(store: ObjectStore, segment: Segment, start: Buffer): number {
  const framed = start.length >= FRAME_PREFIX && start.readUInt32LE(0) === SKIPPABLE_FRAME;
  if (!framed || start.readUInt32LE(4) > LARGEST_HEADER) throw segmentDamaged(store, segment, "it has no header");
  return FRAME_PREFIX + start.readUInt32LE(4);
}

function parseHeader(store: ObjectStore, segment: Segment, start: Buffer): SegmentHeader {
  const text = start.toString("utf8", FRAME_PREFIX, headerEnd(store, segment, start));
  try {
    return parseRecord(text, headerSchema, store.url(segment.key), ENCRYPTED_FORMAT);
  } catch (error) {
    if (!(error instanceof Refusal && error.reason === "ArchiveDamaged")) throw error;
    throw segmentDamaged(store, segment, "its header cannot be read, or does not match its checksum");
  }
}
