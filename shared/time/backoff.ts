/** Doubles with each failure in a row, up to a limit. The jitter keeps processes from retrying in step. */
export function backoffMs(failures: number, firstMs: number, longestMs: number): number {
  const ceiling = Math.min(longestMs, firstMs * 2 ** (failures - 1));
  return Math.round(ceiling * (0.5 + Math.random() / 2));
}
