import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import { exists, move, remove } from "../../../files/durable-files.ts";

/*
 * Nothing keeps a pod from being started midway. So the real PG_VERSION steps aside for one that names no version: no
 * server starts on such a folder, no entrypoint takes it for an empty one, and a running server never reads it again.
 */

export const VERSION_FILE = "PG_VERSION";
export const KEPT_VERSION = `${VERSION_FILE}.refloat`;
export const DRAFT_GUARD = `${VERSION_FILE}.new`;
const TEXT = `Refloat is restoring this database, and keeps its server from starting. The real file is ${KEPT_VERSION}.\n`;

export async function isGuarded(dataDir: string): Promise<boolean> {
  return (await readIfPresent(join(dataDir, VERSION_FILE))) === TEXT;
}

export async function placeGuard(dataDir: string): Promise<void> {
  if (await isGuarded(dataDir)) return;
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const version = await readIfPresent(join(dataDir, VERSION_FILE));
  for (const [name, text] of [
    [KEPT_VERSION, version],
    [VERSION_FILE, TEXT],
  ] as const) {
    if (text === undefined) continue;
    await writeFile(join(dataDir, DRAFT_GUARD), text, { mode: 0o600, flush: true });
    await move(join(dataDir, DRAFT_GUARD), join(dataDir, name));
  }
}

export async function liftGuard(dataDir: string): Promise<void> {
  if (await exists(join(dataDir, KEPT_VERSION))) await move(join(dataDir, KEPT_VERSION), join(dataDir, VERSION_FILE));
  else if (await isGuarded(dataDir)) await remove(join(dataDir, VERSION_FILE));
}

/** The major version of a folder's data, guarded or not. */
export async function storedVersion(dataDir: string): Promise<string | undefined> {
  return (await readIfPresent(join(dataDir, (await isGuarded(dataDir)) ? KEPT_VERSION : VERSION_FILE)))?.trim();
}
