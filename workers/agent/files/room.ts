import { statfs } from "node:fs/promises";
import type { Refusal } from "../../../shared/errors.ts";
import type { AgentContext } from "../protocol/protocol.ts";

/** A filesystem that a task writes to, and that others need too. */
export interface Room {
  /** What the task may still write. Below zero, it is taking what others need. */
  spareBytes(): Promise<number>;
  /** `problem` ends a sentence that begins with the place's name. */
  refusal(problem: string): Refusal;
}

const LEAST_RESERVE = 100 * 1024 ** 2;
const MOST_RESERVE = 2 * 1024 ** 3;
const WATCH_MS = 250;

/** The free bytes beyond a reserve: a tenth of the filesystem, within limits. */
export async function spareBytes(folder: string): Promise<number> {
  const { bavail, blocks, bsize } = await statfs(folder);
  return bavail * bsize - Math.min(MOST_RESERVE, Math.max(LEAST_RESERVE, (blocks * bsize) / 10));
}

/** Stops `use` through its signal before the room is full. Any failure in a full room is put down to that. */
export async function withinRoom<T, Context extends AgentContext>(
  room: Room,
  context: Context,
  use: (context: Context) => Promise<T>,
): Promise<T> {
  const full = new AbortController();
  const look = async (): Promise<void> => {
    if ((await room.spareBytes().catch(() => 0)) < 0) full.abort(room.refusal("was about to fill up"));
  };
  const timer = setInterval(look, WATCH_MS);
  try {
    return await use({ ...context, signal: AbortSignal.any([context.signal, full.signal]) });
  } catch (error) {
    await look();
    throw full.signal.aborted ? full.signal.reason : error;
  } finally {
    clearInterval(timer);
  }
}
