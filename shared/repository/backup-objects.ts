import type { ObjectStore } from "../storage/object-store.ts";
import { type Manifest, packsOf } from "./manifest-schema.ts";
import { neededParts, parsePartName, tableName } from "./packs/pack.ts";
import { PackReader } from "./packs/pack-reader.ts";

export interface BackupObject {
  key: string;
  size: number;
  sha256: string;
  /** It takes the storage's class. */
  isPart: boolean;
}

/** Every object that a backup needs but its manifest, those that it shares with others too. It takes no key. */
export async function* objectsOf(store: ObjectStore, folder: string, manifest: Manifest): AsyncGenerator<BackupObject> {
  const reader = new PackReader(store, folder);
  for (const pack of packsOf(manifest, { withIndex: true })) {
    const isNeeded = neededParts(pack);
    for await (const { number, part } of reader.parts(pack)) {
      const { name, size, sha256 } = part;
      if (isNeeded(number)) yield { key: reader.keyOf(pack, name), size, sha256, isPart: pack !== manifest.index };
    }
    for (const [index, table] of pack.tables.entries())
      yield { key: reader.keyOf(pack, tableName(pack.name, index + 1)), ...table, isPart: false };
  }
}

/** The other backups' folders that hold some of those. */
export function sharedFolders(manifest: Manifest): string[] {
  return [...new Set(packsOf(manifest).flatMap(({ folder }) => folder ?? []))];
}

/** Whether a backup needs the object of this name: in its own folder, or in the one beside it that is given. */
export function needsObject(manifest: Pick<Manifest, "packs" | "index">, name: string, folder?: string): boolean {
  const part = parsePartName(name);
  return packsOf(manifest, { withIndex: true })
    .filter((pack) => pack.folder === folder)
    .some((pack) =>
      part
        ? part.pack === pack.name && neededParts(pack)(part.number)
        : pack.tables.some((_, index) => name === tableName(pack.name, index + 1)),
    );
}
