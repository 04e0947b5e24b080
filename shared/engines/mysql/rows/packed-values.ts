import { decimalWidth } from "../binlog/row-events.ts";

/* MySQL's packed decimals and times, as the text that a server in UTC would give. */

const pad = (number: number | bigint, length = 2): string => String(number).padStart(length, "0");

/** Groups of nine digits, the highest first. The top bit is the sign, and a negative number has every bit inverted. */
export function readDecimal(packed: Buffer, precision: number, scale: number): string {
  const negative = (packed.readUInt8(0) & 0x80) === 0;
  const bytes = Buffer.from(packed);
  bytes.writeUInt8(bytes.readUInt8(0) ^ 0x80, 0);
  if (negative) for (const [at, byte] of bytes.entries()) bytes[at] = ~byte;
  let at = 0;
  const group = (digits: number): string => {
    const width = decimalWidth(digits);
    at += width;
    return width > 0 ? pad(bytes.readUIntBE(at - width, width), digits) : "";
  };
  const groups = (digits: number): string => {
    let text = "";
    for (let left = Math.floor(digits / 9); left > 0; left--) text += group(9);
    return text;
  };
  const whole = (group((precision - scale) % 9) + groups(precision - scale)).replace(/^0+/, "") || "0";
  const fraction = groups(scale) + group(scale % 9);
  return `${negative ? "-" : ""}${whole}${fraction && `.${fraction}`}`;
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
