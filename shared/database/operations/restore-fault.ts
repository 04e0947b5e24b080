import { z } from "zod";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { RESTORE_FAULT } from "../../resources/annotations.ts";
import type { PxcBackup } from "../../resources/operations/backup.ts";

const faultSchema = z.object({
  /** The uid of the restore that failed last. */
  last: z.string(),
  /** What one found in the bytes, which a routine look at the storage does not read. */
  damage: z.object({ restore: z.string(), reason: z.string(), message: z.string(), at: z.iso.datetime() }).optional(),
});

/** How restores from one backup have failed. */
export type RestoreFault = z.infer<typeof faultSchema>;

export function restoreFaultOf(backup: PxcBackup): RestoreFault | undefined {
  return readAnnotation(backup, RESTORE_FAULT, faultSchema);
}
