import { getDatabase } from "../../../shared/database/kinds.ts";
import { requireNamedDatabase, storedKind } from "../../../shared/database/lookup.ts";
import { type Safety, safetyBackupName, safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { listReaders } from "../../../shared/database/retention/readers.ts";
import { Refusal } from "../../../shared/errors.ts";
import { kubeTime } from "../../../shared/format.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { SAFETY_BACKUP } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy, hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import type { Restore } from "../../../shared/resources/operations/restore.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import { podOptions } from "../../hosts/task-input.ts";
import type { Run } from "../../runtime/run.ts";
import { runTask, type TaskPlan } from "../../runtime/run-task.ts";
import { CONTINUE, wait } from "../../runtime/step.ts";
import { markSharers } from "../drill/mark-backup.ts";
import { storageBlock } from "./copy-database.ts";
import { type BackupRun, type BackupStep, destinationFor, notedDatabase, storedNotes } from "./notes.ts";

/* A safety backup is made by a restore. It takes these steps in place of the copy of a running database. */

const LONG_DEADLINE_SECONDS = 48 * 3600;
/** An urgent safety backup gets few retries, since a restore waits for it with the database down. */
const RETRIES = { urgent: 2, usual: 10 };

export const storeOldData: BackupStep = {
  name: "store-old-data",
  state: "Running",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  followsProgress: true,
  run: (run) =>
    runTask(run, {
      action: "storeSafetyBackup",
      prefix: "safety",
      doing: "Storing the data that the restore replaced.",
      retries: safetyOf(run.object)?.urgent ? RETRIES.urgent : RETRIES.usual,
      async prepare() {
        const plan = await planTask(run);
        await run.note({ members: [plan.member], instances: plan.instance ? [plan.instance] : undefined });
        return plan;
      },
      async done(stored) {
        await reportSharedDamage(run, stored.baseUnfit);
        await run.note({ ...storedNotes(run, stored), members: [] });
        return CONTINUE;
      },
    }),
};

/** Reading a safety backup back reads the parts that it shares, and may be the first to find one damaged. */
async function reportSharedDamage(run: BackupRun, message: string | undefined): Promise<void> {
  if (!message) return;
  const { name } = run.object.metadata;
  const proof = {
    passed: false,
    at: kubeTime(new Date(run.now)),
    drill: name,
    backup: name,
    reason: "PartDamaged",
    message,
  };
  await markSharers(run.services, notedDatabase(run), run.noted("storage"), proof);
}

export const dropOldData: BackupStep = {
  name: "drop-old-data",
  state: "Running",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => run.progress.failure !== undefined,
  run: (run) =>
    runTask(run, {
      action: "dropStoredFiles",
      prefix: "drop",
      doing: "The replaced data is stored. Freeing its room on the volume.",
      async prepare() {
        // An undo that began before the files were stored reads them on the volume. A later one does not.
        const { restores } = await listReaders(run.services.kube, run.object.metadata.namespace);
        const undo = restores.find((restore) => readsFromVolume(restore, run.object));
        return undo
          ? wait("BeingRead", `${undo.kind} ${undo.metadata.name} reads the files on the volume.`, 1000)
          : planTask(run);
      },
      done: () => run.note({ dropped: true }).then(() => CONTINUE),
    }),
};

/** Only the object that a restore named may act on that restore's files. */
export function requireSafety(backup: Backup): Required<Pick<Safety, "owner">> & Safety {
  const safety = safetyOf(backup);
  const { owner, member = 0 } = safety ?? {};
  if (safety && owner && backup.metadata.name === safetyBackupName(databaseNamedBy(backup)?.name ?? "", owner, member))
    return { ...safety, owner };
  throw new Refusal("InvalidSpec", `Only a restore makes a safety backup. Remove the annotation ${SAFETY_BACKUP}.`);
}

/** For a status, while a safety backup's files take room on a volume. */
export function whereTheFilesAre(backup: Backup): string {
  const { metadata } = backup;
  const { member, instance, folder } = safetyOf(backup) ?? {};
  const owner = instance ? `pod ${instance}` : `${databaseNamedBy(backup)?.name}'s member ${member}`;
  const release = `kubectl -n ${metadata.namespace} delete backups.refloat.dev ${metadata.name}`;
  return `The replaced data is kept in ${folder} on the volume of ${owner}. To give it up and free the room, run \`${release}\`.`;
}

/** Deletes the files of a safety backup whose object was deleted before they were stored. True once they are gone. */
export async function releaseFiles({ object: backup, services: { kube, platform } }: Run<Backup>): Promise<boolean> {
  const { kind, metadata } = backup;
  const { namespace, name, uid, deletionTimestamp } = metadata;
  const { owner, member = 0, instance } = safetyOf(backup) ?? {};
  const target = databaseNamedBy(backup);
  const isGenuine = owner && target && name === safetyBackupName(target.name, owner, member);
  if (!isGenuine || readProgress(backup)?.notes.dropped) return true;
  const database = await getDatabase(kube, { ...target, namespace });
  // The database's volumes were deleted with it, or are no longer Refloat's.
  if (!database) return true;
  const id = { namespace, name: `release-${name.slice(0, 40)}-${uid.slice(0, 8)}` };
  const status = await platform.tasks.status(id);
  if (status.state === "missing") {
    await platform.tasks.start({
      ...id,
      owner: ownerReference(backup),
      wake: { queue: "backup", key: { kind, namespace, name } },
      database,
      member,
      instance,
      action: "releaseKeptFiles",
      pod: podOptions(database),
      input: { keptBy: owner, backup: { kind, metadata: { name, deletionTimestamp } } },
    });
  }
  if (status.state === "succeeded" || status.state === "failed") await platform.tasks.removeAll(namespace, uid);
  if (status.state === "failed") throw new Refusal(status.reason, status.message);
  return status.state === "succeeded";
}

async function planTask(run: BackupRun): Promise<TaskPlan<"storeSafetyBackup">> {
  const { namespace, uid } = run.object.metadata;
  const { owner, member, instance, restore } = requireSafety(run.object);
  const database = await requireNamedDatabase(run.services.kube, namespace, notedDatabase(run));
  const storage = run.noted("storage");
  return {
    database,
    member,
    instance,
    claimName: claimOf(storage),
    pod: podOptions(database, storageBlock(run, database)),
    input: {
      owner: uid,
      keptBy: owner,
      safety: { restore, member },
      kind: storedKind(database),
      storage,
      ...destinationFor(run),
    },
  };
}

function readsFromVolume(restore: Restore, { metadata }: Backup): boolean {
  const names = restore.metadata.namespace === metadata.namespace && restore.spec?.backupName === metadata.name;
  const notes = readProgress(restore)?.notes as { request?: { backup: object }; swap?: object } | undefined;
  return names && !hasEnded(restore) && !notes?.swap && (!notes?.request || "keptBy" in notes.request.backup);
}
