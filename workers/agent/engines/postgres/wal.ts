import type { ControlFile } from "./control-file.ts";

/** More than a checkpoint record and the header of a page that it may cross into. */
const CHECKPOINT_RECORD_BYTES = 256n;

export function parseLsn(lsn: string): bigint {
  const [high, low] = lsn.split("/");
  return (BigInt(`0x${high}`) << 32n) + BigInt(`0x${low}`);
}

/**
 * The files that hold the WAL from `start` to the latest checkpoint. `spill` is the next one, where
 * the checkpoint's record lies so close to a segment's end that it may run over.
 */
export function segmentsSince(
  start: string,
  { checkpoint, timeline, segmentBytes }: Pick<ControlFile, "checkpoint" | "timeline" | "segmentBytes">,
): { needed: string[]; spill?: string } {
  const size = BigInt(segmentBytes);
  const perLog = (1n << 32n) / size;
  const name = (segment: bigint): string =>
    [timeline, segment / perLog, segment % perLog].map((n) => n.toString(16).toUpperCase().padStart(8, "0")).join("");
  const end = parseLsn(checkpoint);
  const needed: string[] = [];
  for (let segment = parseLsn(start) / size; segment <= end / size; segment++) needed.push(name(segment));
  const reach = (end + CHECKPOINT_RECORD_BYTES) / size;
  return { needed, spill: reach > end / size ? name(reach) : undefined };
}
