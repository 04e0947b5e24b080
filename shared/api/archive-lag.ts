import type { DatabaseView } from "./views.ts";

/**
 * How many seconds of commits may be missing from the archive. It is 0 while the archiver keeps up, however long ago
 * the last commit was. It is undefined for a database that is not archived, or whose archive nobody has read lately.
 */
export function archiveLagSeconds({ archiving, protection, stale }: DatabaseView, now: Date): number | undefined {
  if (!archiving || !protection || stale) return undefined;
  const since = protection.archiveStalledSince;
  if (since) return Math.max(0, (now.getTime() - Date.parse(since)) / 1000);
  return protection.archiveRead ? 0 : undefined;
}
