import { operationName } from "../../../../shared/api/new-operations.ts";
import { getDatabase } from "../../../../shared/database/kinds.ts";
import { kubeTime } from "../../../../shared/format.ts";
import { withCondition } from "../../../../shared/kube/conditions.ts";
import { BACKUP_POINT, ENCRYPTION_SECRET, HOLD, SNAPSHOT_OF } from "../../../../shared/resources/annotations.ts";
import { type BackupStatus, backupKind } from "../../../../shared/resources/operations/backup.ts";
import { CONTINUE } from "../../../runtime/step.ts";
import { databaseOf } from "../database.ts";
import { SHORT_DEADLINE_SECONDS, type UpgradeStep } from "../notes.ts";
import { snapshotUrl } from "./snapshot.ts";

/** The snapshot has the old version's last commit, so it is listed, restored and drilled as any backup is. */
export const holdSnapshot: UpgradeStep = {
  name: "hold-snapshot",
  state: "Finishing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: ({ progress, notes }) => progress.failure !== undefined || !notes.snapshotWhole || !notes.snapshotShown,
  async run(run) {
    const { kube } = run.services;
    const { kind, metadata } = run.object;
    const { namespace, uid } = metadata;
    const target = databaseOf(run);
    const database = await getDatabase(kube, { namespace, ...target });
    if (database?.metadata.uid !== run.noted("plan").cluster.uid) return CONTINUE;

    const keys = run.noted("snapshot").storage.encryption?.current?.secretName;
    const point = run.noted("snapshotPoint");
    const id = { namespace, name: operationName(target.name, backupKind, `snapshot-${uid.slice(0, 8)}`) };
    const annotations = {
      [SNAPSHOT_OF]: `${kind}/${metadata.name}`,
      [HOLD]: "true",
      [BACKUP_POINT]: JSON.stringify(point),
      ...(keys && { [ENCRYPTION_SECRET]: keys }),
    };
    const backup =
      (await kube.get(backupKind, id)) ??
      (await kube.create(backupKind, { metadata: { ...id, annotations }, spec: { targetRef: target } }));
    if (backup.status?.state) return CONTINUE;
    const message = `It is the snapshot of ${kind} ${metadata.name}.`;
    const status: BackupStatus = {
      ...run.noted("snapshotShown"),
      state: "Succeeded",
      destination: snapshotUrl(run),
      completed: kubeTime(new Date(point.consistentAt)),
      conditions: withCondition([], { type: "Complete", status: "True", reason: "Snapshot", message }),
    };
    await kube.replaceStatus(backupKind, { ...backup, status });
    return CONTINUE;
  },
};
