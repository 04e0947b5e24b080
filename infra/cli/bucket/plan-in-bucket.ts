import { noSafetyReplay } from "../../../shared/database/operations/safety-backups.ts";
import { buildHistory, type History } from "../../../shared/recovery/history.ts";
import { planRecovery, type RecoveryPlan } from "../../../shared/recovery/plan.ts";
import type { RecoveryTarget } from "../../../shared/recovery/target.ts";
import {
  type BucketContents,
  backupAsItIs,
  readStoredHistory,
  type StoredBackup,
  type StoredDatabase,
} from "./bucket-contents.ts";

/** Plans a restore from what a bucket holds, with no object in Kubernetes. */
export async function planInBucket(
  contents: BucketContents,
  database: StoredDatabase,
  target: RecoveryTarget | { type: "backup" },
  name: string | undefined,
  timeline: string | undefined,
): Promise<{ history: History; stored: StoredBackup; recovery?: RecoveryPlan }> {
  if (target.type === "backup")
    return {
      history: buildHistory({ database: database.identity, backups: [] }),
      stored: await backupAsItIs(contents, database, name),
    };
  const history = await readStoredHistory(contents, database);
  const backup = history.backups.find((known) => known.name === name);
  if (name && !backup) throw noSafetyReplay(name);
  const recovery = await planRecovery(history, contents.archives, { target, backup, timeline });
  return { history, recovery, stored: await backupAsItIs(contents, database, recovery.backup.name) };
}
