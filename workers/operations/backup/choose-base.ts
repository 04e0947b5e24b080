import { usableLock } from "../../../shared/database/mirrors.ts";
import { listBackups } from "../../../shared/database/operations/backups.ts";
import { chooseBase, typeAskedOf } from "../../../shared/database/operations/incrementals.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { useStorage } from "../../../shared/database/retention/survey-backups.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { policyScheduleOf } from "../../../shared/schedule/labels.ts";
import { CONTINUE, type Outcome, wait } from "../../runtime/step.ts";
import { type BackupRun, type BackupStep, notedDatabase } from "./notes.ts";

/** Picks the backup whose pages this one may share. Its task has the last word, from what is in the storage. */
export const chooseBaseStep: BackupStep = {
  name: "choose-base",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  skip: ({ notes }) => !notes.incremental,
  foreseen: true,
  async run(run) {
    const { object, services } = run;
    const choice = chooseBase(await listBackups(services.kube, notedDatabase(run)), {
      storage: run.noted("storage"),
      now: run.now,
      isRoutine: policyScheduleOf(object) !== undefined,
      isReadBack: isSafetyBackup(object),
    });
    const full = (whyFull: string): Promise<Outcome> => run.note({ base: undefined, whyFull }).then(() => CONTINUE);
    if (!("base" in choice)) return full(choice.whyFull);
    const { base, folder, chain } = choice;
    if (await isLockedByBucket(run, folder))
      return full(
        "The bucket's default retention would not cover shared parts. Set spec.lock in the BackupPolicy to take incrementals.",
      );
    await run.note({ base: { name: base.metadata.name, folder, chain }, whyFull: undefined });
    // A deletion looks for such notes only after `deletionTimestamp` is set, so one of the two sees the other.
    const fresh = await services.kube.get(kindOf(base), base.metadata);
    if (fresh?.metadata.uid === base.metadata.uid && !fresh.metadata.deletionTimestamp) return CONTINUE;
    return wait("Starting", `${base.metadata.name} has just been deleted, so another base is chosen.`, 0);
  },
};

/** A bucket's own lock counts from each object's upload, and only `spec.lock` extends it for the backups that share it. */
async function isLockedByBucket(run: BackupRun, folder: string): Promise<boolean> {
  const { kube } = run.services;
  if (usableLock(await findPolicy(kube, notedDatabase(run)))) return false;
  const until = await useStorage(kube, run.object.metadata.namespace, run.noted("storage"), async (store) =>
    store.lockedUntil?.(manifestKey(folder), 0),
  );
  return until !== undefined;
}

/** A safety backup is incremental too. */
export function wantsIncremental(backup: Parameters<typeof typeAskedOf>[0]): boolean {
  return isSafetyBackup(backup) || typeAskedOf(backup) === "Incremental";
}
