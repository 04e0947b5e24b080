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

/** Tells by their names which objects a backup needs: in its own folder, or in the one beside it that is given. */
export function neededIn(manifest: Pick<Manifest, "packs" | "index">, folder?: string): (name: string) => boolean {
  const packs = packsOf(manifest, { withIndex: true }).filter((pack) => pack.folder === folder);
  const parts = new Map(packs.map((pack) => [pack.name, neededParts(pack)]));
  const tables = new Set(packs.flatMap(({ name, tables }) => tables.map((_, index) => tableName(name, index + 1))));
  return (name) => {
    const part = parsePartName(name);
    return part ? parts.get(part.pack)?.(part.number) === true : tables.has(name);
  };
}
