import { z } from "zod";
import { DataKey, envelopeSchema, NotAuthentic } from "../../crypto/data-key.ts";
import { Refusal } from "../../errors.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { withChecksum } from "../checked-record.ts";
import type { StoredPacks } from "../manifest.ts";
import { MANIFEST_FORMAT } from "../manifest-schema.ts";
import { type OpenPack, packSchema } from "../packs/pack.ts";
import { sealedPacks, sealPacks, unsealPacks } from "../packs/pack-keys.ts";
import { PackReader } from "../packs/pack-reader.ts";
import { parseRecord } from "../timeline.ts";
import type { PagedBackup } from "./read-index.ts";

/* What an attempt at a backup has stored so far. The next attempt treats it as one more base. */

/** Each holds some of its index in memory. */
const MOST_ATTEMPTS = 4;

/** The index is the last of its packs. */
const checkpointSchema = z.object({ packs: z.array(packSchema).min(2), encryption: envelopeSchema.optional() });

export async function writeCheckpoint(
  store: ObjectStore,
  folder: string,
  attempt: number,
  stored: Pick<StoredPacks, "packs" | "index">,
): Promise<void> {
  const dataKey = await DataKey.create(store.keys);
  const packs = sealPacks([...stored.packs, stored.index as OpenPack], dataKey);
  const record = { format: MANIFEST_FORMAT, packs, encryption: dataKey?.seal(JSON.stringify(sealedPacks(packs))) };
  await store.put(`${folder}/attempt-${attempt}.json`, Buffer.from(JSON.stringify(withChecksum(record))));
}

/** The latest attempts, newest first. A Refusal if one cannot be used. */
export async function readCheckpoints(
  store: ObjectStore,
  folder: string,
): Promise<(PagedBackup & { attempt: number })[]> {
  const attempts: number[] = [];
  for await (const { key } of store.list(`${folder}/attempt-`)) attempts.push(Number(/(\d+)\.json$/.exec(key)?.[1]));
  const latest = attempts
    .filter(Boolean)
    .sort((a, b) => b - a)
    .slice(0, MOST_ATTEMPTS);
  return Promise.all(latest.map(async (attempt) => ({ attempt, ...(await readCheckpoint(store, folder, attempt)) })));
}

async function readCheckpoint(store: ObjectStore, folder: string, attempt: number): Promise<PagedBackup> {
  const key = `${folder}/attempt-${attempt}.json`;
  const unfit = new Refusal("CheckpointUnfit", `${store.url(key)} is not encrypted as its backup must be.`);
  const record = parseRecord(String(await store.get(key)), checkpointSchema, store.url(key), MANIFEST_FORMAT);
  const { encryption } = record;
  if (!encryption !== !store.keys?.encrypts) throw unfit;
  const sealed = JSON.stringify(sealedPacks(record.packs));
  const dataKey =
    encryption &&
    (await DataKey.open(store.keys, encryption, sealed, store.url(key)).catch((error) => {
      throw error instanceof NotAuthentic ? unfit : error;
    }));
  const packs = unsealPacks(record.packs, dataKey);
  const index = packs.pop() as OpenPack;
  return { reader: new PackReader(store, folder), packs, index };
}
