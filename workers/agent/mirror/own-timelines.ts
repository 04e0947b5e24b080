import { haveOneName } from "../../../shared/recovery/timeline.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import type { DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import { readFork, readHead, TIMELINES_FOLDER } from "../../../shared/repository/timeline.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

const READS_AT_ONCE = 8;

/** Finds one database's timelines in a bucket that many may share. Whose each is, is read only once. */
export class OwnTimelines {
  readonly #database: DatabaseIdentity;
  readonly #isOwn = new Map<string, boolean>();

  /** `known` are the database's even where their records cannot be read. */
  constructor(database: DatabaseIdentity, known: readonly string[]) {
    this.#database = database;
    for (const id of known) this.#isOwn.set(id, true);
  }

  async in(store: ObjectStore): Promise<string[]> {
    const ids = await store.folders(`${TIMELINES_FOLDER}/`);
    const unknown = ids.filter((id) => !this.#isOwn.has(id));
    await mapAll(unknown, { limit: READS_AT_ONCE }, async (id) => {
      const readable = (error: unknown): undefined => {
        if (!isUnreadableRecord(error)) throw error;
      };
      const record = (await readHead(store, id).catch(readable)) ?? (await readFork(store, id).catch(readable));
      if (record) this.#isOwn.set(id, haveOneName(record.database, this.#database));
    });
    return ids.filter((id) => this.#isOwn.get(id));
  }
}
