import { LRUCache } from "lru-cache";
import { frameAt, type OpenPack, partOfFrame } from "../packs/pack.ts";
import { Span } from "./page-index.ts";
import { type IndexRecord, type PagedBackup, readIndex, readIndexPart } from "./read-index.ts";

/** Each is 1 MiB, for some 350 MB of data. */
const CACHED_PARTS = 8;
/** A stream takes turns between as many files as its program has threads. */
const MOST_CURSORS = 256;

/** Which parts of the index have a file's spans. */
interface FileRange {
  name: string;
  first: number;
  last: number;
}

/** How far the search has come in one file. */
interface Cursor {
  file: FileRange;
  part: number;
  spans?: Span[];
  at: number;
}

export interface KnownPage {
  pack: OpenPack;
  address: number;
}

/** Finds what an earlier backup had at a place in a file. It holds a line for each file, and a few parts of the index. */
export class KnownPages {
  readonly #backup: PagedBackup;
  readonly #signal?: AbortSignal;
  readonly #byName = new Map<string, FileRange>();
  readonly #bySpace = new Map<number, FileRange>();
  readonly #parts = new LRUCache<number, Map<string | undefined, Span[]>>({ max: CACHED_PARTS });
  readonly #cursors = new LRUCache<string, Cursor>({ max: MOST_CURSORS });

  private constructor(backup: PagedBackup, signal?: AbortSignal) {
    this.#backup = backup;
    this.#signal = signal;
  }

  /** Reads the whole index once, which also proves it. */
  static async open(backup: PagedBackup, signal?: AbortSignal): Promise<KnownPages> {
    const known = new KnownPages(backup, signal);
    let part = 0;
    for await (const records of readIndex(backup, signal)) {
      part++;
      for (const [name, spans] of known.#keep(part, records)) {
        if (name === undefined) continue;
        const file = known.#byName.get(name) ?? { name, first: part, last: part };
        known.#byName.set(name, Object.assign(file, { last: part }));
        if (spans[0]?.space) known.#bySpace.set(spans[0].space, file);
      }
    }
    return known;
  }

  /** Call at a file's first page. */
  begin(name: string, space: number): void {
    const file = this.#bySpace.get(space) ?? this.#byName.get(name);
    if (file) this.#cursors.set(name, { file, part: file.first, at: 0 });
    else this.#cursors.delete(name);
  }

  /** A file's pages must be asked for in order. It gives a promise only when it has to fetch more of the index. */
  find(name: string, offset: number, digest: string): KnownPage | undefined | Promise<KnownPage | undefined> {
    const cursor = this.#cursors.get(name);
    while (cursor && cursor.part <= cursor.file.last) {
      if (!cursor.spans) return this.#load(cursor).then(() => this.find(name, offset, digest));
      const span = cursor.spans[cursor.at];
      if (!span) Object.assign(cursor, { part: cursor.part + 1, spans: undefined, at: 0 });
      else if (offset >= span.offset + span.length) cursor.at++;
      else return offset < span.offset ? undefined : this.#match(span, span.pageAt(offset), digest);
    }
    return undefined;
  }

  #match(span: Span, page: number, digest: string): KnownPage | undefined {
    if (span.hashOf(page) !== digest) return undefined;
    const [pack, address] = [this.#backup.packs[span.packOf(page)], span.addressOf(page)];
    // The index of an attempt that was cut short may name parts that never arrived.
    return pack && partOfFrame(frameAt(address)) <= pack.count ? { pack, address } : undefined;
  }

  async #load(cursor: Cursor): Promise<void> {
    const { part, file } = cursor;
    const spans = this.#parts.get(part) ?? this.#keep(part, await readIndexPart(this.#backup, part, this.#signal));
    cursor.spans = spans.get(file.name) ?? [];
  }

  #keep(part: number, records: IndexRecord[]): Map<string | undefined, Span[]> {
    const spans = new Map<string | undefined, Span[]>();
    for (const record of records) {
      if (!(record instanceof Span)) continue;
      if (!spans.get(record.file)?.push(record)) spans.set(record.file, [record]);
    }
    this.#parts.set(part, spans);
    return spans;
  }
}
