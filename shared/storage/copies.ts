import type { ObjectStore } from "./object-store.ts";

export interface CopyOptions {
  /** The object is written once and only its own checksum vouches for it, so its oldest version is the genuine one. */
  isOriginal?: boolean;
  signal?: AbortSignal;
}

/**
 * Reads an object from the first copy that `read` accepts, which throws for a missing or damaged one.
 * If none will do, the first failure is thrown. `size` is given where the copy's may differ from a listing's.
 */
export async function fromAnyCopy<T>(
  store: ObjectStore,
  key: string,
  read: (store: ObjectStore, size?: number) => Promise<T>,
  { signal }: CopyOptions = {},
): Promise<T> {
  try {
    return await read(store);
  } catch (failure) {
    for await (const copy of store.copiesOf?.(key) ?? []) {
      signal?.throwIfAborted();
      try {
        return await read(copy.store, copy.size);
      } catch {
        // The next copy may be whole.
      }
    }
    throw failure;
  }
}
