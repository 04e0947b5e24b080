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

/** The inventory's message number under the backup's data key, far past those of the parts. */
const MESSAGE = 2 ** 47;

/** The manifest's field. The names in an encrypted backup are as private as its rows. */
export async function packInventory(inventory: Inventory, dataKey: DataKey | undefined): Promise<string> {
  const packed = await compress(Buffer.from(JSON.stringify(inventory)));
  return (dataKey?.encrypt(MESSAGE, packed) ?? packed).toString("base64");
}

/** Undefined for a backup that records none. It also proves that the backup's key is at hand. */
export async function readInventory(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
): Promise<Inventory | undefined> {
  const dataKey = await unlockManifest(store, folder, manifest);
  if (!manifest.inventory) return undefined;
  try {
    const stored = Buffer.from(manifest.inventory, "base64");
    return inventorySchema.parse(await json(decompressStream(streamOf(dataKey?.decrypt(MESSAGE, stored) ?? stored))));
  } catch {
    throw manifestDamaged(store.url(manifestKey(folder)), "its field inventory cannot be read");
  }
}

export function showEvent({ schema, name }: Pick<ScheduledEvent, "schema" | "name">): string {
  return showTable({ schema, table: name });
}
