import { lstat, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { syncPath, unlessMissing } from "../../../shared/storage/files.ts";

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
  await writeFile(`${path}.tmp`, JSON.stringify(value));
  await syncPath(`${path}.tmp`);
  await move(`${path}.tmp`, path);
}

export async function readRecord<T>(path: string): Promise<T | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  return text === undefined ? undefined : (JSON.parse(text) as T);
}
