import { z } from "zod";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { RESTORE_FAULT } from "../../resources/annotations.ts";
import type { Backup } from "../../resources/operations/backup.ts";

const faultSchema = z.object({
  /** The uid of the restore that failed last. */
  last: z.string(),
  /** Damage that a restore found in the data itself, which the routine storage check does not download. */
  damage: z.object({ restore: z.string(), reason: z.string(), message: z.string(), at: z.iso.datetime() }).optional(),
});

/** How restores from one backup have failed. */
export type RestoreFault = z.infer<typeof faultSchema>;

export function restoreFaultOf(backup: Backup): RestoreFault | undefined {
  return readAnnotation(backup, RESTORE_FAULT, faultSchema);
}
