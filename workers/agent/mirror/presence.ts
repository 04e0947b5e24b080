import { createHash } from "node:crypto";
import type { ObjectStore, StoredObject } from "../../../shared/storage/object-store.ts";

type Sized = Pick<StoredObject, "key" | "size">;

/** Which objects a store has at which size. It lists a folder once, and keeps eight bytes for each of its objects. */
export class Presence {
  readonly #store: ObjectStore;
  readonly #folders = new Map<string, Promise<BigUint64Array>>();

  constructor(store: ObjectStore) {
    this.#store = store;
  }

  async has(object: Sized): Promise<boolean> {
    const folder = folderOf(object.key);
    if (!this.#folders.has(folder)) this.#folders.set(folder, this.#list(folder));
    const digests = await (this.#folders.get(folder) as Promise<BigUint64Array>);
    const wanted = digestOf(object);
    let low = 0;
    for (let high = digests.length; low < high; ) {
      const middle = (low + high) >> 1;
      if ((digests[middle] as bigint) < wanted) low = middle + 1;
      else high = middle;
    }
    return digests[low] === wanted;
  }

  async #list(folder: string): Promise<BigUint64Array> {
    let digests = new BigUint64Array(64);
    let count = 0;
    for await (const object of this.#store.list(`${folder}/`)) {
      if (count === digests.length) {
        const larger = new BigUint64Array(2 * count);
        larger.set(digests);
        digests = larger;
      }
      digests[count++] = digestOf(object);
    }
    return digests.subarray(0, count).sort();
  }
}

function folderOf(key: string): string {
  return key.slice(0, key.indexOf("/"));
}

function digestOf({ key, size }: Sized): bigint {
  return createHash("sha256").update(`${size} ${key}`).digest().readBigUInt64BE();
}
