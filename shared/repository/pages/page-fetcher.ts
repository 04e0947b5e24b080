import { Arena } from "../../storage/arena.ts";
import { mapAll } from "../../storage/map-in-order.ts";
import { FrameCodec } from "../packs/frame-codec.ts";
import {
  FRAME_ROOM,
  FRAME_SIZE,
  FRAMES_IN_PART,
  frameAt,
  type OpenPack,
  PART_ROOM,
  type Part,
  partOfFrame,
} from "../packs/pack.ts";
import { writtenWrongly } from "../packs/part-faults.ts";
import { DamagedData } from "../zstd-frames.ts";
import { hashPage, type Span } from "./page-index.ts";
import type { PagedBackup } from "./read-index.ts";

/** A far storage is slow on each connection, so many are used. */
const PARALLEL_RANGES = 24;
const IN_FLIGHT_BYTES = 4 * PART_ROOM;
/** Unwanted bytes that are downloaded rather than pay for another request. */
const LARGEST_GAP = 1024 * 1024;

/** Consecutive pages of a span that lie together in one frame. */
interface Run {
  span: Span;
  first: number;
  end: number;
  /** Where they begin in the frame. */
  at: number;
  deliver: Deliver;
}

/** Takes checked pages, with the offset in their file. The bytes last until it settles. It may get them twice. */
export type Deliver = (bytes: Buffer, offset: number) => unknown;

/** Pages to fetch: by pack and frame, the runs in it. */
export class WantedPages {
  readonly packs = new Map<number, Map<number, Run[]>>();

  /** Adds a span's pages, but for those that `isAtHand`. */
  add(span: Span, deliver: Deliver, isAtHand?: (page: number) => boolean): void {
    let run: Run | undefined;
    let next = { pack: -1, address: -1 };
    for (let page = 0; page < span.pages; page++) {
      if (isAtHand?.(page)) continue;
      const [pack, address] = [span.packOf(page), span.addressOf(page)];
      const at = address % FRAME_SIZE;
      if (run?.end === page && pack === next.pack && address === next.address && at > 0) run.end++;
      else {
        run = { span, first: page, end: page + 1, at, deliver };
        const frames = this.packs.get(pack) ?? new Map<number, Run[]>();
        this.packs.set(pack, frames);
        if (!frames.get(frameAt(address))?.push(run)) frames.set(frameAt(address), [run]);
      }
      next = { pack, address: address + span.offsetOf(page + 1) - span.offsetOf(page) };
    }
  }
}

/** One request: wanted frames of one part, and what lies between them. */
interface Range {
  pack: OpenPack;
  part: Part;
  offset: number;
  length: number;
  frames: { number: number; at: number; size: number; runs: Run[] }[];
}

/** Downloads pages in the order in which they are stored, whatever their order in their files. */
export class PageFetcher {
  readonly #backup: PagedBackup;
  readonly #receiving = new Arena(IN_FLIGHT_BYTES);
  readonly #idle: { codec: FrameCodec; room: Buffer }[] = [];

  constructor(backup: PagedBackup) {
    this.#backup = backup;
  }

  /** No page is delivered before its hash has been checked. When it settles, none is delivered any more. */
  async fetch(wanted: WantedPages, signal?: AbortSignal): Promise<void> {
    await mapAll(this.#rangesOf(wanted), { limit: PARALLEL_RANGES, signal }, (range, stop) =>
      this.#fetchRange(range, stop),
    );
  }

  close(): void {
    for (const { codec } of this.#idle) codec.close();
  }

  async *#rangesOf(wanted: WantedPages): AsyncGenerator<Range> {
    const { reader, packs } = this.#backup;
    const unlisted = (): Error =>
      writtenWrongly(reader.store.url(reader.folder), "Its index names a frame that it lacks.");
    for (const [index, frames] of wanted.packs) {
      const pack = packs[index];
      if (!pack) throw unlisted();
      let range: Range | undefined;
      for (const [number, runs] of [...frames].sort(([a], [b]) => a - b)) {
        const part = await reader.part(pack, partOfFrame(number));
        const sizes = part.frames ?? [];
        const size = sizes[number % FRAMES_IN_PART];
        if (size === undefined) throw unlisted();
        const offset = sizes.slice(0, number % FRAMES_IN_PART).reduce((sum, one) => sum + one, 0);
        if (range?.part.name !== part.name || offset - range.offset - range.length > LARGEST_GAP) {
          if (range) yield range;
          range = { pack, part, offset, length: 0, frames: [] };
        }
        range.frames.push({ number, at: offset - range.offset, size, runs });
        range.length = offset + size - range.offset;
      }
      if (range) yield range;
    }
  }

  async #fetchRange({ pack, part, offset, length, frames }: Range, signal: AbortSignal): Promise<void> {
    const { reader } = this.#backup;
    const { bytes: into, release } = await this.#receiving.lease(length, signal);
    const open = async (stored: Buffer): Promise<void> => {
      if (stored.length < length)
        throw new DamagedData("it is shorter than the manifest says, so its checksum cannot match");
      const slot = this.#idle.pop() ?? { codec: FrameCodec.decompressing(), room: Buffer.allocUnsafeSlow(FRAME_ROOM) };
      try {
        for (const { number, at, size, runs } of frames) {
          const message = stored.subarray(at, at + size);
          const raw = await slot.codec.run(pack.dataKey?.decryptInPlace(number + 1, message) ?? message, slot.room);
          signal.throwIfAborted();
          for (const run of runs) await deliverChecked(run, raw);
        }
      } catch (error) {
        // Damage may have left the context inside a frame.
        slot.codec.close();
        throw error instanceof DamagedData ? new DamagedData(`a frame fails its checksum (${error.problem})`) : error;
      } finally {
        this.#idle.push(slot);
      }
    };
    await reader.fetchRange(reader.keyOf(pack, part.name), { offset, length, into, signal }, open).finally(release);
  }
}

function deliverChecked({ span, first, end, at, deliver }: Run, frame: Buffer): unknown {
  const start = span.offsetOf(first);
  const slice = (from: number, to: number): Buffer =>
    frame.subarray(at + span.offsetOf(from) - start, at + span.offsetOf(to) - start);
  for (let page = first; page < end; page++)
    if (hashPage(slice(page, page + 1)) !== span.hashOf(page))
      throw new DamagedData("a page is not the one in the index");
  return deliver(slice(first, end), start);
}
