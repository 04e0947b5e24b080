import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { NotAuthentic } from "../../crypto/data-key.ts";
import { fromAnyCopy } from "../../storage/copies.ts";
import { ObjectMissing, type ObjectStore } from "../../storage/object-store.ts";
import { withSecondTry } from "../checked-record.ts";
import { DamagedData } from "../zstd.ts";
import { decompressInto } from "./frame-codec.ts";
import { FRAMES_IN_PART, folderOf, type OpenPack, PARTS_IN_TABLE, type Part, partSchema, tableName } from "./pack.ts";
import { partDamaged, partMissing, writtenWrongly, wrongSize } from "./part-faults.ts";

/** A backup's pages come from each of its packs in turn, so a table of each is in use. Most are small. */
const CACHED_PARTS = 32 * PARTS_IN_TABLE;

/** Fetches the parts of one backup's packs. */
export class PackReader {
  readonly store: ObjectStore;
  readonly folder: string;
  readonly #tables = new LRUCache<string, Promise<Part[]>>({ maxSize: CACHED_PARTS });

  constructor(store: ObjectStore, folder: string) {
    this.store = store;
    this.folder = folder;
  }

  keyOf(pack: OpenPack, name: string): string {
    return `${folderOf(this.folder, pack)}/${name}`;
  }

  async part(pack: OpenPack, number: number): Promise<Part> {
    const tabled = pack.count - pack.parts.length;
    const part =
      number > tabled
        ? pack.parts[number - tabled - 1]
        : (await this.#table(pack, Math.ceil(number / PARTS_IN_TABLE)))[(number - 1) % PARTS_IN_TABLE];
    if (!part) throw writtenWrongly(this.store.url(this.folder), `It has no part ${number} of ${pack.name}.`);
    return part;
  }

  async *parts(pack: OpenPack): AsyncGenerator<{ number: number; part: Part }> {
    for (let number = 1; number <= pack.count; number++) yield { number, part: await this.part(pack, number) };
  }

  /** A whole object that has passed its checksum. `into` must have room for a byte more, which shows one that grew. */
  fetch(
    key: string,
    { size, sha256 }: Pick<Part, "size" | "sha256">,
    { into, signal }: { into?: Buffer; signal?: AbortSignal } = {},
  ): Promise<Buffer> {
    return this.fetchRange(key, { offset: 0, length: size + 1, into, signal }, async (bytes) => {
      if (bytes.length !== size) throw new DamagedData(wrongSize(bytes.length, size));
      if (hash("sha256", bytes) !== sha256)
        throw new DamagedData("its SHA-256 checksum is not the one in the manifest");
      return bytes;
    });
  }

  /** Downloads until `use` finds no damage: twice, as it may have come in transit, and then from the other copies. */
  fetchRange<T>(
    key: string,
    { into, signal, ...range }: { offset: number; length: number; into?: Buffer; signal?: AbortSignal },
    use: (bytes: Buffer) => Promise<T>,
  ): Promise<T> {
    const read = async (copy: ObjectStore): Promise<T> => {
      try {
        await this.store.pace?.(range.length, signal);
        return await use(await copy.get(key, { range, into, signal }));
      } catch (error) {
        if (error instanceof ObjectMissing) throw partMissing(this.store.url(key));
        if (error instanceof DamagedData) throw partDamaged(this.store.url(key), error.problem);
        throw error instanceof NotAuthentic ? partDamaged(this.store.url(key), error.message) : error;
      }
    };
    return fromAnyCopy(this.store, key, (copy) => withSecondTry(() => read(copy)), { signal });
  }

  /** Decrypts and decompresses a fetched part into the start of `room`. It spoils `stored`. */
  async unpack({ dataKey }: OpenPack, number: number, { frames }: Part, stored: Buffer, room: Buffer): Promise<Buffer> {
    try {
      if (!dataKey || !frames) return await decompressInto(room, dataKey?.decryptInPlace(number, stored) ?? stored);
      let [from, to] = [0, 0];
      for (const [index, size] of frames.entries()) {
        const message = (number - 1) * FRAMES_IN_PART + index + 1;
        to += dataKey.decryptInPlace(message, stored.subarray(from, from + size)).copy(stored, to);
        from += size;
      }
      return await decompressInto(room, stored.subarray(0, to));
    } catch (error) {
      const isDamage = error instanceof DamagedData || error instanceof NotAuthentic;
      throw isDamage ? writtenWrongly(this.store.url(this.folder), error.message) : error;
    }
  }

  #table(pack: OpenPack, number: number): Promise<Part[]> {
    const key = this.keyOf(pack, tableName(pack.name, number));
    const read = async (): Promise<Part[]> => {
      const table = pack.tables[number - 1];
      return table ? z.array(partSchema).parse(JSON.parse(String(await this.fetch(key, table)))) : [];
    };
    const parts = this.#tables.get(key) ?? read();
    this.#tables.set(key, parts, { size: Math.min(pack.count, PARTS_IN_TABLE) });
    return parts;
  }
}
