import { DataKey, NotAuthentic } from "../crypto/data-key.ts";
import { refusePlainBackup } from "../crypto/plain-data.ts";
import { Refusal } from "../errors.ts";
import { fromAnyCopy } from "../storage/copies.ts";
import { ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { checksumHolds, withChecksum, withSecondTry } from "./checked-record.ts";
import { MANIFEST_FORMAT, type Manifest, manifestSchema, packsOf } from "./manifest-schema.ts";
import { ENCRYPTED_ENDING, type OpenPack } from "./packs/pack.ts";
import { sealedPacks, sealPacks, unsealPacks } from "./packs/pack-keys.ts";

/** Such a list is kept on one line, which halves a manifest. */
const FRAME_LIST = /(?<=^ +"frames": )\[[^\]]*\]/gm;

/** What has been stored of a stream, for its manifest. */
export interface StoredPacks {
  packs: OpenPack[];
  index?: OpenPack;
  rawBytes: number;
  irregular?: true;
  /** For the manifest itself. */
  dataKey?: DataKey;
}

/** The commit point of a backup. Throws ObjectExists if the folder has a manifest already. */
export async function writeManifest(
  store: ObjectStore,
  folder: string,
  { dataKey, encryption: _, parts: __, ...fields }: Omit<Manifest, "format"> & StoredPacks,
): Promise<Manifest> {
  const packs = sealPacks(packsOf(fields, { withIndex: true }), dataKey);
  const index = fields.index && packs.pop();
  const plain = manifestSchema.parse({ ...fields, format: MANIFEST_FORMAT, packs, index });
  const manifest = { ...plain, encryption: dataKey?.seal(sealedRecord(plain)) };
  const text = `${JSON.stringify(withChecksum(manifest), null, 2).replace(FRAME_LIST, (list) => list.replace(/\s/g, ""))}\n`;
  await store.put(manifestKey(folder), Buffer.from(text), { createOnly: true });
  return manifest;
}

/** Undefined if there is none. One that cannot be used is a Refusal. */
export async function findManifest(store: ObjectStore, folder: string): Promise<Manifest | undefined> {
  const key = manifestKey(folder);
  try {
    const read = (copy: ObjectStore): Promise<Manifest> =>
      withSecondTry(async () => parseManifest((await copy.get(key)).toString(), store.url(key)));
    return await fromAnyCopy(store, key, read, { isOriginal: true });
  } catch (error) {
    if (error instanceof ObjectMissing) return undefined;
    throw error;
  }
}

export async function readManifest(store: ObjectStore, folder: string): Promise<Manifest> {
  const manifest = await findManifest(store, folder);
  if (manifest) return manifest;
  throw manifestMissing(store, folder);
}

export function manifestMissing(store: ObjectStore, folder: string): Refusal {
  return new Refusal(
    "ManifestMissing",
    `${store.url(manifestKey(folder))} does not exist: the backup never finished, was deleted, or was made by neither Refloat nor Percona's operator. Check the destination, or use another backup.`,
  );
}

/** The key of an encrypted backup's manifest. Opening it authenticates the manifest, with its list of parts. */
export async function unlockManifest(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
): Promise<DataKey | undefined> {
  const damaged = (problem: string): Refusal => manifestDamaged(store.url(manifestKey(folder)), problem);
  if (!manifest.encryption) {
    const isEncrypted = packsOf(manifest).some(({ key, parts }) => key || parts[0]?.name.endsWith(ENCRYPTED_ENDING));
    if (isEncrypted) throw damaged("its field encryption is missing");
    refusePlainBackup(store, folder);
    return undefined;
  }
  try {
    return await DataKey.open(store.keys, manifest.encryption, sealedRecord(manifest), store.url(folder));
  } catch (error) {
    throw error instanceof NotAuthentic ? damaged(error.message) : error;
  }
}

export async function openPacks(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
): Promise<Pick<StoredPacks, "packs" | "index">> {
  const packs = unsealPacks(packsOf(manifest, { withIndex: true }), await unlockManifest(store, folder, manifest));
  return { index: manifest.index && packs.pop(), packs };
}

export function manifestKey(folder: string): string {
  return `${folder}/manifest.json`;
}

export function parseManifest(text: string, url: string): Manifest {
  const damaged = (problem: string): Refusal => manifestDamaged(url, problem);
  let document: Record<string, unknown>;
  try {
    document = { ...JSON.parse(text) };
  } catch {
    throw damaged("it is not JSON");
  }
  if (typeof document.format === "number" && document.format > MANIFEST_FORMAT) {
    throw new Refusal(
      "ManifestTooNew",
      `The manifest ${url} has format ${document.format}, and this release reads up to format ${MANIFEST_FORMAT}. Upgrade Refloat to use this backup.`,
    );
  }
  const parsed = manifestSchema.safeParse(document);
  if (!parsed.success) throw damaged(`its field ${parsed.error.issues[0]?.path.join(".")} is missing or wrong`);
  const listing = parsed.data.format === MANIFEST_FORMAT ? "packs" : "parts";
  if (!parsed.data[listing] || (parsed.data.packs && parsed.data.parts))
    throw damaged(`its field ${listing} is missing or wrong`);
  if (!checksumHolds(document)) throw damaged("its checksum does not match its content");
  return parsed.data;
}

export function manifestDamaged(url: string, problem: string): Refusal {
  return new Refusal(
    "ManifestDamaged",
    `The manifest ${url} is damaged: ${problem}. Put it back from a copy or an earlier version, or use another backup.`,
  );
}

/** What the envelope authenticates. The fields are listed, so that later releases can add or reorder others. */
function sealedRecord(manifest: Manifest): string {
  const { owner, database, engine, version, container, timeline, position, consistentAt, settings, parts } = manifest;
  return JSON.stringify([
    [owner, database.namespace, database.name, database.uid],
    [engine, version, container, timeline, position, consistentAt],
    Object.keys(settings)
      .sort()
      .map((name) => [name, settings[name]]),
    parts?.map(({ name, size, sha256, rawSize }) => [name, size, sha256, rawSize]) ?? [
      [manifest.rawBytes, manifest.index !== undefined, manifest.irregular === true],
      ...sealedPacks(packsOf(manifest, { withIndex: true })),
    ],
  ]);
}
