import { mapAll } from "../../storage/map-in-order.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { folderOf, neededParts, type Pack, parsePartName, tableName } from "./pack.ts";
import { PackReader } from "./pack-reader.ts";
import { isPartFault, partDamaged, partMissing, wrongSize } from "./part-faults.ts";

const PARALLEL_LISTINGS = 8;
const ABSENT = -1;

/**
 * The quick check: listings show that every needed part is there at its size. It takes no key.
 * Returns for each pack when the last of those was written, by the storage's clock.
 */
export function checkPacksPresent(store: ObjectStore, folder: string, packs: readonly Pack[]): Promise<number[]> {
  const reader = new PackReader(store, folder);
  return mapAll(packs, { limit: PARALLEL_LISTINGS }, (pack) => checkPack(reader, pack));
}

/** Call before a manifest is written: a copy may take hours, and others can delete from the bucket meanwhile. */
export async function confirmPacks(store: ObjectStore, folder: string, packs: readonly Pack[]): Promise<void> {
  const interfered = (what: string): Error =>
    // Not a Refusal, since another attempt does without that part.
    new Error(
      `A part in ${what} was deleted or replaced before the copy was whole. Check who else writes there, and the bucket's lifecycle rules.`,
    );
  const times = await checkPacksPresent(store, folder, packs).catch((error) => {
    throw isPartFault(error) ? interfered(store.url(folder)) : error;
  });
  for (const [index, pack] of packs.entries()) {
    if (wasRewritten(pack, times[index])) throw interfered(store.url(folderOf(folder, pack)));
    pack.writtenAt ??= times[index];
  }
}

/** A part that was written again has its size, but perhaps not its bytes. No new backup may rely on it. */
export function wasRewritten({ writtenAt }: Pack, listed = 0): boolean {
  return writtenAt !== undefined && listed > writtenAt;
}

async function checkPack(reader: PackReader, pack: Pack): Promise<number> {
  const { store } = reader;
  const isNeeded = neededParts(pack);
  const sizes = new Float64Array(pack.count).fill(ABSENT);
  const tables = new Map<string, number>();
  const start = reader.keyOf(pack, "");
  let writtenAt = 0;
  for await (const { key, size, modifiedAt = 0 } of store.list(`${start}${pack.name}-`)) {
    const number = parsePartName(key.slice(start.length))?.number;
    if (!number) tables.set(key, size);
    else if (number <= pack.count) sizes[number - 1] = size;
    if (number && isNeeded(number)) writtenAt = Math.max(writtenAt, modifiedAt);
  }
  for (const [index, { size }] of pack.tables.entries()) {
    const key = start + tableName(pack.name, index + 1);
    await expectSize(store, key, tables.get(key) ?? ABSENT, size);
  }
  // The tables of a large pack are read only to name a part that is wrong.
  const addsUp = !sizes.includes(ABSENT) && sizes.reduce((sum, size) => sum + size, 0) === pack.storedBytes;
  if (addsUp && pack.tables.length > 0) return writtenAt;
  for await (const { number, part } of reader.parts(pack))
    if (isNeeded(number)) await expectSize(store, start + part.name, sizes[number - 1] ?? ABSENT, part.size);
  return writtenAt;
}

async function expectSize(store: ObjectStore, key: string, size: number, expected: number): Promise<void> {
  if (size === expected) return;
  for await (const copy of store.copiesOf?.(key) ?? []) if (copy.size === expected) return;
  throw size === ABSENT ? partMissing(store.url(key)) : partDamaged(store.url(key), wrongSize(size, expected));
}
