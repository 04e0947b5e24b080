import { hash } from "node:crypto";
import { setMaxListeners } from "node:events";
import { availableParallelism } from "node:os";
import { type DataKey, TAG_SIZE } from "../../crypto/data-key.ts";
import { Arena } from "../../storage/arena.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { FrameCodec } from "./frame-codec.ts";
import {
  FRAME_ROOM,
  FRAME_SIZE,
  FRAMES_IN_PART,
  type OpenPack,
  PARTS_IN_TABLE,
  type Part,
  partName,
  tableName,
} from "./pack.ts";

/** Frames that wait for a core or are on one. Several for each, so that none idles while this thread hashes. */
const PARALLEL_FRAMES = Math.min(32, 8 * availableParallelism());
/** A far storage is slow on each connection, so many are used. */
const PARALLEL_PARTS = 16;
/** Room for stored bytes on their way, in parts that do not compress. With the frames it sets the agent's memory. */
const PARTS_OF_ROOM = 4;
/** A finished pack lists up to so many parts in the manifest itself. */
const MOST_INLINE = 8;

export interface PackOptions {
  name: string;
  dataKey?: DataKey;
  /** Fewer make small parts, for a pack that is read a part at a time. */
  framesInPart?: number;
  /** Its parts take the storage's class. */
  isData?: boolean;
  signal?: AbortSignal;
  onStored?(): void;
}

interface Slot {
  codec: FrameCodec;
  raw: Buffer;
  packed: Buffer;
}

/** Compresses, encrypts and uploads one pack. Call `close` however the work ends. */
export class PackWriter {
  /** The parts that are stored, from the first on and without a hole. */
  readonly pack: OpenPack;
  /** Aborted by the first failure. */
  readonly signal: AbortSignal;
  readonly #store: ObjectStore;
  readonly #folder: string;
  readonly #options: PackOptions;
  readonly #framesInPart: number;
  readonly #failed = new AbortController();
  readonly #idle: Slot[] = [];
  readonly #assembly: Buffer;
  readonly #sending: Arena;
  /** For each frame and part under way, oldest first, when it has moved on. */
  readonly #frames: Promise<void>[] = [];
  readonly #uploads: Promise<void>[] = [];
  #slot?: Slot;
  #filled = 0;
  #frame = 0;
  #part = { frames: [] as number[], size: 0, rawSize: 0 };
  #assembled = Promise.resolve();
  #recorded = Promise.resolve();

  constructor(store: ObjectStore, folder: string, options: PackOptions) {
    const { name, dataKey, framesInPart = FRAMES_IN_PART, signal } = options;
    this.pack = { name, count: 0, storedBytes: 0, rawBytes: 0, tables: [], parts: [], dataKey };
    this.signal = AbortSignal.any([this.#failed.signal, ...(signal ? [signal] : [])]);
    // Each upload listens to this signal, and Node warns of a leak at eleven.
    setMaxListeners(0, this.signal);
    this.#store = store;
    this.#folder = folder;
    this.#options = options;
    this.#framesInPart = framesInPart;
    this.#assembly = Buffer.allocUnsafeSlow(framesInPart * FRAME_ROOM);
    this.#sending = new Arena(PARTS_OF_ROOM * this.#assembly.length);
  }

  /** Copies up to a frame of bytes, which stay together in one. Returns their address. */
  append(bytes: Uint8Array): number {
    if (this.#filled + bytes.length > FRAME_SIZE) this.#endFrame();
    this.#slot ??= this.#idle.pop() ?? newSlot();
    const address = this.#frame * FRAME_SIZE + this.#filled;
    this.#slot.raw.set(bytes, this.#filled);
    this.#filled += bytes.length;
    if (this.#filled === FRAME_SIZE) this.#endFrame();
    return address;
  }

  /** While it is true, wait for `drain` before appending more. */
  get isBusy(): boolean {
    return this.#frames.length >= PARALLEL_FRAMES;
  }

  async drain(): Promise<void> {
    while (this.isBusy) await this.#frames[0];
    this.signal.throwIfAborted();
  }

  /** Ends the present part early, and waits until all that has been appended is stored. */
  async flush(): Promise<void> {
    this.#endFrame();
    if (this.#frame % FRAMES_IN_PART > 0) this.#endPart();
    await this.#assembled;
    await this.#recorded;
    this.signal.throwIfAborted();
  }

  async finish(): Promise<OpenPack> {
    await this.flush();
    if (this.pack.parts.length > MOST_INLINE) await this.#writeTable();
    return this.pack;
  }

  /** Afterwards no upload is in flight. */
  async close(): Promise<void> {
    this.#failed.abort(new Error("The pack is closed"));
    await this.#assembled;
    await this.#recorded;
    for (const { codec } of this.#idle) codec.close();
  }

  #endFrame(): void {
    const [slot, rawSize, frame] = [this.#slot, this.#filled, this.#frame];
    if (!slot) return;
    [this.#slot, this.#filled, this.#frame] = [undefined, 0, frame + 1];
    const compressed = this.#guarded(() => slot.codec.run(slot.raw.subarray(0, rawSize), slot.packed));
    this.#assembled = this.#assembled.then(async () => {
      const packed = await compressed;
      if (packed && !this.signal.aborted) this.#assemble(frame, packed, rawSize);
      this.#idle.push(slot);
      void this.#frames.shift();
    });
    this.#frames.push(this.#assembled);
    if ((frame % FRAMES_IN_PART) + 1 === this.#framesInPart) this.#endPart();
  }

  #assemble(frame: number, packed: Buffer, rawSize: number): void {
    const [part, { dataKey }] = [this.#part, this.pack];
    const stored = this.#assembly.subarray(part.size, part.size + packed.length + (dataKey ? TAG_SIZE : 0));
    stored.set(packed);
    dataKey?.encryptInPlace(frame + 1, stored);
    part.frames.push(stored.length);
    part.size += stored.length;
    part.rawSize += rawSize;
  }

  #endPart(): void {
    const number = Math.ceil(this.#frame / FRAMES_IN_PART);
    this.#frame = number * FRAMES_IN_PART;
    this.#assembled = this.#assembled.then(() => this.#guarded(() => this.#send(number)));
  }

  /** Returns once the upload has begun, and the next part can be assembled. */
  async #send(number: number): Promise<void> {
    const { signal } = this;
    const { frames, size, rawSize } = this.#part;
    while (this.#uploads.length >= PARALLEL_PARTS) await this.#uploads[0];
    const { bytes, release } = await this.#sending.lease(size, signal);
    this.#assembly.copy(bytes, 0, 0, size);
    this.#part = { frames: [], size: 0, rawSize: 0 };
    const name = partName(this.pack.name, number, this.pack.dataKey !== undefined);
    const part = { name, size, sha256: hash("sha256", bytes), rawSize, frames };
    const uploaded = this.#guarded(async () => {
      await this.#store.pace?.(size, signal);
      const options = { sha256: part.sha256, isPart: this.#options.isData, signal };
      await this.#store.put(`${this.#folder}/${name}`, bytes, options);
    }).finally(release);
    this.#recorded = this.#recorded.then(async () => {
      await uploaded;
      await this.#guarded(() => this.#record(part));
      void this.#uploads.shift();
    });
    this.#uploads.push(this.#recorded);
  }

  async #record(part: Part): Promise<void> {
    const { pack } = this;
    pack.parts.push(part);
    pack.count++;
    pack.storedBytes += part.size;
    pack.rawBytes += part.rawSize;
    if (pack.parts.length === PARTS_IN_TABLE) await this.#writeTable();
    this.#options.onStored?.();
  }

  async #writeTable(): Promise<void> {
    const { pack, signal } = this;
    const bytes = Buffer.from(JSON.stringify(pack.parts));
    const sha256 = hash("sha256", bytes);
    const key = `${this.#folder}/${tableName(pack.name, pack.tables.length + 1)}`;
    await this.#store.put(key, bytes, { sha256, signal });
    pack.tables.push({ size: bytes.length, sha256 });
    pack.parts = [];
  }

  /** Never rejects: a failure goes to the signal, and after one no more work begins. */
  async #guarded<T>(work: () => Promise<T>): Promise<T | undefined> {
    try {
      return this.signal.aborted ? undefined : await work();
    } catch (error) {
      this.#failed.abort(error);
      return undefined;
    }
  }
}

function newSlot(): Slot {
  const [raw, packed] = [Buffer.allocUnsafeSlow(FRAME_SIZE), Buffer.allocUnsafeSlow(FRAME_ROOM - TAG_SIZE)];
  return { codec: FrameCodec.compressing(), raw, packed };
}
