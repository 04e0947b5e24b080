import { decimalWidth } from "../binlog/row-events.ts";

/* MySQL's packed decimals and times, as the text that a server in UTC would give. */

const pad = (number: number | bigint, length = 2): string => String(number).padStart(length, "0");

/** Groups of nine digits, the highest first. The top bit is the sign, and a negative number has every bit inverted. */
export function readDecimal(packed: string, precision: number, scale: number): string {
  const inverted = packed.charCodeAt(0) & 0x80 ? 0 : 0xff;
  const digits = precision - scale;
  let [text, at] = ["", 0];
  for (let done = 0; done < precision; ) {
    const length = done < digits ? (digits - done) % 9 || 9 : Math.min(9, precision - done);
    let group = 0;
    for (const end = at + decimalWidth(length); at < end; at++)
      group = group * 256 + (packed.charCodeAt(at) ^ inverted ^ (at === 0 ? 0x80 : 0));
    if (done === digits) text = `${text || 0}.`;
    if (text !== "") text += pad(group, length);
    else if (group > 0) text = `${group}`;
    done += length;
  }
  return `${inverted ? "-" : ""}${text || 0}`;
}

export function readDate(bytes: Buffer): string {
  const packed = bytes.readUIntLE(0, 3);
  return `${pad(packed >> 9, 4)}-${pad((packed >> 5) & 15)}-${pad(packed & 31)}`;
}

export function readDatetime(bytes: Buffer, digits: number): string {
  return showDatetime(bytes.readUIntBE(0, 5) - 2 ** 39) + fractionOf(bytes.subarray(5), digits);
}

export function readTimestamp(bytes: Buffer, digits: number): string {
  const isZero = bytes.every((byte) => byte === 0);
  const time = isZero ? "0000-00-00T00:00:00" : new Date(bytes.readUInt32BE(0) * 1000).toISOString();
  return `${time.slice(0, 10)} ${time.slice(11, 19)}${fractionOf(bytes.subarray(4), digits)}`;
}

/** The seconds and their fraction are one signed number. */
export function readTime(bytes: Buffer, digits: number): string {
  const signed = bytes.readUIntBE(0, bytes.length) - 2 ** (8 * bytes.length - 1);
  const size = Buffer.alloc(bytes.length);
  size.writeUIntBE(Math.abs(signed), 0, size.length);
  return `${signed < 0 ? "-" : ""}${showClock(size.readUIntBE(0, 3))}${fractionOf(size.subarray(3), digits)}`;
}

/** `packed` counts months, then has five bits of the day and seventeen of the time. */
export function showDatetime(packed: number): string {
  const days = Math.floor(packed / 2 ** 17);
  const months = days >> 5;
  return `${pad(Math.floor(months / 13), 4)}-${pad(months % 13)}-${pad(days & 31)} ${showClock(packed % 2 ** 17)}`;
}

export function showClock(packed: number): string {
  return `${pad(packed >> 12)}:${pad((packed >> 6) & 63)}:${pad(packed & 63)}`;
}

/** Each byte stands for two digits. */
function fractionOf(bytes: Buffer, digits: number): string {
  return digits > 0 ? `.${pad(bytes.readUIntBE(0, bytes.length), 2 * bytes.length).slice(0, digits)}` : "";
}
