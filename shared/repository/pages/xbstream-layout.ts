import { DamagedData } from "../zstd-frames.ts";
import { type Findings, type Layout, pagesOf, passOver } from "./split-stream.ts";

const MAGIC = "XBSTCK01";
const IGNORABLE = 1;
const FILE_MODE = 0o660;

/**
 * The stream of XtraBackup or mariadb-backup: chunks of several files in turn. Both have chunks P for a payload and E for
 * a file's end. S is a sparse payload to the one, and to the other a seek, beside its R and D to rename and delete.
 */
export function* xbstreamLayout(pageSize: number, found: Findings, isMariadb: boolean): Layout {
  /** How far each file has come, and -1 once it has ended. */
  const sizes = new Map<string, number>();
  for (let open = 0; ; found.isWhole = open === 0) {
    const opening = yield { length: MAGIC.length + 6 };
    found.isWhole = false;
    const [flags, letter, pathLength] = [
      opening.readUInt8(8),
      opening.toString("latin1", 9, 10),
      opening.readUInt32LE(10),
    ];
    if (opening.toString("latin1", 0, MAGIC.length) !== MAGIC || pathLength === 0)
      throw new DamagedData("it is not an xbstream");
    const name = String(yield { length: pathLength }).replace(/^\.\//, "");
    if (flags !== 0 || !"PE".includes(letter)) found.isIrregular = true;
    if (isMariadb && "SRD".includes(letter)) {
      yield* passOver(letter === "S" ? 8 : letter === "R" ? (yield { length: 4 }).readUInt32LE() : 0);
      continue;
    }
    if (!"PES".includes(letter) && !(flags & IGNORABLE))
      throw new DamagedData(`a chunk has the unknown type ${letter}`);
    if ((sizes.get(name) ?? -1) < 0 && "PES".includes(letter)) {
      if (sizes.has(name)) found.isIrregular = true;
      sizes.set(name, 0);
      open++;
      yield { entry: { name, type: "file", mode: FILE_MODE } };
    }
    if (letter === "E") {
      sizes.set(name, -1);
      open--;
      continue;
    }
    const holes = letter === "S" ? (yield { length: 4 }).readUInt32LE() : 0;
    const fields = yield { length: 20 };
    const [length, offset] = [Number(fields.readBigUInt64LE(0)), Number(fields.readBigUInt64LE(8))];

    if (letter !== "P") {
      yield* passOver(8 * holes + length);
      continue;
    }
    if (offset !== sizes.get(name)) found.isIrregular = true;
    sizes.set(name, offset + length);
    yield* pagesOf(name, { offset, length, pageSize });
  }
}
