import type { ObjectStore } from "../storage/object-store.ts";
import type { Versions } from "../storage/versions.ts";

/** As seldom as an idle database's head is written. */
const SELDOM_MS = 60_000;

const lastWrites = new WeakMap<Versions, Map<string, { marks?: string; at: number }>>();

/**
 * Replaces a record, and deletes the version that this store wrote before. Where the bucket refuses that,
 * a `routine` write with the same `marks` as the last is made only once a minute. Returns whether it wrote.
 */
export async function rewriteRecord(
  store: ObjectStore,
  key: string,
  body: Buffer,
  { marks, routine }: { marks?: string; routine: boolean },
): Promise<boolean> {
  const { versions } = store;
  const writes = (versions && lastWrites.get(versions)) ?? new Map();
  const last = writes.get(key);
  const at = performance.now();
  if (routine && versions?.pileUp(key) && last && last.marks === marks && at - last.at < SELDOM_MS) return false;
  await store.put(key, body, { supersedes: true });
  if (versions) lastWrites.set(versions, writes.set(key, { marks, at }));
  return true;
}
