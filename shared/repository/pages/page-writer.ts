import { DataKey } from "../../crypto/data-key.ts";
import { mapInOrder } from "../../storage/map-in-order.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import type { StoredPacks } from "../manifest.ts";
import { frameAt, type OpenPack, partOfFrame } from "../packs/pack.ts";
import { PackWriter } from "../packs/pack-writer.ts";
import type { TransferOptions } from "../parts.ts";
import type { KnownPage, KnownPages } from "./known-pages.ts";
import { entryRecord, hashPage, SpanBuilder, type SpanHeader } from "./page-index.ts";
import { type Findings, LARGEST_PIECE, type Piece, StreamSplitter } from "./split-stream.ts";
import { tarLayout } from "./tar-layout.ts";
import { xbstreamLayout } from "./xbstream-layout.ts";

/** An index is read a part at a time, so its parts are small. */
const FRAMES_IN_INDEX_PART = 4;
/** In the header of each InnoDB page. */
const SPACE_ID_AT = 34;
/** A checkpoint costs two requests, so they come ever more seldom: after a quarter more, within these bounds. */
const CHECKPOINT = { leastBytes: 64 * 1024 ** 2, growth: 1.25, mostMs: 300_000 };

export interface StreamShape {
  container: "tar" | "xbstream";
  engine: string;
  pageSize: number;
}

export interface PageOptions extends TransferOptions, StreamShape {
  /** The names of the two packs. */
  names: { data: string; index: string };
  /** Where to look for a page before storing it. */
  known: readonly KnownPages[];
  /** Records what is stored so far, for another attempt. The writer waits for it only at its end. */
  checkpoint?(stored: Pick<StoredPacks, "packs" | "index">): Promise<void>;
}

export interface StoredPages extends StoredPacks {
  /** The stream ended as its container does. One that did not tells of a program that failed. */
  isWhole: boolean;
}

/** Stores the pages of a stream that are not known, and an index of all. When it settles, no upload is in flight. */
export async function writePages(
  store: ObjectStore,
  folder: string,
  source: AsyncIterable<Uint8Array>,
  options: PageOptions,
): Promise<StoredPages> {
  const { names, container, engine, pageSize } = options;
  const newKey = (): Promise<DataKey | undefined> => DataKey.create(store.keys);
  const data = new PackWriter(store, folder, {
    name: names.data,
    dataKey: await newKey(),
    isData: true,
    signal: options.signal,
  });
  const indexing = { name: names.index, dataKey: await newKey(), framesInPart: FRAMES_IN_INDEX_PART };
  const index = new PackWriter(store, folder, { ...indexing, signal: data.signal });
  const found: Findings = { isWhole: false, isIrregular: false };
  const splitter = new StreamSplitter(
    container === "tar" ? tarLayout(pageSize, found) : xbstreamLayout(pageSize, found, engine === "mariadb"),
  );
  const writer = new PageWriter(data, index, options);
  let rawBytes = 0;
  const take = async (chunk: Uint8Array): Promise<void> => {
    for (const piece of splitter.push(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length))) {
      const adding = "entry" in piece ? writer.addRecord(entryRecord(piece.entry)) : writer.add(piece);
      if (adding) await adding;
      if (data.isBusy || index.isBusy) await Promise.all([data.drain(), index.drain()]);
    }
    rawBytes += chunk.length;
    writer.onChunk(rawBytes);
  };
  try {
    for await (const _ of mapInOrder(source, { limit: 1, signal: index.signal }, take));
    const isWhole = found.isWhole && splitter.isBetweenPieces;
    return {
      ...(await writer.finish()),
      rawBytes,
      isWhole,
      irregular: found.isIrregular || undefined,
      dataKey: await newKey(),
    };
  } finally {
    await Promise.all([data.close(), index.close(), writer.checkpointing]);
  }
}

class PageWriter {
  /** It never rejects: a backup that cannot be resumed is still a backup. */
  checkpointing?: Promise<void>;
  readonly #data: PackWriter;
  readonly #index: PackWriter;
  readonly #options: PageOptions;
  readonly #span = new SpanBuilder();
  /** The container's bytes since the last page, which are stored as one piece. */
  readonly #framing = Buffer.allocUnsafeSlow(LARGEST_PIECE);
  /** The known packs that pages were found in, by their folder and name. Their numbers follow that of the new pack, 0. */
  readonly #shared = new Map<string, { number: number; pack: OpenPack; needs: Buffer }>();
  #last?: { pack: OpenPack; number: number; needs: Buffer };
  #framed = 0;
  #reported = 0;
  #checkpoint = { rawBytes: 0, at: performance.now() };

  constructor(data: PackWriter, index: PackWriter, options: PageOptions) {
    this.#data = data;
    this.#index = index;
    this.#options = options;
  }

  /** Gives a promise only when it has to wait. */
  add({ bytes, file, offset }: Piece): Promise<void> | undefined {
    if (file === undefined) {
      if (this.#framed + bytes.length > LARGEST_PIECE) this.#endFraming();
      this.#framed += bytes.copy(this.#framing, this.#framed);
      return undefined;
    }
    this.#endFraming();
    const { known, pageSize } = this.#options;
    const isTablespace = offset === 0 && file.endsWith(".ibd") && bytes.length >= SPACE_ID_AT + 4;
    const space = isTablespace ? bytes.readUInt32BE(SPACE_ID_AT) : 0;
    if (offset === 0) for (const pages of known) pages.begin(file, space);
    const digest = hashPage(bytes);
    const search = (from: number): Promise<void> | undefined => {
      const settle = (place: KnownPage | undefined): Promise<void> | undefined =>
        !place && from + 1 < known.length
          ? search(from + 1)
          : this.#addPage({ file, offset, length: bytes.length, pageSize, space }, bytes, digest, place);
      const place = known[from]?.find(file, offset, digest);
      return place instanceof Promise ? place.then(settle) : settle(place);
    };
    return search(0);
  }

  addRecord(record: Buffer): undefined {
    this.#endSpan();
    this.#index.append(record);
  }

  onChunk(rawBytes: number): void {
    const { onProgress, checkpoint } = this.#options;
    if (rawBytes - this.#reported >= CHECKPOINT.leastBytes / 8) {
      this.#reported = rawBytes;
      onProgress?.(rawBytes);
    }
    const [stored, last] = [this.#data.pack.rawBytes, this.#checkpoint];
    const isDue = stored >= last.rawBytes * CHECKPOINT.growth || performance.now() - last.at > CHECKPOINT.mostMs;
    if (!checkpoint || this.checkpointing || stored - last.rawBytes < CHECKPOINT.leastBytes || !isDue) return;
    this.#checkpoint = { rawBytes: stored, at: performance.now() };
    this.#endSpan();
    this.checkpointing = this.#index
      .flush()
      .then(() => checkpoint(this.#stored()))
      .catch(() => {})
      .finally(() => (this.checkpointing = undefined));
  }

  async finish(): Promise<Pick<StoredPacks, "packs" | "index">> {
    this.#endFraming();
    this.#endSpan();
    await Promise.all([this.#data.finish(), this.#index.finish(), this.checkpointing]);
    return this.#stored();
  }

  #addPage(page: SpanHeader, bytes: Buffer, digest: string, place?: KnownPage): undefined {
    if (!this.#span.continuesAt(page.file, page.offset)) this.#endSpan();
    if (place) this.#span.add(page, digest, this.#share(place), place.address);
    else this.#span.add(page, digest, 0, this.#data.append(bytes));
  }

  /** Notes that the page's part is needed, and gives its pack's number. */
  #share({ pack, address }: KnownPage): number {
    if (this.#last?.pack !== pack) {
      const id = `${pack.folder}/${pack.name}`;
      const needs = this.#shared.get(id)?.needs ?? Buffer.alloc(Math.ceil(pack.count / 8));
      if (!this.#shared.has(id)) this.#shared.set(id, { number: this.#shared.size + 1, pack, needs });
      this.#last = { pack, needs, number: this.#shared.get(id)?.number ?? 0 };
    }
    const [{ needs, number }, bit] = [this.#last, partOfFrame(frameAt(address)) - 1];
    needs.writeUInt8(needs.readUInt8(bit >> 3) | (1 << (bit & 7)), bit >> 3);
    return number;
  }

  #endFraming(): void {
    if (this.#framed === 0) return;
    const bytes = this.#framing.subarray(0, this.#framed);
    this.#addPage({ offset: 0, length: bytes.length, pageSize: LARGEST_PIECE, space: 0 }, bytes, hashPage(bytes));
    this.#framed = 0;
  }

  #endSpan(): void {
    const record = this.#span.take();
    if (record) this.#index.append(record);
  }

  /** A copy, since the writers go on. */
  #stored(): Pick<StoredPacks, "packs" | "index"> {
    const copyOf = ({ pack }: PackWriter): OpenPack => ({ ...pack, tables: [...pack.tables], parts: [...pack.parts] });
    const shared = [...this.#shared.values()].map(({ pack, needs }) => ({ ...pack, needs: needs.toString("base64") }));
    return { packs: [copyOf(this.#data), ...shared], index: copyOf(this.#index) };
  }
}
