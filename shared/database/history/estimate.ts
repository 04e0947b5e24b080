/** Cautious rates, well under those of docs/benchmarks.md: a restore that ends early is the better surprise. */
const COPY_BYTES_PER_SECOND = 50 * 2 ** 20;
const REPLAY_BYTES_PER_SECOND = 2 ** 20;
const REPLAY_TRANSACTIONS_PER_SECOND = 1000;
/** Starting tasks and the private server. A drill's time includes this. */
const START_SECONDS = 10;
const RESTART_SECONDS = 10;

export interface Work {
  /** The backup, uncompressed. */
  rawBytes?: number;
  replay?: { bytes: number; transactions?: number };
  drill?: { seconds: number; rawBytes?: number };
}

/** Undefined where neither a drill nor the backup's size is known. */
export function estimateRestore({
  rawBytes,
  replay,
  drill,
}: Work): { seconds: number; basis: "drill" | "sizes" } | undefined {
  const replaying = Math.max(
    (replay?.bytes ?? 0) / REPLAY_BYTES_PER_SECOND,
    (replay?.transactions ?? 0) / REPLAY_TRANSACTIONS_PER_SECOND,
  );
  const total = (copying: number): number => Math.ceil(copying + replaying + RESTART_SECONDS);
  if (drill) {
    const growth = rawBytes && drill.rawBytes ? rawBytes / drill.rawBytes : 1;
    const fixed = Math.min(drill.seconds, START_SECONDS);
    return { seconds: total(fixed + (drill.seconds - fixed) * growth), basis: "drill" };
  }
  if (rawBytes === undefined) return undefined;
  return { seconds: total(START_SECONDS + rawBytes / COPY_BYTES_PER_SECOND), basis: "sizes" };
}
