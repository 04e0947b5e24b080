import { json } from "node:stream/consumers";
import type { z } from "zod";
import type { DataKey } from "../crypto/data-key.ts";
import { compress, decompressStream, streamOf } from "./zstd.ts";

/** Each packed field's message number under its record's data key, far past those of the data. */
const MESSAGES = { inventory: 2 ** 47, definition: 2 ** 47 + 1, notes: 2 ** 47 + 2 };

export type PackedField = keyof typeof MESSAGES;

/** A field of a manifest or a header. What encrypted data says of its database is as private as its rows. */
export async function packField(field: PackedField, value: unknown, dataKey: DataKey | undefined): Promise<string> {
  const packed = await compress(Buffer.from(JSON.stringify(value)));
  return (dataKey?.encrypt(MESSAGES[field], packed) ?? packed).toString("base64");
}

export async function unpackField<T>(
  field: PackedField,
  schema: z.ZodType<T>,
  packed: string,
  dataKey: DataKey | undefined,
): Promise<T> {
  const stored = Buffer.from(packed, "base64");
  return schema.parse(await json(decompressStream(streamOf(dataKey?.decrypt(MESSAGES[field], stored) ?? stored))));
}
