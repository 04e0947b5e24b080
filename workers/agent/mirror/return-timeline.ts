import { findObject } from "../../../shared/database/stored-backups.ts";
import type { Refusal } from "../../../shared/errors.ts";
import { deleteMarker } from "../../../shared/repository/deletion/delete.ts";
import { listSegments } from "../../../shared/repository/segment.ts";
import { readFork, readHead, timelineFolder } from "../../../shared/repository/timeline.ts";
import { DIVERTED_MARKER } from "../../../shared/storage/across-sites.ts";
import { copyFork, copyHead, copySegments, holdsAll, type Passage, unlessUnreadable } from "./copy-timeline.ts";

/**
 * Gives the database's own archive what a restore wrote to a mirror while that was down, and fills its holes.
 * Retention deletes only the oldest segments, or a whole timeline, so nothing that it has deleted comes back.
 */
export async function returnTimeline(passage: Passage, unusable: Map<string, Refusal>): Promise<void> {
  const { from: mirror, to: own, id } = passage;
  const marker = `${timelineFolder(id)}/${DIVERTED_MARKER}`;
  const isDiverted = (await findObject(mirror, marker)) !== undefined;
  const head = await readHead(mirror, id).catch(unlessUnreadable);
  const ownHead = await readHead(own, id);
  if (!isDiverted && !ownHead && !(await readFork(own, id))) return;

  const offered = await listSegments(mirror, id);
  const held = await listSegments(own, id);
  const lastHeld = held.reduce((end, { to }) => Math.max(end, to), 0);
  const end = Math.max(lastHeld, ownHead?.position.size ?? 0);
  const start = held[0]?.from ?? end;
  const isAhead = offered.some(({ to }) => to > end);
  const lacking = offered.filter(
    ({ from, to }) =>
      to > start && (isAhead || from < lastHeld) && !holdsAll(held, { from: Math.max(from, start), to }),
  );
  await copyFork(passage);
  await copySegments(passage, lacking, held, unusable);
  if (head) await copyHead(passage, head);
  if (isDiverted) await deleteMarker(mirror, marker);
}
