import { delimiter } from "node:path";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { listRecords, placesOf } from "../../../shared/database/history/load-history.ts";
import { planPoint } from "../../../shared/database/history/plan.ts";
import { describeChoice, type PointPlan, replayTarget } from "../../../shared/database/history/point-plan.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { findBackup } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import type { Lineage } from "../../../shared/recovery/history.ts";
import { describeTarget, parseTarget } from "../../../shared/recovery/target.ts";
import type { ArchivePlaces } from "../../../shared/repository/archives.ts";
import { findManifest } from "../../../shared/repository/manifest.ts";
import { despiteCompaction } from "../../../shared/repository/open-segments.ts";
import { findSnapshotFacts } from "../../../shared/repository/open-snapshot.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { mysqlEngine } from "../../../workers/agent/engines/mysql/mysql-engine.ts";
import { postgresEngine } from "../../../workers/agent/engines/postgres/postgres-engine.ts";
import { type RestoreIntoInput, restoreInto } from "../../../workers/agent/restore/restore-into.ts";
import { shellQuote } from "../../stack/env-file.ts";
import { type PointOptions, targetOf } from "../commands/point.ts";
import { stopSignal } from "../processes/stop-signal.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import { isUrl } from "../program/invocation.ts";
import type { KubeOptions } from "../session.ts";
import { describePlan } from "../terminal/describe-plan.ts";
import { print, remark, show } from "../terminal/output.ts";
import { withProgress } from "../terminal/progress.ts";
import { type BucketOptions, onlyDatabase, withContents } from "./bucket-contents.ts";
import { inBucketTerms, readLocalSecret } from "./open-bucket.ts";
import { planInBucket } from "./plan-in-bucket.ts";

export interface FolderOptions extends KubeOptions, BucketOptions, PointOptions {
  into: string;
  dryRun?: boolean;
}

interface Source {
  plan: PointPlan;
  backup: RestoreIntoInput["backup"];
  archives: ArchivePlaces;
  lineage?: Lineage;
  readSecret: ReadSecret;
}

/** Builds a data folder on this machine, from a bucket's URL or from a cluster's backups. No worker takes part. */
export async function restoreFolder(from: string, options: FolderOptions): Promise<ExitCode> {
  const { plan, backup, archives, lineage, readSecret } = isUrl(from)
    ? await fromBucket(from, options)
    : await fromCluster(from, options);
  remark(...describePlan({ ...plan, leftBehind: undefined }));
  if (options.dryRun) {
    remark(`A dry run: nothing was written to ${options.into}.`);
    await show(plan, options, () => {});
    return EXIT.ok;
  }
  if (process.env.REFLOAT_MYSQL_BIN) process.env.PATH = process.env.REFLOAT_MYSQL_BIN + delimiter + process.env.PATH;
  const point = plan.pitr && parseTarget(plan.pitr);
  const pitr = point && { target: point, timeline: plan.timeline, crossGaps: false, archives, lineage };
  const signal = stopSignal();
  try {
    const engine = await withStore(backup.storage, readSecret, {}, async (store) =>
      ((await findManifest(store, backup.folder)) ?? (await findSnapshotFacts(store, backup.folder)))?.engine ===
      "postgres"
        ? postgresEngine
        : mysqlEngine,
    );
    if (engine === postgresEngine && process.getuid?.() === 0)
      throw badUsage(
        "PostgreSQL does not run as root. Run this as the user who is to own the folder, such as postgres.",
      );
    const folder = await withProgress((progress) =>
      restoreInto(
        { dir: options.into, backup, pitr },
        { engine, readSecret, signal, report: ({ message }) => progress.update(message) },
      ),
    );

    await show({ ...folder, backup: plan.backup.name }, options, () =>
      print(
        `Restored ${plan.backup.name}${pitr ? ` to ${describeTarget(pitr.target)}` : ""}, at position ${folder.position || "0"}.`,
        ...folder.remarks,
        `Version ${folder.version} opens it, with the accounts that the database had then:`,
        `  ${folder.start.map((word) => (/^[\w./=-]+$/.test(word) ? word : shellQuote(word))).join(" ")}`,
      ),
    );
    return EXIT.ok;
  } catch (error) {
    if (!signal.aborted) throw inLocalTerms(isUrl(from) ? inBucketTerms(error) : error);
    remark(`Stopped. Nothing is left in ${options.into}.`);
    return EXIT.interrupted;
  }
}

function fromBucket(url: string, options: FolderOptions): Promise<Source> {
  return withContents(url, options, async (contents) => {
    const backupName = options.backup ?? contents.named;
    const target = targetOf({ ...options, backup: backupName });
    const database = onlyDatabase(contents, backupName);
    if (target.type === "undo")
      throw badUsage("A bucket does not tell which restore was the last. Name its safety backup with --backup.");
    const { history, recovery, stored } = await despiteCompaction(() =>
      planInBucket(contents, database, target, backupName, options.timeline),
    );
    const warnings = contents.unreadable.map(({ folder, message }) => `${folder} was passed over: ${message}`);
    const choice = { backup: stored.object, at: stored.facts.consistentAt, recovery };
    return {
      plan: describeChoice(history, choice, target, { sizes: {}, warnings }),
      backup: { storage: contents.bucket.storage, folder: stored.folder },
      archives: { current: [contents.binlogs.bucket.storage], former: [] },
      readSecret: readLocalSecret(),
    };
  });
}

async function fromCluster(name: string, options: FolderOptions): Promise<Source> {
  const target = targetOf(options);
  const { openSession, requireBackedUp } = await import("../session.ts");
  const session = openSession(options);
  const { kube, namespace } = session;
  const cluster = await requireBackedUp(session, name);
  const plan = await planPoint(kube, cluster, target, { backupName: options.backup, timeline: options.timeline });
  const object = await findBackup(kube, { namespace, name: plan.backup.name }, backupKind.apiVersion);
  const keys = { ...(await readingKeys(kube, [object, cluster])), ...(await otherSites(kube, [cluster])) };
  const { storage, folder } = locateBackup(object.status ?? {}, cluster, `${plan.backup.name}'s status`);
  const records = await listRecords(kube, cluster);
  const { current = [], former = [] } = replayTarget(target) ? placesOf(records) : {};
  const keyed = (places: Storage[]): Storage[] => places.map((place) => ({ ...place, ...keys }));
  return {
    plan,
    backup: { storage: { ...storage, ...keys }, folder },
    archives: { current: keyed(current), former: keyed(former) },
    lineage: lineageOf(cluster, records.sources),
    readSecret: secretReader(kube, namespace),
  };
}

/** The agent's errors speak of a cluster's image. */
function inLocalTerms(error: unknown): unknown {
  const mend = "Put the backup's own server version on PATH, or name its folder in REFLOAT_MYSQL_BIN.";
  if (!(error instanceof Refusal)) return error;
  if (error.reason === "ProgramMissing" && /mariadbd/.test(error.message))
    return new Refusal(error.reason, `Neither mysqld nor mariadbd was found. ${mend}`);
  if (error.reason !== "IncompatibleVersion") return error;
  if (/PostgreSQL/.test(error.message))
    return new Refusal(
      error.reason,
      error.message.replace(/Make a clone.*/, "Put them on PATH, or name their folder in REFLOAT_POSTGRES_BIN."),
    );
  return new Refusal(
    error.reason,
    error.message.replace("this cluster's", "this machine's").replace(/Restore it into.*/, mend),
  );
}
