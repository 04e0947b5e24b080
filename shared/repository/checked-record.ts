import { createHash } from "node:crypto";
import { Refusal } from "../errors.ts";

/** Adds the SHA-256 of the fields as compact JSON, in their stored order. */
export function withChecksum<Fields extends object>(fields: Fields): Fields & { checksum: string } {
  return { ...fields, checksum: createHash("sha256").update(JSON.stringify(fields)).digest("hex") };
}

/** Earlier releases wrote some records without a checksum, and someone who mends a record by hand removes it. */
export function checksumHolds({ checksum, ...fields }: Record<string, unknown>): boolean {
  return checksum === undefined || checksum === withChecksum(fields).checksum;
}

/** Downloads a damaged record a second time, since it may have been corrupted in transit. */
export function withSecondTry<T>(read: () => Promise<T>): Promise<T> {
  return read().catch((error) => {
    if (error instanceof Refusal && /Damaged|New/.test(error.reason)) return read();
    throw error;
  });
}

export function isUnreadableRecord(error: unknown): error is Refusal {
  const reasons = ["ArchiveDamaged", "NewerFormat", "ManifestDamaged", "ManifestTooNew"];
  return error instanceof Refusal && reasons.includes(error.reason);
}
