import { lstat, readdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { readIfPresent, syncPath, unlessMissing } from "../../../shared/storage/files.ts";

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
