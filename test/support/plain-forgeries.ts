import { readManifest, writeManifest } from "../../shared/repository/manifest.ts";
import { readParts, writeParts } from "../../shared/repository/parts.ts";
import { openSegment, type Segment, writeSegment } from "../../shared/repository/segment.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { chunked, joined } from "./bytes.ts";

/* Each puts a plain copy, sound in every checksum, in the place of encrypted data. It returns what undoes that. */

export async function replaceBackup(keyed: ObjectStore, keyless: ObjectStore, folder: string) {
  const key = `${folder}/manifest.json`;
  const [original, manifest] = [await keyless.get(key), await readManifest(keyed, folder)];
  const stored = await writeParts(keyless, folder, readParts(keyed, folder, manifest));
  await keyless.delete([key]);
  await writeManifest(keyless, folder, {
    ...manifest,
    inventory: undefined,
    definition: undefined,
    index: undefined,
    ...stored,
  });
  return async () => {
    await keyless.put(key, original);
    await keyless.delete(parts.map(({ name }) => `${folder}/${name}`));
  };
}

export async function replaceSegment(keyed: ObjectStore, keyless: ObjectStore, segment: Segment) {
  const [original, { header, bytes }] = [await keyless.get(segment.key), await openSegment(keyed, segment)];
  const binlog = await joined(bytes());
  const overwriting = { put: (key: string, body: Uint8Array) => keyless.put(key, body) } as ObjectStore;
  await writeSegment(overwriting, header, { size: binlog.length, bytes: chunked(binlog) });
  return () => keyless.put(segment.key, original);
}
