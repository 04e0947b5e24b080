import { createReadStream, existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { BinlogDamaged, BinlogScanner, type Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { readStoredMark } from "../server/mark.ts";
import { START_MARKER } from "../server/timeline-start.ts";

/* What the binlog files of a data folder say. Its server need not run, or even be able to. */

/** In a format description, the server's version follows the event's header and the format's number. */
const VERSION_OFFSET = 21;

/** Whether a client has committed anything since a server started on this folder with fresh binlogs. */
export async function hasCommits(dataDir: string): Promise<boolean> {
  let isMarker = false;
  for (const file of await listBinlogs(dataDir)) {
    for await (const pieces of scanFile(file)) {
      for (const piece of pieces) {
        if (piece.kind === "begin") isMarker = false;
        if (piece.kind === "statement") isMarker = piece.sql.includes(START_MARKER);
        if (piece.kind === "commit" && !isMarker) return true;
      }
    }
  }
  return false;
}

/** The binlog index and the files that it lists, oldest first. */
export async function findBinlogs(dataDir: string): Promise<{ index?: string; files: string[] }> {
  const index = (await readdir(dataDir)).find((name) => name.endsWith(".index") && !name.includes("relay"));
  if (!index) return { files: [] };
  const lines = (await readFile(join(dataDir, index), "utf8")).split("\n").filter(Boolean);
  return { index: join(dataDir, index), files: lines.map((line) => join(dataDir, basename(line))) };
}

export async function listBinlogs(dataDir: string): Promise<string[]> {
  return (await findBinlogs(dataDir)).files;
}

export function isFirstBinlog(name: string): boolean {
  return /\.0*1$/.test(name);
}

/** When the file that a format description opens was made. */
export function createdAt(format: Buffer): string {
  return new Date(format.readUInt32LE(0) * 1000).toISOString();
}

export function isGaleraFolder(dataDir: string): boolean {
  return existsSync(join(dataDir, "grastate.dat"));
}

/** When binlog number 1 was created, if it still exists. That tells a lone server's GTID numberings apart. */
export async function readFirstBinlogAt(dataDir: string): Promise<string | undefined> {
  const [file] = isGaleraFolder(dataDir) || (await readStoredMark(dataDir)) ? [] : await listBinlogs(dataDir);
  if (!file || !isFirstBinlog(file) || !existsSync(file)) return undefined;
  for await (const pieces of scanFile(file))
    for (const piece of pieces) if (piece.kind === "format") return createdAt(piece.event);
  return undefined;
}

/** Where the newest file ends, and the version of the server that wrote it. Undefined if that cannot be read. */
export async function readBinlogEnd(dataDir: string): Promise<{ position: GtidSet; version?: string } | undefined> {
  const end: { position: GtidSet; version?: string } = { position: GtidSet.EMPTY };
  try {
    const file = (await listBinlogs(dataDir)).at(-1);
    if (!file) return undefined;
    for await (const pieces of scanFile(file)) {
      for (const piece of pieces) {
        if (piece.kind === "format") end.version = /^[\d.]+/.exec(piece.event.toString("latin1", VERSION_OFFSET))?.[0];
        if (piece.kind === "previous") end.position = piece.position;
        if (piece.kind === "commit") end.position = end.position.advancedTo(piece.transaction.gtid);
      }
    }
    return end;
  } catch (error) {
    if (error instanceof BinlogDamaged || error instanceof Refusal || codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export async function* scanFile(file: string): AsyncGenerator<Iterable<Piece>> {
  const scanner = new BinlogScanner("file");
  for await (const chunk of createReadStream(file, { highWaterMark: 1024 * 1024 })) yield scanner.push(chunk);
}
