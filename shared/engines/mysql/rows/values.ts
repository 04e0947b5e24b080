import { inflateRawSync, inflateSync } from "node:zlib";
import type { ColumnStorage } from "../binlog/row-events.ts";
import { normalJson, readJson } from "./binary-json.ts";
import { baseType, type Column, type LoggedType } from "./columns.ts";
import { readDate, readDatetime, readDecimal, readTime, readTimestamp } from "./packed-values.ts";

/**
 * A value in the one form in which the binlog's and the server's are compared: a number, a time or JSON as text,
 * an ENUM, SET or BIT as its number, and a string as its bytes, one character for each.
 */
export type Value = string | null;

export type ValueKind = "number" | "float" | "ordinal" | "time" | "json" | "bytes";

const INTEGER_TYPES = [1, 2, 3, 8, 9];
const KINDS = new Map<number, ValueKind>([
  ...[...INTEGER_TYPES, 246].map((type) => [type, "number"] as const),
  ...[4, 5].map((type) => [type, "float"] as const),
  ...[13, 16].map((type) => [type, "ordinal"] as const),
  ...[10, 17, 18, 19].map((type) => [type, "time"] as const),
  [245, "json"],
]);
const COMPRESSED = [140, 141];
/** The binlog drops the zero bytes at the end of these. */
const PADDED = ["binary", "uuid", "inet6", "inet4"];

export function kindOf({ type, metadata: [real] }: LoggedType): ValueKind {
  return KINDS.get(type) ?? (type === 254 && (real === 247 || real === 248) ? "ordinal" : "bytes");
}

export function bytesOf(text: string): Buffer {
  return Buffer.from(text, "latin1");
}

/** Turns a column's cells into values. Without its definition, an integer is taken to be signed. */
export function decoderOf(storage: ColumnStorage, column?: Column): (cell: string) => string {
  const { type, metadata, width } = storage;
  const [first = 0, second = 0] = metadata;
  if (INTEGER_TYPES.includes(type)) return integerDecoder(width, !column?.type.includes("unsigned"));
  if (type === 254 && kindOf(storage) === "ordinal") return integerDecoder(width, false);
  switch (type) {
    case 4:
      return (cell) => `${bytesOf(cell).readFloatLE()}`;
    case 5:
      return (cell) => `${bytesOf(cell).readDoubleLE()}`;
    case 10:
      return (cell) => readDate(bytesOf(cell));
    case 13:
      return (cell) => `${cell.charCodeAt(0) && cell.charCodeAt(0) + 1900}`;
    case 16:
      return (cell) => `${BigInt(`0x${bytesOf(cell).toString("hex")}`)}`;
    case 17:
      return (cell) => readTimestamp(bytesOf(cell), first);
    case 18:
      return (cell) => readDatetime(bytesOf(cell), first);
    case 19:
      return (cell) => readTime(bytesOf(cell), first);
    case 245:
      return (cell) => normalJson(readJson(bytesOf(cell.slice(-width))).text);
    case 246:
      return (cell) => readDecimal(cell, first, second);
  }
  if (COMPRESSED.includes(type)) return (cell) => uncompressed(cell.slice(-width));
  const least = column && PADDED.includes(baseType(column)) ? second : 0;
  return (cell) => cell.slice(Math.max(0, -width)).padEnd(least, "\0");
}

function integerDecoder(width: number, signed: boolean): (cell: string) => string {
  return (cell) => {
    let number = 0;
    for (let at = width - 1; at >= 0; at--) number = number * 256 + cell.charCodeAt(at);
    if (number > Number.MAX_SAFE_INTEGER)
      return `${signed ? bytesOf(cell).readBigInt64LE() : bytesOf(cell).readBigUInt64LE()}`;
    return `${signed && cell.charCodeAt(width - 1) > 127 ? number - 256 ** width : number}`;
  };
}

/** MariaDB's COMPRESSED: the first byte says whether it is, whether zlib's frame is left off, and how long the length is. */
function uncompressed(stored: string): string {
  const header = stored.charCodeAt(0);
  if (!header) return stored.slice(1);
  return (header & 8 ? inflateRawSync : inflateSync)(bytesOf(stored.slice(1 + (header & 7)))).toString("latin1");
}
