import { z } from "zod";
import type { DatabaseIdentity } from "../repository/manifest-schema.ts";
import { ARCHIVE_FORMAT, type Fork, lineageFields } from "../repository/timeline.ts";
import { GtidSet } from "./gtid-set.ts";

/** A fork as plain JSON, kept in the database's annotations until there is an archive to put it in. */
export const originSchema = z.object({
  timeline: z.guid(),
  parent: z.guid(),
  forkedAt: z.string(),
  skipped: z.string(),
  startedAt: z.iso.datetime(),
  ...lineageFields,
});

export type TimelineOrigin = z.infer<typeof originSchema>;

export function forkOf(database: DatabaseIdentity, { timeline, forkedAt, skipped, ...rest }: TimelineOrigin): Fork {
  const sets = { forkedAt: GtidSet.parse(forkedAt), skipped: GtidSet.parse(skipped) };
  return { format: ARCHIVE_FORMAT, database, ...rest, ...sets };
}

/** What began a timeline, in a message's words. */
export function causeOf({
  promoted,
  upgraded,
  downgraded,
}: Pick<Fork, "promoted" | "upgraded" | "downgraded">): "fail-over" | "upgrade" | "undo" | "restore" {
  return promoted ? "fail-over" : upgraded ? "upgrade" : downgraded ? "undo" : "restore";
}
