import { randomUUID } from "node:crypto";
import { findObject } from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { deleteMarker } from "../../../shared/repository/deletion/delete.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

/** Proves that a mirror is not another storage under a second address, whose data its retention would then delete. */
export class SeparatePlaces {
  readonly #mirror: ObjectStore;
  readonly #unproved: Set<ObjectStore>;

  constructor(mirror: ObjectStore, others: readonly ObjectStore[]) {
    this.#mirror = mirror;
    this.#unproved = new Set(others.filter((other) => other !== mirror));
  }

  get isProved(): boolean {
    return this.#unproved.size === 0;
  }

  /** Looks in each storage for a marker that it has put in the mirror. One that does not answer is asked again next time. */
  async prove(prefix: string, signal: AbortSignal): Promise<void> {
    if (this.isProved) return;
    const key = prefix + randomUUID();
    await this.#mirror.put(key, Buffer.from("probe\n"), { signal });
    try {
      for (const other of this.#unproved) {
        const isThere = await findObject(other, key).then(Boolean, () => undefined);
        if (isThere) throw samePlace(this.#mirror, other);
        if (isThere === false) this.#unproved.delete(other);
      }
    } finally {
      await deleteMarker(this.#mirror, key);
    }
  }
}

function samePlace(mirror: ObjectStore, other: ObjectStore): Refusal {
  const what = `${mirror.url("")} has another address than this database's other storage ${other.url("")}, but they are one place.`;
  return new Refusal("InvalidMirror", `${what} Give the mirror another bucket or prefix in spec.mirrors.`);
}
