import { logWords } from "../../../shared/database/database.ts";
import { listRecords } from "../../../shared/database/history/load-history.ts";
import { getDatabase, isBackedUp } from "../../../shared/database/kinds.ts";
import { hasForeignBackup, serverTimelineOf, withPresentArchive } from "../../../shared/database/lineage.ts";
import { abridged } from "../../../shared/format.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import { ARCHIVE_PROBLEM, OPERATION } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import type { ServerReport } from "../../agent/protocol/protocol.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { archiverOf } from "../../platform/platform.ts";
import { DatabaseRun, type Services, sharingReads } from "../../runtime/run.ts";
import { drainOnRequest } from "./drain-on-request.ts";
import { type CheckCache, checkCache } from "./prove-coverage.ts";
import { publishCoverage } from "./publish-coverage.ts";
import { recordTimelines } from "./record-timelines.ts";
import { releaseLog } from "./release-log.ts";
import { type ArchiverState, runArchiver } from "./run-archiver.ts";
import { fallenBehind, unlessSilent } from "./silence.ts";
import { SURVEY_AGAIN_MS, surveyArchive } from "./survey.ts";
import { updateBackups } from "./update-backups.ts";

const CHANGING_RECHECK_MS = 500;
const LONGEST_RECHECK_MS = 30_000;

/** Runs a database's archiver, and tells from its storages what can be restored. */
export function archive(services: Services): Reconcile {
  const checks = checkCache();
  return async (key) => {
    const database = await getDatabase(services.kube, key);
    if (!database || !isBackedUp(database))
      return (await services.platform.archivers.remove(archiverOf(key)))
        ? { look: "gone" }
        : { recheckMs: CHANGING_RECHECK_MS };
    try {
      const shared = sharingReads(services, [secretKind, backupPolicyKind]);
      const { watch } = hostOf(shared, database);
      if (database.replicated?.hasPolicy === false) {
        const run = new DatabaseRun(shared, database);
        const recheckMs = (await services.platform.archivers.remove(archiverOf(key)))
          ? await releaseLog(run)
          : CHANGING_RECHECK_MS;
        if (recheckMs !== undefined) return { recheckMs };
        await hostOf(shared, { ...database, metadata: run.object.metadata }).watch?.(false);
        return { look: "gone" };
      }
      const run = new DatabaseRun(shared, (await watch?.(true)) ?? database);
      const result = await reconcile(run, checks);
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
  // An upgrade records the timeline that it begins itself.
  if (reported.state === "working" && reported.server && !run.database.metadata.annotations?.[OPERATION])
    await recordServer(run, reported.server);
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
    const releasingMs = await releaseLog(run);
    if (releasingMs !== undefined) return { recheckMs: releasingMs };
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

/** Where no controller of Refloat's runs the servers, the archiver is what tells of their timeline and their roles. */
async function recordServer(run: DatabaseRun, report: ServerReport): Promise<void> {
  const { timeline, origin } = report;
  const isNew = serverTimelineOf(run.database)?.timeline !== timeline;
  run.object = (await hostOf(run.services, run.database).record?.(report))?.source ?? run.object;
  if (!isNew || !origin?.promoted || origin.lossless) return;
  const restore = `refloat restore ${run.database.metadata.name} --timeline ${origin.parent} --to latest --table DATABASE.TABLE`;
  const message = `${origin.promoted} became the primary without the old primary's last transactions, those after ${abridged(origin.forkedAt)}. They are archived: \`${restore}\` brings a table back with them.`;
  await run.event({ type: "Warning", reason: "FailoverLostTransactions", message, once: timeline });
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
    await run.event({
      type: "Normal",
      reason: "ArchivingResumed",
      message: `${logWords(run.database).is} being archived again.`,
    });
}
