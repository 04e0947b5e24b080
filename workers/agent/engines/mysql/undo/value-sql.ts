import { normalJson } from "../../../../../shared/engines/mysql/rows/binary-json.ts";
import { bytesOf, type Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import type { LiveColumn } from "./live-table.ts";

/** Character sets in which ASCII takes more than a byte, or means something else. */
const NOT_ASCII = /^(ucs2|utf16|utf32|swe7)/;
/** Printable ASCII but for the quote and the backslash, whose meaning depends on sql_mode. */
const PLAIN_TEXT = /^[ -&(-[\]-~]*$/;

/** SQL whose result `fromServer` turns into the column's Value. The session must be in UTC. */
export function selectOf({ kind }: LiveColumn, quoted: string): string {
  if (kind === "float") return `${quoted} + 0e0`;
  if (kind === "ordinal") return `CAST(${quoted} AS UNSIGNED)`;
  // Adding nothing drops the zeros of ZEROFILL.
  if (kind === "number") return `${quoted} + 0`;
  return kind === "time" ? quoted : `CAST(${quoted} AS BINARY)`;
}

export function fromServer({ kind }: LiveColumn, text: Value): Value {
  if (text === null) return null;
  if (kind === "json") return normalJson(bytesOf(text).toString());
  return kind === "float" ? `${Number(text)}` : text;
}

export function literalOf({ kind, charset }: LiveColumn, value: Value): string {
  if (value === null) return "NULL";
  switch (kind) {
    case "number":
    case "ordinal":
      return value;
    case "float":
      return Number(value).toExponential();
    case "time":
      return `'${value}'`;
    case "json":
      return `CAST(${stringLiteral(Buffer.from(value).toString("latin1"), "utf8mb4")} AS JSON)`;
    case "bytes":
      return charset ? stringLiteral(value, charset) : `X'${bytesOf(value).toString("hex")}'`;
  }
}

function stringLiteral(bytes: string, charset: string): string {
  const isPlain = PLAIN_TEXT.test(bytes) && !NOT_ASCII.test(charset);
  return `_${charset} ${isPlain ? `'${bytes}'` : `X'${bytesOf(bytes).toString("hex")}'`}`;
}

/** A condition for the rows in which these expressions have one of these sets of values, none of which is NULL. */
export function amongSql(sides: string[], like: LiveColumn[], tuples: Value[][]): string {
  const list = (items: string[]): string => (items.length === 1 ? (items[0] as string) : `(${items.join(",")})`);
  const literals = tuples.map((tuple) => list(tuple.map((value, at) => literalOf(like[at] as LiveColumn, value))));
  return `${list(sides)} IN (${literals.join(",")})`;
}
