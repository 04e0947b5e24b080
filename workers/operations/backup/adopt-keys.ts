import type { Database } from "../../../shared/database/database.ts";
import { settleEncryption } from "../../../shared/database/encryption/encryption.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { ENCRYPTION_SECRET } from "../../../shared/resources/annotations.ts";
import type { BackupRun } from "./notes.ts";

/** A backup may wait for hours after its check. If encryption was asked for meanwhile, it must not be stored in the clear. */
export async function adoptKeys(run: BackupRun, database: Database): Promise<void> {
  const storage = run.noted("storage");
  const encryption = storage.encryption ? undefined : await settleEncryption(run.services.kube, refOf(database));
  if (!encryption?.current) return;
  await run.patchMetadata({ annotations: { [ENCRYPTION_SECRET]: encryption.current.secretName } });
  await run.note({ storage: { ...storage, encryption } });
}
