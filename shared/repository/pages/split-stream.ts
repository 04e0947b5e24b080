import { DamagedData } from "../zstd-frames.ts";

/** A file, folder or link in an engine's stream. */
export interface FileEntry {
  name: string;
  type: "file" | "directory" | "symlink";
  mode: number;
  /** In seconds since 1970. */
  mtime?: number;
  linkname?: string;
}

/** The most bytes that a layout may ask for at once. */
export const LARGEST_PIECE = 64 * 1024;

/** A page of a file, or without `file`, bytes of the container around the files. */
export interface Piece {
  bytes: Buffer;
  file?: string;
  offset: number;
}

/** What a container's layout has found so far. */
export interface Findings {
  /** The stream could end here. */
  isWhole: boolean;
  /** Its entries and pages do not give its files, which only the container's own program can make. */
  isIrregular: boolean;
}

/** Asks for the stream's next bytes, and is given them, or tells of an entry. */
export type Layout<Result = never> = Generator<Want | { entry: FileEntry }, Result, Buffer>;

interface Want {
  length: number;
  file?: string;
  offset?: number;
}

/** Cuts a stream into pieces that give it back byte for byte, and of which each lies within one page of a file. */
export class StreamSplitter {
  readonly #layout: Layout;
  readonly #carry = Buffer.allocUnsafeSlow(LARGEST_PIECE);
  #carried = 0;
  #want: Want;

  constructor(layout: Layout) {
    this.#layout = layout;
    this.#want = layout.next().value as Want;
  }

  get isBetweenPieces(): boolean {
    return this.#carried === 0;
  }

  /** A piece's bytes last until the next is asked for. */
  *push(chunk: Buffer): Generator<Piece | { entry: FileEntry }> {
    for (let at = 0; at < chunk.length; ) {
      const { length, file, offset = 0 } = this.#want;
      let bytes = chunk.subarray(at, at + length - this.#carried);
      at += bytes.length;
      if (bytes.length < length) {
        this.#carried += bytes.copy(this.#carry, this.#carried);
        if (this.#carried < length) return;
        [bytes, this.#carried] = [this.#carry.subarray(0, length), 0];
      }
      yield { bytes, file, offset };
      let step = this.#layout.next(bytes).value;
      for (; "entry" in step; step = this.#layout.next().value) yield step;
      if (step.length > LARGEST_PIECE) throw new DamagedData("a header is too long");
      this.#want = step;
    }
  }
}

/** So many bytes of a file, cut where its pages end. */
export function* pagesOf(
  file: string,
  { offset, length, pageSize }: { offset: number; length: number; pageSize: number },
): Layout<void> {
  for (let at = offset, end = offset + length; at < end; ) {
    const bytes = yield { file, offset: at, length: Math.min(end - at, pageSize - (at % pageSize)) };

    at += bytes.length;
  }
}

/** So many bytes that are no file's. */
export function* passOver(length: number): Layout<void> {
  for (let left = length; left > 0; left -= LARGEST_PIECE) yield { length: Math.min(left, LARGEST_PIECE) };
}
