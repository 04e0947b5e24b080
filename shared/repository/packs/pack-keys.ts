import type { DataKey } from "../../crypto/data-key.ts";
import type { OpenPack, Pack } from "./pack.ts";

/* Each pack has a key of its own, so a backup can use another's packs without that one's manifest or its user's key. */

/** For a record whose own key is `dataKey`, which must not have encrypted such a list before. */
export function sealPacks(packs: readonly OpenPack[], dataKey: DataKey | undefined): Pack[] {
  return packs.map(({ dataKey: own, key: _, ...pack }, index) => {
    // What could not be read back, or would be taken for encrypted, must not be committed.
    if (!own !== !dataKey) throw new Error("Encrypted and plain parts came together");
    return { ...pack, key: own && dataKey?.wrap(index + 1, own) };
  });
}

/** The one pack of format 2 is encrypted with the manifest's key itself. */
export function unsealPacks(packs: readonly Pack[], dataKey: DataKey | undefined): OpenPack[] {
  return packs.map((pack, index) => ({ ...pack, dataKey: pack.key ? dataKey?.unwrap(index + 1, pack.key) : dataKey }));
}

/** What an envelope authenticates of its packs. */
export function sealedPacks(packs: readonly Pack[]): unknown[] {
  return packs.map(({ name, folder = "", count, storedBytes, rawBytes, needs = "", key = "", tables, parts }) => [
    [name, folder, count, storedBytes, rawBytes, needs, key],
    tables.map(({ size, sha256 }) => [size, sha256]),
    parts.map(({ name, size, sha256, rawSize, frames }) => [name, size, sha256, rawSize, frames]),
  ]);
}
