import { delimiter } from "node:path";
import { despiteCompaction } from "../../../shared/archive/open-segments.ts";
import { describeTarget } from "../../../shared/archive/target.ts";
import { findBackup } from "../../../shared/database/backups.ts";
import { readingKeys } from "../../../shared/database/encryption.ts";
import { locateArchives, locateBackup } from "../../../shared/database/locate.ts";
import { Refusal } from "../../../shared/errors.ts";
import { chooseWay, type Way } from "../../../shared/history/choose-way.ts";
import { describeWay, type PointPlan, planPoint, type RestoreTarget } from "../../../shared/history/plan.ts";
import { readArchive } from "../../../shared/history/records.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { backupKind } from "../../../shared/resources/pxc-backup.ts";
import type { ReadSecret } from "../../../shared/secret-ref.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { type RestoreIntoInput, restoreInto } from "../../../workers/agent/mysql/restore/restore-into.ts";
import { shellQuote } from "../../stack/env-file.ts";
import { describePlan } from "../describe-plan.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { isUrl } from "../invocation.ts";
import { type PointOptions, targetOf } from "../point.ts";
import type { KubeOptions } from "../session.ts";
import { stopSignal } from "../stop-signal.ts";
import { print, remark, show } from "../terminal/output.ts";
import { withProgress } from "../terminal/progress.ts";
import { inBucketTerms, readLocalSecret } from "./open-bucket.ts";
import { type BucketOptions, chosenBackups, onlyDatabase, withShelf } from "./shelf.ts";

export interface FolderOptions extends KubeOptions, BucketOptions, PointOptions {
  into: string;
  dryRun?: boolean;
}

interface Source {
  target: RestoreTarget;
  plan: PointPlan;
  backup: RestoreIntoInput["backup"];
  archives: Storage[];
  readSecret: ReadSecret;
}

/** Builds a data folder on this machine, from a bucket's URL or from a cluster's backups. No worker takes part. */
export async function restoreFolder(from: string, options: FolderOptions): Promise<ExitCode> {
  const { target, plan, backup, archives, readSecret } = isUrl(from)
    ? await fromBucket(from, options)
    : await fromCluster(from, options);
  remark(...describePlan(plan));
  if (options.dryRun) {
    remark(`A dry run: nothing was written to ${options.into}.`);
    await show(plan, options, () => {});
    return EXIT.ok;
  }
  if (process.env.REFLOAT_MYSQL_BIN) process.env.PATH = process.env.REFLOAT_MYSQL_BIN + delimiter + process.env.PATH;
  const pitr = target.type === "backup" ? undefined : { target, timeline: plan.timeline, crossGaps: false, archives };
  const signal = stopSignal();
  try {
    const folder = await withProgress((progress) =>
      restoreInto(
        { dir: options.into, backup, pitr },
        { readSecret, signal, report: ({ message }) => progress.update(message) },
      ),
    );
    const settings = Object.entries(folder.settings).map(([name, value]) => `--${name}=${value}`);
    const start = [
      folder.engine === "mariadb" ? "mariadbd" : "mysqld",
      "--no-defaults",
      `--datadir=${folder.dir}`,
      ...settings,
    ];
    await show({ ...folder, backup: plan.backup.name }, options, () =>
      print(
        `Restored ${plan.backup.name}${pitr ? ` to ${describeTarget(pitr.target)}` : ""}, at position ${folder.position || "0"}.`,
        `Version ${folder.version} opens it, with the accounts that the database had then:`,
        `  ${start.map((word) => (/^[\w./=-]+$/.test(word) ? word : shellQuote(word))).join(" ")}`,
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
  return withShelf(url, options, async (shelf) => {
    const backupName = options.backup ?? shelf.named;
    const target = targetOf({ ...options, backup: backupName });
    const database = onlyDatabase(shelf, backupName);
    const candidates = chosenBackups(shelf, database.backups, backupName).map(({ object, facts }) => ({
      backup: object,
      point: facts,
    }));
    const backups = database.backups.map(({ object }) => object);
    const way: Way =
      target.type === "backup"
        ? (candidates[0] as Way)
        : await despiteCompaction(async () => {
            const records = {
              database: database.identity,
              backups,
              archive: await readArchive(shelf.binlogs.store, backups),
            };
            return chooseWay(records, candidates, target, options.timeline);
          });
    const warnings = shelf.unreadable.map(({ folder, message }) => `${folder} was passed over: ${message}`);
    return {
      target,
      plan: describeWay(way, target, { sizes: {}, warnings }),
      backup: { storage: shelf.bucket.storage, folder: way.backup.metadata.name },
      archives: [shelf.binlogs.bucket.storage],
      readSecret: readLocalSecret(),
    };
  });
}

async function fromCluster(name: string, options: FolderOptions): Promise<Source> {
  const target = targetOf(options);
  const { openSession, requireMysql } = await import("../session.ts");
  const session = openSession(options);
  const { kube, namespace } = session;
  const cluster = await requireMysql(session, name);
  const plan = await planPoint(kube, cluster, target, { backupName: options.backup, timeline: options.timeline });
  const object = await findBackup(kube, { namespace, name: plan.backup.name }, backupKind.apiVersion);
  const keys = await readingKeys(kube, [object, cluster]);
  const { storage, folder } = locateBackup(object.status ?? {}, cluster, `${plan.backup.name}'s status`);
  const archives = target.type === "backup" ? [] : locateArchives(undefined, cluster);
  return {
    target,
    plan,
    backup: { storage: { ...storage, ...keys }, folder },
    archives: archives.map((archive) => ({ ...archive, ...keys })),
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
  return new Refusal(
    error.reason,
    error.message.replace("this cluster's", "this machine's").replace(/Restore it into.*/, mend),
  );
}
