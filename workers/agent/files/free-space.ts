import { lstat, statfs } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../../shared/storage/files.ts";
import { namesIn } from "./durable-files.ts";

/** What an ordinary user may still write on the filesystem that holds `dir`. */
export async function freeBytes(dir: string): Promise<number> {
  const { bavail, bsize } = await statfs(dir);
  return bavail * bsize;
}

/** The sizes of the files under `dir`, summed. Links are not followed, and what is gone counts as nothing. */
export async function folderBytes(dir: string): Promise<number> {
  let total = 0;
  for (const name of await namesIn(dir)) {
    const path = join(dir, name);
    // A running server removes files while they are being counted.
    const stats = await unlessMissing(lstat(path));
    if (stats?.isDirectory()) total += await folderBytes(path);
    else if (stats?.isFile()) total += stats.size;
  }
  return total;
}
