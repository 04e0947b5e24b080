import { open, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { planPoint } from "../../../shared/database/history/plan.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { findBackup } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { codeOf } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { stopSignal } from "../processes/stop-signal.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import type { KubeOptions } from "../session.ts";
import { remark, show } from "../terminal/output.ts";
import { withProgress } from "../terminal/progress.ts";
import { type BucketOptions, backupAsItIs, onlyDatabase, withContents } from "./bucket-contents.ts";

export interface ExportOptions extends KubeOptions, BucketOptions {
  backup?: string;
  /** `-` is standard output. */
  file: string;
}

export function exportFromBucket(url: string, options: ExportOptions): Promise<ExitCode> {
  return withContents(url, options, async (contents) => {
    const name = options.backup ?? contents.named;
    const { folder } = await backupAsItIs(contents, onlyDatabase(contents, name), name);
    return writeStream(contents.store, folder, options);
  });
}

export async function exportFromCluster(name: string, options: ExportOptions): Promise<ExitCode> {
  const { openSession, requireBackedUp } = await import("../session.ts");
  const session = openSession(options);
  const { kube, namespace } = session;
  const cluster = await requireBackedUp(session, name);
  const plan = await planPoint(kube, cluster, { type: "backup" }, { backupName: options.backup });
  const backup = await findBackup(kube, { namespace, name: plan.backup.name }, backupKind.apiVersion);
  const { storage, folder } = locateBackup(backup.status ?? {}, cluster, `${plan.backup.name}'s status`);
  const keys = { ...(await readingKeys(kube, [backup, cluster])), ...(await otherSites(kube, [cluster])) };
  return withStore({ ...storage, ...keys }, secretReader(kube, namespace), {}, (store) =>
    writeStream(store, folder, options),
  );
}

/** Checked, decrypted and decompressed, so that stock tools open it. A file that was not finished is removed. */
async function writeStream(store: ObjectStore, folder: string, options: ExportOptions): Promise<ExitCode> {
  const { file, output } = options;
  if (file === "-" && output) throw badUsage("With --file - the backup itself is the output. Leave out -o.");
  if (file === "-" && process.stdout.isTTY)
    throw badUsage("A backup is not for a terminal. Give --file a name, or a pipe.");
  const backup = await openBackup(store, folder);
  const total = backup.rawBytes === undefined ? "so far" : `of ${formatBytes(backup.rawBytes)}`;
  const created =
    file === "-"
      ? undefined
      : await open(file, "wx", 0o600).catch((error) => {
          throw codeOf(error) === "EEXIST" ? badUsage(`${file} exists. Give --file a new name.`) : error;
        });
  const signal = stopSignal();
  try {
    await withProgress((progress) => {
      const onProgress = (done: number): void => progress.update(`Exporting ${folder}: ${formatBytes(done)} ${total}.`);
      const target = created?.createWriteStream({ flush: true }) ?? process.stdout;
      return pipeline(backup.read({ signal, onProgress }), target, { end: file !== "-" });
    });
  } catch (error) {
    if (file !== "-") await rm(file, { force: true });
    if (signal.aborted) return EXIT.interrupted;
    throw error;
  }
  const { container, engine, version } = backup.facts;
  const [extract, prepare] = engine === "mariadb" ? ["mbstream", "mariadb-backup"] : ["xbstream", "xtrabackup"];
  const steps = container === "tar" ? "`tar -x`" : `\`${extract} -x\` and \`${prepare} --prepare\``;
  const destination = store.url(folder);
  await show({ destination, file, container, engine, version }, options, () =>
    remark(`Exported ${destination}. ${steps} will make it a data folder for version ${version}.`),
  );
  return EXIT.ok;
}
