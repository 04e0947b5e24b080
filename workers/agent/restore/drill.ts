import { openBackup, readThrough } from "../../../shared/repository/open-backup.ts";
import type { SqlCheck } from "../../../shared/resources/policy/drills.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";
import { progressOf } from "./checked.ts";
import type { BackupPlace, CopySource } from "./request.ts";

export interface DrillInput extends CopySource {
  backup: BackupPlace;
  checks: SqlCheck[];
}

export interface DrillResult {
  /** From the first request to the storage until a server answered on the finished copy. */
  recoverySeconds: number;
  position: string;
  tables: number;
  /** What a SQL check found. Any other failure is thrown. */
  failure?: { reason: string; message: string };
}

/** Reads every part against its checksum, and keeps nothing. */
export function verifyBackup(
  { backup: { storage, folder } }: Pick<DrillInput, "backup">,
  context: AgentContext,
): Promise<{ parts: number; storedBytes: number }> {
  return withTaskStore(storage, context, async (store) => {
    const backup = await openBackup(store, folder);
    await readThrough(backup, {
      signal: context.signal,
      onProgress: progressOf("Verifying the backup", backup, context),
    });
    return { parts: backup.objects, storedBytes: backup.storedBytes };
  });
}
