import { listRecords } from "../../../shared/database/history/load-history.ts";
import { hasForeignBackup, withPresentArchive } from "../../../shared/database/lineage.ts";
import { isArchiving } from "../../../shared/database/lookup.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import { ARCHIVE_PROBLEM } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { Run, type Services, sharingReads } from "../../runtime/run.ts";
import { drainOnRequest } from "./drain-on-request.ts";
import type { CheckCache } from "./prove-coverage.ts";
import { checkCache } from "./prove-coverage.ts";
import { publishCoverage } from "./publish-coverage.ts";
import { recordTimelines } from "./record-timelines.ts";
import { type ArchiverState, runArchiver, uploadSeconds } from "./run-archiver.ts";
import { fallenBehind, unlessSilent } from "./silence.ts";
import { SURVEY_AGAIN_MS, surveyArchive } from "./survey.ts";
import { updateBackups } from "./update-backups.ts";

const CHANGING_RECHECK_MS = 500;
const LONGEST_RECHECK_MS = 30_000;

/** Runs a cluster's binlog archiver, and tells from its storages what can be restored. */
export function archive(services: Services): Reconcile {
  const checks = checkCache();
  return async (key) => {
    const cluster = await services.kube.get(pxcClusterKind, key);
    if (!cluster)
      return (await services.platform.archivers.remove(key)) ? { look: "gone" } : { recheckMs: CHANGING_RECHECK_MS };
    try {
      const shared = sharingReads(services, [secretKind, backupPolicyKind]);
      const result = await reconcile(new Run(shared, pxcClusterKind, cluster), checks);
      return { ...result, look: services.besidePercona ? undefined : "made" };
    } catch (error) {
      if (isConflict(error)) return { recheckMs: 0 };
      throw error;
    }
  };
}

async function reconcile(run: Run<PxcCluster>, checks: CheckCache): Promise<RunResult> {
  const startedAt = Date.now();
  const reported = await runArchiver(run);
  const records = await listRecords(run.services.kube, run.object, "live");
  const survey = await surveyArchive(run.services.kube, records, checks);
  const archiver = unlessSilent(reported, run.object, survey?.live?.head, Date.now());
  if (survey) await updateBackups(run, survey, archiver);
  // Without the annotation, each run would announce it again. Our backups' conditions still say it.
  if (!run.services.besidePercona) {
    await announce(run, archiver);
    const behindSince = archiver.state === "off" ? undefined : fallenBehind(run.object, survey?.live, Date.now());
    await publishCoverage(run, survey && { ...survey.coverage, behindSince });
    const isBorrowing = survey?.wasRead && hasForeignBackup(run.object, records.backups);
    const annotations = isBorrowing && withPresentArchive(run.object, run.object);
    if (annotations) await run.patchMetadata({ annotations });
  }
  if (archiver.state === "working" && archiver.encrypts && survey?.live)
    await recordTimelines(run.services.kube, records, survey.live);

  if (archiver.state === "off") {
    if (!archiver.gone || (await drainOnRequest(run))) return { recheckMs: CHANGING_RECHECK_MS };
    return survey ? { recheckMs: SURVEY_AGAIN_MS, idle: true } : {};
  }
  const wanted =
    survey || archiver.state !== "working" ? Math.max(1000, uploadSeconds(run.object) * 1000) : LONGEST_RECHECK_MS;
  // A long listing is repeated less often, so that one large archive cannot occupy a worker.
  const recheckMs = Math.max(Math.min(wanted, LONGEST_RECHECK_MS), 10 * (Date.now() - startedAt));
  return { recheckMs, idle: archiver.state === "working" };
}

/** One Event when archiving stops, and one when it goes on. */
async function announce(run: Run<PxcCluster>, archiver: ArchiverState): Promise<void> {
  const known = run.object.metadata.annotations?.[ARCHIVE_PROBLEM];
  const problem = archiver.state === "stuck" ? archiver.reason : undefined;
  // A pause or a restore mends nothing.
  const isUnproved = archiver.state === "starting" || (archiver.state === "off" && isArchiving(run.object));
  if (problem === known || isUnproved) return;
  await run.patchMetadata({ annotations: { [ARCHIVE_PROBLEM]: problem ?? null } });
  if (archiver.state === "stuck")
    await run.event({ type: "Warning", reason: archiver.reason, message: archiver.message });
  if (archiver.state === "working")
    await run.event({ type: "Normal", reason: "ArchivingResumed", message: "Binlogs are being archived again." });
}
