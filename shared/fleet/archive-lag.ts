import type { DatabaseView } from "./views.ts";

/**
 * How many seconds of commits may be missing from the archive. It is 0 while the archiver keeps up, however long ago
 * the last commit was, and undefined for a database that is not archived or has not been looked at.
 */
export function archiveLagSeconds({ archiving, protection }: DatabaseView, now: Date): number | undefined {
  if (!archiving || !protection) return undefined;
  const since = protection.archiveStalledSince;
  return since ? Math.max(0, (now.getTime() - Date.parse(since)) / 1000) : 0;
}
