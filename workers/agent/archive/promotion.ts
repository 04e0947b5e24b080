import { originSchema, type TimelineOrigin } from "../../../shared/recovery/origin.ts";
import { readFork } from "../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

/** The record of the fail-over that began a timeline, if one did. */
export async function readPromotion(store: ObjectStore, timeline: string): Promise<TimelineOrigin | undefined> {
  const fork = await readFork(store, timeline);
  return fork?.promoted
    ? originSchema.parse({ ...fork, timeline, forkedAt: `${fork.forkedAt}`, skipped: "" })
    : undefined;
}
