import type { Database } from "../../../shared/database/database.ts";
import { checkSecrets, requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { isToTheEnd, type RecoveryTarget } from "../../../shared/recovery/target.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import type { PreviewInput } from "../../agent/protocol/tasks.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, archiveAtAnySite, archiveSource, podOptions, scratchFor } from "../../hosts/task-input.ts";
import { runTask, type TaskPlan, type TaskRequest } from "../../runtime/run-task.ts";
import { CONTINUE } from "../../runtime/step.ts";
import type { PreviewRun, PreviewStep } from "./notes.ts";

/** Somebody is waiting at a terminal, and each retry starts the download from the beginning. */
const RETRIES = 2;

/** Ends as soon as the task listens. The task goes on, and `serveCopy` watches it. */
export const buildCopy: PreviewStep = {
  name: "preview",
  state: "Restoring",
  deadlineSeconds: 48 * 3600,
  followsProgress: true,
  cancellable: true,
  run: (run) =>
    runTask(run, {
      action: "servePreview",
      doing: `Restoring backup ${run.noted("request").backupName} into scratch space.`,
      prepare: () => planTask(run),
      ...untilListening(run),
    }),
};

export function untilListening(run: PreviewRun): Pick<TaskRequest<"servePreview">, "retries" | "running" | "done"> {
  return {
    retries: RETRIES,
    async running(task, { progress, pod }) {
      if (!progress?.listening) return undefined;
      await run.note({ open: { task, message: progress.message, endpoint: { ...progress.listening, pod } } });
      return CONTINUE;
    },
    done: () => run.note({ ended: "Idle" }).then(() => CONTINUE),
  };
}

/** The task gets no volume of the database, so it runs whatever state that is in. */
async function planTask(run: PreviewRun): Promise<TaskPlan<"servePreview">> {
  const { kube } = run.services;
  const { namespace } = run.object.metadata;
  const { database: named, storageName = "", image, input: checked } = run.noted("request");
  const database = await requireNamedDatabase(kube, namespace, named);
  const { backup, pitr } = checked;
  const input = { ...checked, ...(pitr ? await liveInput(run, database, pitr.target) : { live: [] }) };
  await checkSecrets(kube, namespace, input);
  return {
    database,
    member: 0,
    apart: true,
    scratch: await scratchFor(kube, database),
    claimName: "storage" in backup ? claimOf(backup.storage) : undefined,
    pod: { ...podOptions(database, database.storages[storageName]), image },
    input,
  };
}

/** A database that serves has its newest transactions archived first, and `latest` must reach them. */
async function liveInput(
  { services }: PreviewRun,
  database: Database,
  target: RecoveryTarget,
): Promise<Pick<PreviewInput, "live" | "serving">> {
  const view = await hostOf(services, database).members();
  const ready = view.members.filter((member) => member.ready);
  if (ready.length === 0) return { live: [] };
  const access = accessTo(view, ready);
  const serving = isToTheEnd(target) ? [access] : [];
  if (!database.archive.enabled) return { live: [], serving };
  const storage = await archiveAtAnySite(services.kube, database);
  return { live: [{ ...archiveSource(database, access), storage }], serving };
}
