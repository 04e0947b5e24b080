import { listRecords } from "../../../shared/database/history/load-history.ts";
import { getDatabase } from "../../../shared/database/kinds.ts";
import { hasForeignBackup, withPresentArchive } from "../../../shared/database/lineage.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import { ARCHIVE_PROBLEM } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { DatabaseRun, type Services, sharingReads } from "../../runtime/run.ts";
import { drainOnRequest } from "./drain-on-request.ts";
import { type CheckCache, checkCache } from "./prove-coverage.ts";
import { publishCoverage } from "./publish-coverage.ts";
import { recordTimelines } from "./record-timelines.ts";
import { type ArchiverState, runArchiver } from "./run-archiver.ts";
import { fallenBehind, unlessSilent } from "./silence.ts";
import { SURVEY_AGAIN_MS, surveyArchive } from "./survey.ts";
import { updateBackups } from "./update-backups.ts";

const CHANGING_RECHECK_MS = 500;
const LONGEST_RECHECK_MS = 30_000;

/** Runs a database's binlog archiver, and tells from its storages what can be restored. */
export function archive(services: Services): Reconcile {
  const checks = checkCache();
  return async (key) => {
    const database = await getDatabase(services.kube, key);
    if (!database)
      return (await services.platform.archivers.remove(key)) ? { look: "gone" } : { recheckMs: CHANGING_RECHECK_MS };
    try {
      const shared = sharingReads(services, [secretKind, backupPolicyKind]);
      const result = await reconcile(new DatabaseRun(shared, database), checks);
      return { ...result, look: services.besideOperator ? undefined : "made" };
    } catch (error) {
      if (isConflict(error)) return { recheckMs: 0 };
      throw error;
    }
  };
}

async function reconcile(run: DatabaseRun, checks: CheckCache): Promise<RunResult> {
  const startedAt = Date.now();
  const reported = await runArchiver(run);
  const records = await listRecords(run.services.kube, run.database, "live");
  const survey = await surveyArchive(run.services.kube, records, checks);
  const archiver = unlessSilent(reported, run.database, survey?.live?.head, Date.now());
  if (survey) await updateBackups(run, survey, archiver);
  // Beside another operator, no annotation can stop the Event from repeating. Our backups' conditions show the stall.
  if (!run.services.besideOperator) {
    await announce(run, archiver);
    const behindSince = archiver.state === "off" ? undefined : fallenBehind(run.database, survey?.live, Date.now());
    await publishCoverage(run, survey && { ...survey.coverage, behindSince });
    const isBorrowing = survey?.wasRead && hasForeignBackup(run.database, records.backups);
    const annotations = isBorrowing && withPresentArchive(run.database, run.database);
    if (annotations) await run.patchMetadata({ annotations });
  }
  if (archiver.state === "working" && archiver.encrypts && survey?.live)
    await recordTimelines(run.services.kube, records, survey.live);

  if (archiver.state === "off") {
    if (!archiver.gone || (await drainOnRequest(run))) return { recheckMs: CHANGING_RECHECK_MS };
    return survey ? { recheckMs: SURVEY_AGAIN_MS, idle: true } : {};
  }
  const wanted =
    survey || archiver.state !== "working"
      ? Math.max(1000, run.database.archive.intervalSeconds * 1000)
      : LONGEST_RECHECK_MS;
  // A long listing is repeated less often, so that one large archive cannot occupy a worker.
  const recheckMs = Math.max(Math.min(wanted, LONGEST_RECHECK_MS), 10 * (Date.now() - startedAt));
  return { recheckMs, idle: archiver.state === "working" };
}

/** One Event when archiving stops, and one when it goes on. */
async function announce(run: DatabaseRun, archiver: ArchiverState): Promise<void> {
  const known = run.database.metadata.annotations?.[ARCHIVE_PROBLEM];
  const problem = archiver.state === "stuck" ? archiver.reason : undefined;
  // An archiver that is starting, or is off for a pause or a restore, has not shown that the problem is fixed.
  const isUnproved = archiver.state === "starting" || (archiver.state === "off" && run.database.archive.enabled);
  if (problem === known || isUnproved) return;
  await run.patchMetadata({ annotations: { [ARCHIVE_PROBLEM]: problem ?? null } });
  if (archiver.state === "stuck")
    await run.event({ type: "Warning", reason: archiver.reason, message: archiver.message });
  if (archiver.state === "working")
    await run.event({ type: "Normal", reason: "ArchivingResumed", message: "Binlogs are being archived again." });
}
