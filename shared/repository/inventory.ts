import { z } from "zod";
import { showTable } from "../engines/mysql/table-name.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { manifestDamaged, manifestKey, unlockManifest } from "./manifest.ts";
import type { Manifest } from "./manifest-schema.ts";
import { unpackField } from "./packed-field.ts";

const inventorySchema = z.object({
  /** Tables and views, without the server's own. PostgreSQL's have their database, and their file in the data folder. */
  tables: z.array(
    z.object({ database: z.string().optional(), schema: z.string(), table: z.string(), path: z.string().optional() }),
  ),
  /** PostgreSQL: the tables that WAL does not describe, and that a restore leaves empty. */
  unlogged: z.array(z.string()).optional(),
  events: z.array(z.object({ schema: z.string(), name: z.string(), once: z.boolean(), enabled: z.boolean() })),
});

/** What a backup is known to hold. */
export type Inventory = z.infer<typeof inventorySchema>;
export type ScheduledEvent = Inventory["events"][number];

/** Undefined for a backup that records none. It also proves that the backup's key is at hand. */
export async function readField<T>(
  field: "inventory" | "definition",
  schema: z.ZodType<T>,
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
): Promise<T | undefined> {
  const dataKey = await unlockManifest(store, folder, manifest);
  const packed = manifest[field];
  if (!packed) return undefined;
  try {
    return await unpackField(field, schema, packed, dataKey);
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
