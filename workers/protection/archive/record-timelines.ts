import {
  MOST_RECORDED,
  readEncryptionRecord,
  writeEncryptionRecord,
} from "../../../shared/database/encryption/encryption-record.ts";
import { type Records, withHistory } from "../../../shared/database/history/load-history.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { identityOf } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import { isNotFound, type KubeClient } from "../../../shared/kube/kube-client.ts";
import { endOf, haveOneName, ownerOf, type Timeline } from "../../../shared/recovery/timeline.ts";
import type { Archives } from "../../../shared/repository/archives.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import type { Segment } from "../../../shared/repository/segment.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { RESTORE_KINDS } from "../../../shared/resources/operations/restore.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";

const HEADERS_AT_ONCE = 8;
/** Keeps the run short. Older segments are assumed to be unencrypted. */
const MOST_HEADERS = 1000;

/**
 * Records where the plain segments of an encrypted database end, so that readers refuse any later one. That is read
 * from storage, once for each timeline. Call it only while the archiver works under the database's present keys.
 */
export async function recordTimelines(kube: KubeClient, records: Records, live: Timeline): Promise<void> {
  const ref = refOf(records.database);
  const record = await readEncryptionRecord(kube, ref);
  if (!record) return;
  const isNew = (timeline: Timeline): boolean => idsOf(timeline).some((id) => !(id in record.timelines));
  if (!isNew(live)) return;
  // A restore's task also archives, and may have begun before there were keys.
  const restores = await Promise.all(RESTORE_KINDS.map((kind) => kube.list(kind, { namespace: ref.namespace })));
  if (!restores.flat().every(hasEnded)) return;

  const found = new Map<string, number>();
  await withHistory(kube, records, {}, async ({ history, archives }) => {
    // A former archive that cannot be read now may hold plain segments.
    if (!archives || archives.problems.length > 0) return;
    const own = history.timelines.filter((timeline) => {
      const owner = ownerOf(timeline);
      return timeline.id === live.id || (owner && haveOneName(owner, identityOf(records.database)));
    });
    for (const timeline of own
      .sort((a, b) => endOf(a) - endOf(b))
      .slice(-MOST_RECORDED)
      .filter(isNew)) {
      const end = await plainUntil(archives, timeline.segments);
      for (const id of idsOf(timeline)) found.set(id, Math.max(end, found.get(id) ?? 0));
    }
  });
  if (found.size === 0) return;
  const added = [...found].filter(([id]) => !(id in record.timelines));
  const timelines = Object.fromEntries([...Object.entries(record.timelines), ...added].slice(-MOST_RECORDED));
  await writeEncryptionRecord(kube, ref, { ...record, timelines }).catch((error) => {
    // Encryption was turned off meanwhile.
    if (!isNotFound(error)) throw error;
  });
}

function idsOf({ copies = [] }: Timeline): string[] {
  return copies.map(({ id }) => id);
}

async function plainUntil(archives: Archives, segments: readonly Segment[]): Promise<number> {
  const newestFirst = segments.toSorted((a, b) => b.to - a.to);
  const ends = mapInOrder(newestFirst.slice(0, MOST_HEADERS), { limit: HEADERS_AT_ONCE }, async (segment) => {
    const header = await archives.readHeader(segment).catch((error) => {
      // A damaged segment counts as unencrypted, since it may yet be repaired.
      if (isUnreadableRecord(error) || (error instanceof Refusal && error.reason === "SegmentDamaged"))
        return undefined;
      throw error;
    });
    return header?.encryption ? undefined : segment.to;
  });
  for await (const end of ends) if (end !== undefined) return end;
  return newestFirst[MOST_HEADERS]?.to ?? 0;
}
