import { objectName } from "../../../shared/api/requests.ts";
import { findBackup } from "../../../shared/database/operations/backups.ts";
import { type RestoreFault, restoreFaultOf } from "../../../shared/database/operations/restore-fault.ts";
import { findSharers } from "../../../shared/database/operations/sharers.ts";
import { Refusal } from "../../../shared/errors.ts";
import { abridged, kubeTime } from "../../../shared/format.ts";
import { RESTORE_FAULT } from "../../../shared/resources/annotations.ts";
import { databaseNamedBy, kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import type { RestoreRun } from "./notes.ts";

const IN_BACKUP = ["PartDamaged", "CopyWillNotStart", "TableDamaged", "TableMissing"];
const LONGEST_MESSAGE = 1000;

/**
 * Records on the backup how a restore ended. A failure triggers a check of its storage, and one that found damage
 * makes the database unprotected. A later success that read the same bytes clears the damage.
 */
export async function reportOnBackup(run: RestoreRun): Promise<void> {
  const { kube } = run.services;
  const { apiVersion, metadata, spec } = run.object;
  const { failure } = run.progress;
  if (!spec?.backupName || !objectName.safeParse(spec.backupName).success || failure?.reason === "Cancelled") return;
  const backup = await findBackup(kube, { namespace: metadata.namespace, name: spec.backupName }, apiVersion).catch(
    (error) => {
      if (!(error instanceof Refusal)) throw error;
    },
  );
  if (backup?.status?.state !== "Succeeded") return;
  const known = restoreFaultOf(backup);
  const isLatest = run.notes.request?.pitr?.target.type === "latest";
  let fault: RestoreFault | undefined;
  if (failure) {
    const { reason, message } = failure;
    const isDamage = [...IN_BACKUP, "SegmentDamaged", ...(isLatest ? ["ReplayFailed"] : [])].includes(reason);
    const damage = {
      restore: metadata.name,
      reason,
      message: abridged(message, LONGEST_MESSAGE),
      at: kubeTime(new Date(run.now)),
    };
    fault = { last: metadata.uid, damage: isDamage ? damage : known?.damage };
  } else if (
    !known?.damage ||
    (known.damage.reason === "PartDamaged" && run.notes.swap?.copy.fromLive) ||
    !(isLatest || IN_BACKUP.includes(known.damage.reason))
  )
    return;
  const annotations = { [RESTORE_FAULT]: fault ? JSON.stringify(fault) : null };
  const database = databaseNamedBy(backup);
  const place = run.notes.request?.backup;
  const sharers =
    failure?.reason === "PartDamaged" && database && place && "storage" in place
      ? await findSharers(kube, { ...database, namespace: metadata.namespace }, place.storage, failure.message).catch(
          () => [],
        )
      : [];
  for (const one of [backup, ...sharers.filter((one) => one.metadata.uid !== backup.metadata.uid)])
    await kube.patch(kindOf(one), one.metadata, { metadata: { annotations } });
}
