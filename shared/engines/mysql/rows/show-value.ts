import { isUtf8 } from "node:buffer";
import { SocketAddress } from "node:net";
import { baseType, type Column, labelsOf } from "./columns.ts";
import { bytesOf, type Value, type ValueKind } from "./values.ts";

/** The labels under which TextDecoder knows MySQL's character sets, where they differ. */
const ENCODINGS: Record<string, string | undefined> = {
  utf8mb3: "utf-8",
  utf8mb4: "utf-8",
  ucs2: "utf-16be",
  utf16: "utf-16be",
  utf16le: "utf-16le",
  koi8r: "koi8-r",
  koi8u: "koi8-u",
  cp932: "sjis",
  ujis: "euc-jp",
  eucjpms: "euc-jp",
  euckr: "euc-kr",
  latin7: "iso-8859-13",
};

/** A value for people. Bytes that are no text are shown in hex. */
export function showValue(value: Value, kind: ValueKind, column?: Column): Value {
  if (value === null) return null;
  const base = column && baseType(column);
  if (column && base === "enum") return labelsOf(column)[Number(value) - 1] ?? "";
  if (column && base === "set")
    return labelsOf(column)
      .filter((_, bit) => (BigInt(value) >> BigInt(bit)) & 1n)
      .join();
  if (kind !== "bytes") return value;
  const bytes = bytesOf(value);
  const hex = (): string => bytes.toString("hex");
  if (base === "uuid") return hex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  if (base === "inet4") return bytes.join(".");
  if (base === "inet6")
    return new SocketAddress({ address: hex().replace(/.{4}(?=.)/g, "$&:"), family: "ipv6" }).address;
  const charset = column ? column.charset : isUtf8(bytes) && !value.includes("\0") ? "utf8mb4" : undefined;
  return (charset ? decodeText(bytes, charset) : undefined) ?? `0x${hex()}`;
}

function decodeText(bytes: Buffer, charset: string): string | undefined {
  try {
    return new TextDecoder(ENCODINGS[charset] ?? charset, { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
