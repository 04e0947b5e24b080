import { withPresentArchive } from "../../../shared/database/lineage.ts";
import { findCondition, withCondition } from "../../../shared/kube/conditions.ts";
import { isConflict, isNotFound } from "../../../shared/kube/kube-client.ts";
import { type Backup, backupKind } from "../../../shared/resources/operations/backup.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { type DatabaseRun, Run } from "../../runtime/run.ts";
import type { ArchiverState } from "./run-archiver.ts";
import { type ArchiveSurvey, EXPIRED, type Restorable } from "./survey.ts";

/** Writes on each of a database's backups how far it can be rolled forward, and where its binlogs go. */
export async function updateBackups(
  { database, services }: DatabaseRun,
  { verdicts, wasRead }: ArchiveSurvey,
  archiver: ArchiverState,
): Promise<void> {
  for (const [backup, verdict] of verdicts) {
    const isTheirs = services.besideOperator && backup.kind !== backupKind.kind;
    if (isTheirs || backup.metadata.deletionTimestamp) continue;
    const run = new Run(services, kindOf(backup), backup);
    try {
      // The storage's name is recorded only after a successful read, so a mistyped name is never remembered.
      const annotations = wasRead && withPresentArchive(backup, database);
      if (annotations) await run.patchMetadata({ annotations });
      await show(run, verdict, archiver);
    } catch (error) {
      // The backup changed or went meanwhile, and that event brings another run.
      if (!isConflict(error) && !isNotFound(error)) throw error;
    }
  }
}

async function show(
  run: Run<Backup>,
  { latestRestorableTime, condition }: Restorable,
  archiver: ArchiverState,
): Promise<void> {
  const { status } = run.object;
  const hadGap = findCondition(status?.conditions, "PITRReady")?.status === "False";
  const others = withCondition(status?.conditions, { type: "PITRReady", ...condition });
  const conditions =
    archiver.state === "stuck"
      ? withCondition(others, {
          type: "ArchiveStalled",
          status: "True",
          reason: archiver.reason,
          message: archiver.message,
        })
      : others.filter(({ type }) => type !== "ArchiveStalled");
  await run.setStatus({ ...status, latestRestorableTime, conditions });
  if (condition.status === "False" && condition !== EXPIRED.condition && !hadGap)
    await run.event({ type: "Warning", reason: condition.reason, message: condition.message });
}
