import { sizeInHeader, TAR_BLOCK } from "../tar-entries.ts";
import { DamagedData } from "../zstd-frames.ts";
import { type FileEntry, type Findings, type Layout, pagesOf, passOver } from "./split-stream.ts";

const TYPES: Record<string, FileEntry["type"]> = { "0": "file", "\0": "file", "5": "directory", "2": "symlink" };
const EXTENDED = "x";

/** A ustar stream, with pax headers for what does not fit in that. */
export function* tarLayout(pageSize: number, found: Findings): Layout {
  const names = new Set<string>();
  let extended: Record<string, string> = {};
  for (let emptyBlocks = 0; ; ) {
    const header = yield { length: TAR_BLOCK };
    emptyBlocks = header[0] === 0 ? emptyBlocks + 1 : 0;
    found.isWhole = emptyBlocks >= 2;
    if (emptyBlocks > 0) continue;
    const text = (at: number, width: number): string => header.toString("utf8", at, at + width).replace(/\0.*/s, "");
    const size = Number(extended.size ?? sizeInHeader(header));
    if (!(size >= 0)) throw new DamagedData("it is not tar");
    const padding = (TAR_BLOCK - (size % TAR_BLOCK)) % TAR_BLOCK;
    const flag = header.toString("latin1", 156, 157);
    if (flag === EXTENDED && size > 0) {
      extended = parseExtended(yield { length: size });
      yield* passOver(padding);
      continue;
    }
    const path = extended.path ?? [text(345, 155), text(0, 100)].filter(Boolean).join("/");
    const name = path.replace(/^\.\//, "").replace(/\/$/, "");
    const type = path.endsWith("/") && flag !== "2" ? "directory" : TYPES[flag];
    const [mode, mtime] = [Number.parseInt(text(100, 8), 8), Number.parseInt(text(136, 12), 8)];
    const linkname = type === "symlink" ? (extended.linkpath ?? text(157, 100)) : undefined;
    extended = {};
    // A later entry of one name replaces the earlier, so their pages cannot be put in place in any order.
    if (!type || (type !== "directory" && names.has(name))) found.isIrregular = true;
    names.add(name);
    if (type) yield { entry: { name, type, mode, mtime, linkname } };
    yield* type === "file" ? pagesOf(name, { offset: 0, length: size, pageSize }) : passOver(size);
    yield* passOver(padding);
  }
}

/** Records of the form `LENGTH NAME=VALUE` and a newline, whose length counts all of that. */
function parseExtended(bytes: Buffer): Record<string, string> {
  const fields: Record<string, string> = {};
  for (let at = 0; at < bytes.length; ) {
    const length = Number.parseInt(bytes.toString("latin1", at, at + 10), 10);
    const [, name, value = ""] = /^\d+ ([^=]+)=(.*)\n$/s.exec(bytes.toString("utf8", at, at + length)) ?? [];
    if (!name) throw new DamagedData("an extended header of its tar cannot be read");
    fields[name] = value;
    at += length;
  }
  return fields;
}
