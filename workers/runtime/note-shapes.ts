import { z } from "zod";
import type { Storage } from "../../shared/storage/object-store.ts";

/** A schema for another module's type. It checks only the given fields, and passes the rest through. */
export function shaped<T>(fields: { [Field in keyof T]?: z.ZodType }): z.ZodType<T> {
  return z.looseObject(fields as z.ZodRawShape) as unknown as z.ZodType<T>;
}

export const storageShape: z.ZodType<Storage> = z.union([
  shaped<Storage & { type: "s3" | "azure" }>({ type: z.enum(["s3", "azure"]), bucket: z.string(), prefix: z.string() }),
  shaped<Storage & { type: "filesystem" }>({ type: z.literal("filesystem"), claimName: z.string() }),
]);

export const placeShape = z.object({ storage: storageShape, folder: z.string() });
