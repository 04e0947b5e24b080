import { createHash } from "node:crypto";
import { isDamageOfOneCopy } from "../../../shared/database/operations/backups.ts";
import type { ListedBackup } from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { type BackupObject, objectsOf } from "../../../shared/repository/backup-objects.ts";
import { withSecondTry } from "../../../shared/repository/checked-record.ts";
import { manifestKey, parseManifest, unlockManifest } from "../../../shared/repository/manifest.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";
import {
  ObjectExists,
  ObjectMissing,
  type ObjectStore,
  type PutOptions,
} from "../../../shared/storage/object-store.ts";
import type { Link } from "./input.ts";
import { Presence } from "./presence.ts";

const OBJECTS_AT_ONCE = 4;
/** A forged backup that stays the newest would push the true ones out of a mirror's retention. */
const MOST_CLOCK_LEAD_MS = 3_600_000;

/** Copies what the mirror lacks of a backup, and then its manifest, byte for byte. It may be killed at any line. */
export async function copyBackup(link: Link, source: ObjectStore, folder: string, replaces: boolean): Promise<void> {
  const { mirror, signal } = link;
  const key = manifestKey(folder);
  const { bytes, manifest } = await withSecondTry(async () => {
    const bytes = await source.get(key, { signal });
    return { bytes, manifest: parseManifest(bytes.toString(), source.url(key)) };
  });
  if (manifest.encryption) await unlockManifest(source, folder, manifest);
  if (Date.parse(manifest.consistentAt) > Date.now() + MOST_CLOCK_LEAD_MS) {
    throw new Refusal(
      "BackupFromFuture",
      `${source.url(folder)} is dated ${manifest.consistentAt}. Check the server's clock, and who else writes there.`,
    );
  }
  const objects = (): AsyncIterable<BackupObject> => objectsOf(source, folder, manifest);
  await copyObjects(link, source, lacking(objects(), new Presence(mirror)), false);
  // A copy may take hours, and others can delete from the mirror meanwhile.
  for await (const { key } of lacking(objects(), new Presence(mirror)))
    throw new Error(`${mirror.url(key)} was deleted before its backup was whole. Check the bucket's lifecycle rules.`);
  await putOnce(mirror, key, bytes, { createOnly: !replaces, signal });
}

/** Puts back what the mirror has lost of a backup that it holds. `source` is a storage that has that backup too. */
export async function mendBackup(
  link: Link,
  source: ObjectStore | undefined,
  { folder, manifest }: ListedBackup,
  presence: Presence,
): Promise<void> {
  const { mirror } = link;
  const findLoss = async (): Promise<void> => {
    for await (const { key } of lacking(objectsOf(mirror, folder, manifest), presence))
      throw new Refusal("PartMissing", `${mirror.url(key)} is missing, or has the wrong size.`);
  };
  try {
    await findLoss();
  } catch (error) {
    if (!(error instanceof Refusal && isDamageOfOneCopy(error.reason))) throw error;
    // A table of parts that cannot be read may have its right size.
    const isSuspect = ({ isPart }: BackupObject): boolean => !isPart && error.reason === "PartDamaged";
    if (source)
      return copyObjects(link, source, lacking(objectsOf(source, folder, manifest), presence, isSuspect), true);
    const mend = `No other site has that backup. Put the object back, or delete ${mirror.url(manifestKey(folder))}.`;
    throw new Refusal("MirrorDamaged", `${mirror.url(folder)} would not restore: ${error.message} ${mend}`);
  }
}

async function* lacking(
  objects: AsyncIterable<BackupObject>,
  presence: Presence,
  isSuspect?: (object: BackupObject) => boolean,
): AsyncGenerator<BackupObject> {
  for await (const object of objects) if (isSuspect?.(object) || !(await presence.has(object))) yield object;
}

/** Only `isVouched`, by a manifest that the mirror already has, may an object there be overwritten. */
async function copyObjects(
  link: Link,
  source: ObjectStore,
  objects: AsyncIterable<BackupObject>,
  isVouched: boolean,
): Promise<void> {
  const { mirror, signal } = link;
  const copy = async (object: BackupObject, stop: AbortSignal): Promise<void> => {
    const { key, sha256, isPart } = object;
    const bytes = await fetchObject(link, source, object, stop);
    await putOnce(mirror, key, bytes, { createOnly: !isVouched, sha256, isPart, signal: stop });
  };
  for await (const _ of mapInOrder(objects, { limit: OBJECTS_AT_ONCE, signal }, copy));
}

/** An object that is there already must be this one. */
async function putOnce(mirror: ObjectStore, key: string, bytes: Buffer, options: PutOptions): Promise<void> {
  try {
    await mirror.put(key, bytes, options);
  } catch (error) {
    if (!(error instanceof ObjectExists)) throw error;
    const range = { offset: 0, length: bytes.length + 1 };
    if ((await mirror.get(key, { range, signal: options.signal })).equals(bytes)) return;
    const mend = "Another database's backup may need it. Give this mirror a prefix of its own, or take a full backup.";
    throw new Refusal("MirrorConflict", `${mirror.url(key)} exists, and is not what the backup needs. ${mend}`);
  }
}

function fetchObject(
  { pace }: Link,
  source: ObjectStore,
  { key, size, sha256 }: BackupObject,
  signal: AbortSignal,
): Promise<Buffer> {
  const mend = "Put it back from a copy, or take a full backup.";
  return withSecondTry(async () => {
    await pace?.(size, signal);
    const bytes = await source.get(key, { range: { offset: 0, length: size + 1 }, signal }).catch((error) => {
      throw error instanceof ObjectMissing
        ? new Refusal("PartMissing", `${source.url(key)} is missing. ${mend}`)
        : error;
    });
    if (createHash("sha256").update(bytes).digest("hex") === sha256) return bytes;
    throw new Refusal("PartDamaged", `${source.url(key)} does not match its checksum, so it is not copied. ${mend}`);
  });
}
