import { readManifest, writeManifest } from "../../shared/repository/manifest.ts";
import { openBackup } from "../../shared/repository/open-backup.ts";
import { writeParts } from "../../shared/repository/parts.ts";
import { openSegment, type Segment, writeSegment } from "../../shared/repository/segment.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { chunked, joined } from "./bytes.ts";

/* Each puts a plain copy, sound in every checksum, in the place of encrypted data. It returns what undoes that. */

export async function replaceBackup(keyed: ObjectStore, keyless: ObjectStore, folder: string) {
  const key = `${folder}/manifest.json`;
  const keysNow = async () => (await Array.fromAsync(keyless.list(`${folder}/`))).map((object) => object.key);
  const [before, manifest] = [await keysNow(), await readManifest(keyed, folder)];
  // The copy's tables of parts take the names of the original's.
  const records = new Map<string, Buffer>();
  for (const name of before) if (name.endsWith(".json")) records.set(name, await keyless.get(name));
  const stream = await joined((await openBackup(keyed, folder)).read());
  const stored = await writeParts(keyless, folder, chunked(stream));
  await keyless.delete([key]);
  await writeManifest(keyless, folder, {
    ...manifest,
    inventory: undefined,
    definition: undefined,
    index: undefined,
    ...stored,
  });
  return async () => {
    for (const [name, bytes] of records) await keyless.put(name, bytes);
    await keyless.delete((await keysNow()).filter((name) => !before.includes(name)));
  };
}

export async function replaceSegment(keyed: ObjectStore, keyless: ObjectStore, segment: Segment) {
  const [original, { header, bytes }] = [await keyless.get(segment.key), await openSegment(keyed, segment)];
  const binlog = await joined(bytes());
  const overwriting = { put: (key: string, body: Uint8Array) => keyless.put(key, body) } as ObjectStore;
  await writeSegment(overwriting, header, { size: binlog.length, bytes: chunked(binlog) });
  return () => keyless.put(segment.key, original);
}
