/** The one source of a PostgreSQL position. LSN n is the set of the n bytes of WAL before it. */
export const WAL = "wal";

const LSN = /^([0-9a-f]{1,8})\/([0-9a-f]{1,8})$/i;
const HALF = 2 ** 32;

export function isLsn(text: string): boolean {
  return LSN.test(text);
}

/** Throws SyntaxError. */
export function parseLsn(text: string): number {
  const [, high = "", low = ""] = LSN.exec(text) ?? [];
  const lsn = Number.parseInt(high, 16) * HALF + Number.parseInt(low, 16);
  if (Number.isSafeInteger(lsn)) return lsn;
  throw new SyntaxError(`"${text}" is not an LSN below ${formatLsn(Number.MAX_SAFE_INTEGER)}`);
}

export function formatLsn(lsn: number): string {
  return [Math.floor(lsn / HALF), lsn % HALF].map((half) => half.toString(16).toUpperCase()).join("/");
}

/** The file in `pg_wal` that holds this LSN. */
export function walFileName(timeline: number, lsn: number, segmentBytes: number): string {
  return [timeline, Math.floor(lsn / HALF), Math.floor((lsn % HALF) / segmentBytes)].map(eightDigits).join("");
}

export function historyFileName(timeline: number): string {
  return `${eightDigits(timeline)}.history`;
}

function eightDigits(number: number): string {
  return number.toString(16).toUpperCase().padStart(8, "0");
}
