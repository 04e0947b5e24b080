import { lstat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { syncPath, unlessMissing } from "../../../shared/storage/files.ts";
import { namesIn } from "./durable-files.ts";

const LEAST_GROWTH = 16 * 1024 * 1024;
const PAUSE_MS = 100;
/** A folder of many tables is looked through less often. */
const PAUSE_MS_A_FILE = 1;

/**
 * Flushes a folder's growing files while `fill` writes them. The kernel would hold gigabytes back, and the flush at the
 * end, which is still needed, would then leave the processors idle and stall the database that serves from that disk.
 */
export async function flushingBehind(
  folder: string,
  fill: (flushFailed: AbortSignal) => Promise<void>,
  flush: (path: string) => Promise<void> = syncPath,
): Promise<void> {
  const filled = new AbortController();
  const failed = new AbortController();
  const flushing = flushUntil(folder, filled.signal, flush).catch((error) => failed.abort(error));
  try {
    await fill(failed.signal);
  } finally {
    filled.abort();
    await flushing;
    // Linux reports a failed write to one flush only, so the last one would pass. It is also why `fill` failed, if it did.
    failed.signal.throwIfAborted();
  }
}

async function flushUntil(folder: string, signal: AbortSignal, flush: (path: string) => Promise<void>): Promise<void> {
  const flushed = new Map<string, number>();
  while (!signal.aborted) {
    const names = await namesIn(folder, { recursive: true });
    for (const name of names) {
      if (signal.aborted) return;
      const path = join(folder, name);
      const file = await unlessMissing(lstat(path));
      if (!file?.isFile() || file.size - (flushed.get(name) ?? 0) < LEAST_GROWTH) continue;
      flushed.set(name, file.size);
      await unlessMissing(flush(path));
    }
    await sleep(PAUSE_MS + names.length * PAUSE_MS_A_FILE, undefined, { signal }).catch(() => {});
  }
}
