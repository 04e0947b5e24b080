import { lstat, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readIfPresent, syncPath, unlessMissing } from "../../../shared/storage/files.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";

/** Flushes that wait together share one commit of the filesystem's journal. */
export const PARALLEL_SYNCS = 8;

export async function exists(path: string): Promise<boolean> {
  return (await unlessMissing(lstat(path))) !== undefined;
}

export function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

/** A rename that is on disk when it returns, so that a power cut cannot reorder it with the next one. */
export async function move(from: string, to: string): Promise<void> {
  await rename(from, to);
  for (const folder of new Set([dirname(from), dirname(to)])) await syncPath(folder);
}

/** Afterwards the record is whole and on disk; after a crash it is whole or absent. */
export async function writeRecord(path: string, value: unknown): Promise<void> {
  await writeFile(`${path}.tmp`, JSON.stringify(value), { flush: true });
  await move(`${path}.tmp`, path);
}

export async function readRecord<T>(path: string): Promise<T | undefined> {
  const text = await readIfPresent(path);
  return text === undefined ? undefined : (JSON.parse(text) as T);
}

/** The names in a folder, and none if it is missing. */
export async function namesIn(folder: string, options?: { recursive: boolean }): Promise<string[]> {
  return (await unlessMissing(readdir(folder, options))) ?? [];
}

export async function firstThatExists(paths: string[]): Promise<string | undefined> {
  for (const path of paths) if (await exists(path)) return path;
  return undefined;
}

/** Flushes a folder and all that it holds. Links are not followed. */
export async function syncTree(folder: string): Promise<void> {
  const entries = await readdir(folder, { withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile());
  await mapAll(files, { limit: PARALLEL_SYNCS }, ({ name }) => syncPath(join(folder, name)));
  for (const entry of entries) if (entry.isDirectory()) await syncTree(join(folder, entry.name));
  await syncPath(folder);
}
