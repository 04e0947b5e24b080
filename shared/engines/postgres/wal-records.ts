import { RECORD_HEADER, type WalRecord } from "./wal-scanner.ts";

/** What a record means to Refloat. A file is `DATABASE_OID/RELFILENODE`, and times are milliseconds since 1970. */
export type WalEvent =
  | { kind: "rows"; xid: number; file: string; operation: RowOperation; count: number }
  | CommitEvent
  | { kind: "abort"; xid: number; subxids: number[] }
  | { kind: "prepare"; at: number }
  | { kind: "dropDatabase"; xid: number; database: string }
  | { kind: "restorePoint"; name: string; at: number }
  | { kind: "createTablespace"; oid: string; location: string; locationAt: number }
  | { kind: "running"; oldestXid: number };

export interface CommitEvent {
  kind: "commit";
  xid: number;
  at: number;
  subxids: number[];
  dropped: string[];
  /** The relations whose definition it changed, each as `DATABASE_OID/OID`. OID 0 is all, and none is something else of that database. */
  altered: string[];
}

/** Indexes into a triple of counts. */
export const ROW_OPERATIONS = ["INSERT", "UPDATE", "DELETE"] as const;
export type RowOperation = 0 | 1 | 2;

const RESOURCE_MANAGERS = {
  xlog: 0,
  xact: 1,
  database: 4,
  tablespace: 5,
  standby: 8,
  heap2: 9,
  heap: 10,
  sequence: 15,
  message: 21,
};
/** By the record's operation bits: insert, delete, update and heap-only update. */
const HEAP_OPERATIONS: Record<number, RowOperation> = { 0: 0, 16: 2, 32: 1, 64: 1 };
const MULTI_INSERT = 0x50;
const RESTORE_POINT = 0x70;
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);

/** Undefined for the many records that say nothing of interest. `version` is the server's major version. */
export function readEvent({ bytes }: WalRecord, version: number): WalEvent | undefined {
  const xid = bytes.readUInt32LE(4);
  const info = (bytes[16] as number) & 0xf0;
  switch (bytes[17]) {
    case RESOURCE_MANAGERS.heap: {
      const operation = HEAP_OPERATIONS[info & 0x70];
      return operation === undefined
        ? undefined
        : { kind: "rows", xid, file: firstFile(bytes, version), operation, count: 1 };
    }
    case RESOURCE_MANAGERS.heap2: {
      if ((info & 0x70) !== MULTI_INSERT) return undefined;
      return {
        kind: "rows",
        xid,
        file: firstFile(bytes, version),
        operation: 0,
        count: mainData(bytes, version).readUInt16LE(2),
      };
    }
    case RESOURCE_MANAGERS.xact:
      return readEnding(mainData(bytes, version), info, xid, version);

    case RESOURCE_MANAGERS.database:
      if (info !== (version >= 15 ? 0x20 : 0x10)) return undefined;
      return { kind: "dropDatabase", xid, database: `${mainData(bytes, version).readUInt32LE()}` };
    case RESOURCE_MANAGERS.tablespace: {
      if (info !== 0) return undefined;
      const data = mainData(bytes, version);
      return {
        kind: "createTablespace",
        oid: `${data.readUInt32LE()}`,
        location: textAt(data, 4),
        locationAt: bytes.length - data.length + 4,
      };
    }
    case RESOURCE_MANAGERS.standby:
      return info === 0x10 ? { kind: "running", oldestXid: mainData(bytes, version).readUInt32LE(16) } : undefined;
    case RESOURCE_MANAGERS.xlog: {
      if (info !== RESTORE_POINT) return undefined;
      const data = mainData(bytes, version);
      return { kind: "restorePoint", at: timeAt(data, 0), name: textAt(data, 8) };
    }
    default:
      return undefined;
  }
}

/** The file of the sequence that a record moves, if it does. */
export function sequenceFileIn({ bytes }: WalRecord, version: number): string | undefined {
  return bytes[17] === RESOURCE_MANAGERS.sequence ? firstFile(bytes, version) : undefined;
}

/** A commit that writes nothing else, and so puts all commits before it on disk. */
export const EMIT_FLUSH = "pg_logical_emit_message(true, 'refloat', '')";
const MESSAGE_PREFIX_AT = 24;

/** The transaction of the `EMIT_FLUSH` that wrote a record, if one did. */
export function flushingXidIn({ bytes }: WalRecord, version: number): number | undefined {
  const isFlush =
    bytes[17] === RESOURCE_MANAGERS.message && textAt(mainData(bytes, version), MESSAGE_PREFIX_AT) === "refloat";
  return isFlush ? bytes.readUInt32LE(4) : undefined;
}

/** `readEvent` for all but rows, which are most of the WAL. */
export function readRareEvent(record: WalRecord, version: number): WalEvent | undefined {
  return (record.bytes[17] as number) < RESOURCE_MANAGERS.heap2 ? readEvent(record, version) : undefined;
}

/** `readEvent` for commits and prepares alone, which spares the decoding of all other records. */
export function readCommit(
  record: WalRecord,
  version: number,
): Extract<WalEvent, { kind: "commit" | "prepare" }> | undefined {
  const event = record.bytes[17] === RESOURCE_MANAGERS.xact ? readEvent(record, version) : undefined;
  return event?.kind === "commit" || event?.kind === "prepare" ? event : undefined;
}

const ENDINGS: Record<number, "commit" | "abort" | "prepare"> = {
  0: "commit",
  16: "prepare",
  32: "abort",
  48: "commit",
  64: "abort",
};
/** The flags that tell which lists follow in a commit or an abort, in the lists' order. */
const HAS = { database: 1, subxids: 2, files: 4, statistics: 256, invalidations: 8, prepared: 16 };

const RELATION_CACHE = -2;

function readEnding(data: Buffer, info: number, ownXid: number, version: number): WalEvent | undefined {
  const kind = ENDINGS[info & 0x70];
  if (kind === "prepare") return { kind, at: timeAt(data, 16) };
  if (!kind) return undefined;
  const flags = info & 0x80 ? data.readUInt32LE(8) : 0;
  let at = flags & HAS.database ? 20 : 12;
  const list = <T>(flag: number, size: number, read?: (offset: number) => T): T[] => {
    if (!(flags & flag)) return [];
    const [length, first] = [data.readUInt32LE(at), at + 4];
    at = first + length * size;
    return read ? Array.from({ length }, (_, index) => read(first + index * size)) : [];
  };
  const subxids = list(HAS.subxids, 4, (offset) => data.readUInt32LE(offset));
  const dropped = list(HAS.files, 12, (offset) => fileAt(data, offset));
  list(HAS.statistics, version >= 18 ? 16 : 12);
  const altered = list(HAS.invalidations, 16, (offset) =>
    data.readInt8(offset) === RELATION_CACHE ? fileAt(data, offset) : `${data.readUInt32LE(offset + 4)}/`,
  );
  const xid = flags & HAS.prepared ? data.readUInt32LE(at) : ownXid;
  if (kind === "abort") return { kind, xid, subxids };
  return {
    kind,
    xid,
    subxids,
    dropped,
    at: timeAt(data, 0),
    altered,
  };
}

const BLOCK = { hasImage: 0x10, sameFile: 0x80 };
const FRAGMENT = { shortData: 255, longData: 254, origin: 253, topXid: 252 };

/** The first block reference always names its file. */
function firstFile(bytes: Buffer, version: number): string {
  return fileAt(bytes, RECORD_HEADER + 4 + imageHeaderSize(bytes, RECORD_HEADER, version));
}

function imageHeaderSize(bytes: Buffer, block: number, version: number): number {
  if (!(bytes.readUInt8(block + 1) & BLOCK.hasImage)) return 0;
  const flags = bytes.readUInt8(block + 8);
  const isCompressed = flags & (version >= 15 ? 0x1c : 0x02);
  return flags & 0x01 && isCompressed ? 7 : 5;
}

/** The record's own data is its last bytes, and the last of its headers gives their number. */
function mainData(bytes: Buffer, version: number): Buffer {
  for (let at = RECORD_HEADER; at < bytes.length; ) {
    const id = bytes.readUInt8(at);
    if (id === FRAGMENT.shortData) return bytes.subarray(bytes.length - bytes.readUInt8(at + 1));
    if (id === FRAGMENT.longData) return bytes.subarray(bytes.length - bytes.readUInt32LE(at + 1));
    if (id === FRAGMENT.origin) at += 3;
    else if (id === FRAGMENT.topXid) at += 5;
    else at += 8 + imageHeaderSize(bytes, at, version) + (bytes.readUInt8(at + 1) & BLOCK.sameFile ? 0 : 12);
  }
  return bytes.subarray(0, 0);
}

function fileAt(bytes: Buffer, offset: number): string {
  return `${bytes.readUInt32LE(offset + 4)}/${bytes.readUInt32LE(offset + 8)}`;
}

function timeAt(bytes: Buffer, offset: number): number {
  return POSTGRES_EPOCH_MS + Number(bytes.readBigInt64LE(offset)) / 1000;
}

function textAt(bytes: Buffer, offset: number): string {
  return bytes.toString("utf8", offset, bytes.indexOf(0, offset));
}
