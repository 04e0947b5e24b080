import { parseLsn, walFileName } from "../../../../shared/engines/postgres/lsn.ts";
import type { ControlFile } from "./control-file.ts";

/** More than a checkpoint record and the header of a page that it may cross into. */
const CHECKPOINT_RECORD_BYTES = 256;

/**
 * The files that hold the WAL from `start` to the latest checkpoint. `spill` is the next one, where
 * the checkpoint's record lies so close to a segment's end that it may run over.
 */
export function segmentsSince(
  start: string,
  { checkpoint, timeline, segmentBytes }: Pick<ControlFile, "checkpoint" | "timeline" | "segmentBytes">,
): { needed: string[]; spill?: string } {
  const name = (segment: number): string => walFileName(timeline, segment * segmentBytes, segmentBytes);
  const segmentOf = (lsn: number): number => Math.floor(lsn / segmentBytes);
  const end = parseLsn(checkpoint);
  const needed: string[] = [];
  for (let segment = segmentOf(parseLsn(start)); segment <= segmentOf(end); segment++) needed.push(name(segment));
  const replayLimit = segmentOf(end + CHECKPOINT_RECORD_BYTES);
  return { needed, spill: replayLimit > segmentOf(end) ? name(replayLimit) : undefined };
}
