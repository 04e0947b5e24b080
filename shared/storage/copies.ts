import { Refusal } from "../errors.ts";
import { ObjectMissing, type ObjectStore } from "./object-store.ts";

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
  { signal, isOriginal }: CopyOptions = {},
): Promise<T> {
  const fromCopies = async (): Promise<T[]> => {
    for await (const copy of store.copiesOf?.(key) ?? []) {
      signal?.throwIfAborted();
      try {
        return [await read(copy.store, copy.size)];
      } catch (error) {
        // A later version may be a forgery, so a passing fault is no reason to take one.
        if (isOldestFirst && !(error instanceof Refusal || error instanceof ObjectMissing) && !store.atEverySite)
          throw error;
      }
    }
    return [];
  };
  const isOldestFirst = isOriginal && store.hasVersions;
  if (isOldestFirst) {
    for (const found of await fromCopies()) return found;
    return read(store);
  }
  try {
    return await read(store);
  } catch (failure) {
    signal?.throwIfAborted();
    for (const found of await fromCopies()) return found;
    throw failure;
  }
}
