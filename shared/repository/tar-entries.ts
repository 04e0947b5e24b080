export const TAR_BLOCK = 512;

/** An entry's header, or a piece of its content with the padding. */
export type TarPiece = { name: string; size: number; header: Buffer } | { content: Buffer };

/** Cuts a plain ustar stream into its entries without copying their content. The blocks that end it are dropped. */
export class TarCutter {
  #header = Buffer.alloc(0);
  #left = 0;

  get isBetweenEntries(): boolean {
    return this.#left === 0 && this.#header.length === 0;
  }

  *push(chunk: Buffer): Generator<TarPiece> {
    for (let at = 0; at < chunk.length; ) {
      const piece = chunk.subarray(at, at + (this.#left || TAR_BLOCK - this.#header.length));
      at += piece.length;
      if (this.#left > 0) {
        this.#left -= piece.length;
        yield { content: piece };
        continue;
      }
      const header = Buffer.concat([this.#header, piece]);
      this.#header = header.length < TAR_BLOCK ? header : Buffer.alloc(0);
      if (header.length < TAR_BLOCK || header[0] === 0) continue;
      const size = sizeInHeader(header);
      this.#left = Math.ceil(size / TAR_BLOCK) * TAR_BLOCK;
      yield { name: header.toString("utf8", 0, 100).replace(/\0.*/s, "").replace(/^\.\//, ""), size, header };
    }
  }
}

/** Past 8 GiB the size is binary. */
export function sizeInHeader(header: Buffer): number {
  return header[124] === 0x80
    ? Number(header.readBigUInt64BE(128))
    : Number.parseInt(header.toString("latin1", 124, 136), 8);
}

/** The header of a file, or of a folder if the name ends in a slash. */
export function tarHeader(name: string, size = 0): Buffer {
  const isFolder = name.endsWith("/");
  const header = Buffer.alloc(TAR_BLOCK);
  header.write(name, 0, 100);
  const fields = [
    [100, 8, isFolder ? 0o700 : 0o600],
    [108, 8, 0],
    [116, 8, 0],
    [124, 12, size],
    [136, 12, Math.floor(Date.now() / 1000)],
  ] as const;
  for (const [at, width, value] of fields) header.write(value.toString(8).padStart(width - 1, "0"), at);
  header.write(isFolder ? "5" : "0", 156);
  header.write("ustar\u000000", 257);
  return sealed(header);
}

/** The same entry inside a folder. */
export function inFolder(header: Buffer, folder: string): Buffer {
  header.write(folder, 345, 155);
  return sealed(header);
}

export function tarPadding(size: number): Buffer {
  return Buffer.alloc((TAR_BLOCK - (size % TAR_BLOCK)) % TAR_BLOCK);
}

function sealed(header: Buffer): Buffer {
  header.fill(" ", 148, 156);
  header.write(
    `${header
      .reduce((sum, byte) => sum + byte, 0)
      .toString(8)
      .padStart(6, "0")}\0`,
    148,
  );
  return header;
}
