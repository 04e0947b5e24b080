import { json } from "node:stream/consumers";
import { z } from "zod";
import type { DataKey } from "../crypto/data-key.ts";
import { showTable } from "../engines/mysql/table-name.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { manifestDamaged, manifestKey, unlockManifest } from "./manifest.ts";
import type { Manifest } from "./manifest-schema.ts";
import { compress, decompressStream, streamOf } from "./zstd.ts";

const inventorySchema = z.object({
  /** Tables and views, without the server's own. */
  tables: z.array(z.object({ schema: z.string(), table: z.string() })),
  events: z.array(z.object({ schema: z.string(), name: z.string(), once: z.boolean(), enabled: z.boolean() })),
});

/** What a backup is known to hold. */
export type Inventory = z.infer<typeof inventorySchema>;
export type ScheduledEvent = Inventory["events"][number];

/** Each packed field's message number under the backup's data key, far past those of the parts. */
const MESSAGES = { inventory: 2 ** 47, definition: 2 ** 47 + 1 };
type PackedField = keyof typeof MESSAGES;

/** A field of the manifest. What an encrypted backup says of its database is as private as its rows. */
export async function packField(field: PackedField, value: unknown, dataKey: DataKey | undefined): Promise<string> {
  const packed = await compress(Buffer.from(JSON.stringify(value)));
  return (dataKey?.encrypt(MESSAGES[field], packed) ?? packed).toString("base64");
}

/** Undefined for a backup that records none. It also proves that the backup's key is at hand. */
export async function readField<T>(
  field: PackedField,
  schema: z.ZodType<T>,
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
): Promise<T | undefined> {
  const dataKey = await unlockManifest(store, folder, manifest);
  const packed = manifest[field];
  if (!packed) return undefined;
  try {
    const stored = Buffer.from(packed, "base64");
    return schema.parse(await json(decompressStream(streamOf(dataKey?.decrypt(MESSAGES[field], stored) ?? stored))));
  } catch {
    throw manifestDamaged(store.url(manifestKey(folder)), `its field ${field} cannot be read`);
  }
}

export function readInventory(store: ObjectStore, folder: string, manifest: Manifest): Promise<Inventory | undefined> {
  return readField("inventory", inventorySchema, store, folder, manifest);
}

export function showEvent({ schema, name }: Pick<ScheduledEvent, "schema" | "name">): string {
  return showTable({ schema, table: name });
}
