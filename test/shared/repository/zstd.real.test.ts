import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { compress, compressStream, DamagedData, decompressStream } from "../../../shared/repository/zstd.ts";
import { chunked, digest, joined, MIB, noise } from "../../support/bytes.ts";
import { programs } from "../../support/programs.ts";

const stock = (args: string[], input: Buffer) =>
  execFileSync(join(programs.toolsBin, "zstd"), ["-qc", ...args], { input, maxBuffer: 64 * MIB });
const decompress = (bytes: Buffer, chunkSize?: number) => joined(decompressStream(chunked(bytes, chunkSize)));
const SKIPPABLE = Buffer.from([0x5a, 0x2a, 0x4d, 0x18, 3, 0, 0, 0, 1, 2, 3]);
/** Gives raw, run-length and compressed blocks. */
const MIXED = Buffer.concat([noise(MIB), Buffer.alloc(MIB), Buffer.from(noise(MIB).toString("hex"))]);

it.each([0, 1, 512 * 1024, MIXED.length])("agrees with stock zstd on %i bytes, both ways", async (size) => {
  const bytes = MIXED.subarray(0, size);
  for (const packed of [await compress(bytes), await joined(compressStream(chunked(bytes, 70_001)))]) {
    expect(digest(stock(["-d"], packed))).toBe(digest(bytes));
    expect(digest(await decompress(packed))).toBe(digest(bytes));
  }
  expect(digest(await decompress(stock([`--stream-size=${size}`], bytes), 4099))).toBe(digest(bytes));
});

it("reads several frames and passes over skippable ones, wherever the chunks end", async () => {
  const frames = [
    SKIPPABLE,
    await compress(Buffer.from("one ")),
    await compress(Buffer.alloc(0)),
    SKIPPABLE,
    stock(["--no-check"], Buffer.from("two")),
    SKIPPABLE,
  ];
  for (const chunkSize of [1, 2, 3, 7, 1000])
    expect(String(await decompress(Buffer.concat(frames), chunkSize))).toBe("one two");
  expect(await decompress(SKIPPABLE)).toHaveLength(0);
});

it("throws on input that is cut anywhere, has a flipped byte or ends in junk", async () => {
  const frame = await compress(Buffer.from("ten bytes!"));
  const two = Buffer.concat([frame, frame]);
  for (let length = 0; length < two.length; length++) {
    if (length !== frame.length) await expect(decompress(two.subarray(0, length))).rejects.toThrow(DamagedData);
  }
  await expect(decompress(Buffer.concat([frame, Buffer.from("junk")]))).rejects.toThrow(DamagedData);
  // Bytes that do not compress are stored as they are, so only the frame's checksum can show this.
  const flipped = await compress(noise(3 * MIB));
  flipped.writeUInt8(flipped.readUInt8(1000) ^ 1, 1000);
  await expect(decompress(flipped)).rejects.toThrow(DamagedData);
  await expect(decompress(Buffer.concat([flipped, frame]), 5000)).rejects.toThrow(DamagedData);
});

it("passes on the source's own failure, and closes the source when the reader leaves", async () => {
  const packed = await compress(MIXED);
  async function* failing() {
    yield packed.subarray(0, MIB);
    throw new Error("source broke");
  }
  await expect(joined(compressStream(failing()))).rejects.toThrow("source broke");
  await expect(joined(decompressStream(failing()))).rejects.toThrow("source broke");

  for (const transform of [compressStream, decompressStream]) {
    let closed = false;
    async function* endless() {
      try {
        for (;;) yield packed;
      } finally {
        closed = true;
      }
    }
    for await (const _ of transform(endless())) break;
    await vi.waitFor(() => expect(closed).toBe(true), 30_000);
  }
});
