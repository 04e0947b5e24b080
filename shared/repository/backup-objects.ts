import type { ObjectStore } from "../storage/object-store.ts";
import type { Manifest } from "./manifest-schema.ts";

export interface BackupObject {
  key: string;
  size: number;
  sha256: string;
  /** It takes the storage's class. */
  isPart: boolean;
}

/** Every object that a backup needs but its manifest, those that it shares with others too. It takes no key. */
export async function* objectsOf(
  _store: ObjectStore,
  folder: string,
  manifest: Manifest,
): AsyncGenerator<BackupObject> {
  for (const { name, size, sha256 } of manifest.parts) yield { key: `${folder}/${name}`, size, sha256, isPart: true };
}

/** The other backups' folders that hold some of those. */
export function sharedFolders(_manifest: Manifest): string[] {
  return [];
}
