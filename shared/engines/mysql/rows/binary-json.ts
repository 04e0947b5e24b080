import { readDecimal, showClock, showDatetime } from "./packed-values.ts";

const TYPE = { object: 0, largeObject: 1, array: 2, largeArray: 3, literal: 4, double: 11, string: 12, opaque: 15 };
/** By type, an integer's bytes. The odd types are signed. */
const INTEGERS: Record<number, number | undefined> = { 5: 2, 6: 2, 7: 4, 8: 4, 9: 8, 10: 8 };
const LITERALS = ["null", "true", "false"];
const SQL_TYPE = { timestamp: 7, date: 10, time: 11, datetime: 12, decimal: 246 };
const STRING_OR_NUMBER = /"(?:[^"\\]+|\\.)*"|(-?)(\d+)(?:\.(\d+))?(?:e([+-]?\d+))?/gi;

/** A value of MySQL's JSON type. `isExact` is false where the text loses a type, as that of a date or a decimal. */
export function readJson(bytes: Buffer): { text: string; isExact: boolean } {
  let isExact = true;

  const sized = (start: number): Buffer => {
    let [at, length] = [start, 0];
    for (let shift = 0, more = true; more; shift += 7) {
      const byte = bytes.readUInt8(at++);
      length += (byte & 0x7f) * 2 ** shift;
      more = byte > 0x7f;
    }
    return bytes.subarray(at, at + length);
  };

  const container = (type: number, start: number): string => {
    const size = type === TYPE.largeObject || type === TYPE.largeArray ? 4 : 2;
    const isObject = type < TYPE.array;
    const count = bytes.readUIntLE(start, size);
    const keys = start + 2 * size;
    const entries = keys + (isObject ? count * (size + 2) : 0);
    const items: string[] = [];
    for (let index = 0; index < count; index++) {
      const entry = entries + index * (size + 1);
      const own = bytes.readUInt8(entry);
      const isInline = own === TYPE.literal || (INTEGERS[own] ?? 8) <= size;
      const offset = isInline ? entry + 1 - start : bytes.readUIntLE(entry + 1, size);
      if (offset === 0) throw new RangeError("a JSON value holds itself");
      const item = value(own, start + offset);
      const key = keys + index * (size + 2);
      const from = isObject ? start + bytes.readUIntLE(key, size) : 0;
      const name = isObject && JSON.stringify(bytes.toString("utf8", from, from + bytes.readUInt16LE(key + size)));
      items.push(name ? `${name}: ${item}` : item);
    }
    return isObject ? `{${items.join(", ")}}` : `[${items.join(", ")}]`;
  };

  const value = (type: number, at: number): string => {
    const width = INTEGERS[type];
    if (width === 8) return `${type % 2 ? bytes.readBigInt64LE(at) : bytes.readBigUInt64LE(at)}`;
    if (width) return `${type % 2 ? bytes.readIntLE(at, width) : bytes.readUIntLE(at, width)}`;
    if (type <= TYPE.largeArray) return container(type, at);
    if (type === TYPE.literal) return LITERALS[bytes.readUInt8(at)] ?? "null";
    if (type === TYPE.double) return `${bytes.readDoubleLE(at)}`.replace(/^-?\d+$/, "$&.0");
    if (type === TYPE.string) return JSON.stringify(sized(at).toString());
    if (type !== TYPE.opaque) throw new RangeError(`JSON type ${type} is unknown`);
    isExact = false;
    return showOpaque(bytes.readUInt8(at), sized(at + 1));
  };

  const text = bytes.length === 0 ? "null" : value(bytes.readUInt8(0), 1);
  return { text, isExact };
}

function showOpaque(type: number, data: Buffer): string {
  if (type === SQL_TYPE.decimal) return readDecimal(data.toString("latin1", 2), data.readUInt8(0), data.readUInt8(1));
  if (!Object.values(SQL_TYPE).includes(type))
    return JSON.stringify(`base64:type${type}:${data.toString("base64").replace(/.{76}(?=.)/g, "$&\n")}`);
  const signed = data.readBigInt64LE();
  const packed = signed < 0n ? -signed : signed;
  const [seconds, fraction] = [Number(packed >> 24n), `${packed & 0xffffffn}`.padStart(6, "0")];
  if (type === SQL_TYPE.date) return `"${showDatetime(seconds).slice(0, 10)}"`;
  return `"${signed < 0n ? "-" : ""}${type === SQL_TYPE.time ? showClock(seconds) : showDatetime(seconds)}.${fraction}"`;
}

/** One spelling for each string and number, so that the server's text of a document equals `readJson`'s. */
export function normalJson(text: string): string {
  return text.replace(STRING_OR_NUMBER, (token, sign, whole?: string, fraction = "", exponent = 0) => {
    if (whole === undefined) return token.includes("\\") ? JSON.stringify(JSON.parse(token)) : token;
    const all = (whole + fraction).replace(/^0+/, "");
    const digits = all.replace(/0+$/, "");
    const point = Number(exponent) + all.length - fraction.length;
    if (digits === "") return "0";
    if (point < -5 || point > 21) return `${sign}${digits[0]}.${digits.slice(1) || 0}e${point - 1}`;
    if (point <= 0) return `${sign}0.${"0".repeat(-point)}${digits}`;
    return (
      sign + (point >= digits.length ? digits.padEnd(point, "0") : `${digits.slice(0, point)}.${digits.slice(point)}`)
    );
  });
}
