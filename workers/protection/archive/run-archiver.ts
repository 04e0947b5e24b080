import { splitAvoided } from "../../../shared/database/avoided.ts";
import { type Database, logWords } from "../../../shared/database/database.ts";
import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { archiveStorage, checkSecrets } from "../../../shared/database/lookup.ts";
import { usableLock } from "../../../shared/database/mirrors.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { OPERATION } from "../../../shared/resources/annotations.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { UPGRADE_KINDS } from "../../../shared/resources/operations/upgrade.ts";
import type { ServerReport } from "../../agent/protocol/protocol.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, archiverPod, archiveSource } from "../../hosts/task-input.ts";
import { archiverOf } from "../../platform/platform.ts";
import { databaseHolder } from "../../runtime/database-lease.ts";
import type { DatabaseRun } from "../../runtime/run.ts";
import { noteLogHeld } from "./release-log.ts";

export type ArchiverState =
  /** The archiver is not wanted now. `gone` is false while it is still stopping. */
  | { state: "off"; gone: boolean }
  | { state: "starting" }
  | { state: "working"; encrypts?: boolean; server?: ServerReport }
  | { state: "stuck"; reason: string; message: string };

/** A pod needs this long to be scheduled and started before its wait counts as a problem. */
const PATIENCE_MS = 60_000;
const LAST_UPLOAD_MS = 15_000;

/** Keeps the database's archiver running while it has members, and off during a pause or a restore. */
export async function runArchiver(run: DatabaseRun): Promise<ArchiverState> {
  const { database, services } = run;
  const { archivers } = services.platform;
  const { namespace, annotations } = database.metadata;
  const off = async (): Promise<ArchiverState> => ({
    state: "off",
    gone: await archivers.remove(archiverOf(refOf(database))),
  });
  if (!database.archive.enabled || database.leaving) return off();
  try {
    const view = await hostOf(services, database).members();
    // While members stop, the archiver stays to read their last transactions.
    if (database.paused)
      return view.members.length > 0 || mayStillUpload(database) ? { state: "off", gone: false } : off();
    // A restore must record the new timeline before the archiver starts again.
    const operation = annotations?.[OPERATION];
    if (operation !== undefined && !UPGRADE_KINDS.some(({ kind }) => operation.startsWith(`${kind}/`))) return off();
    if (services.besideOperator && (await isBeingRestored(services.kube, database)))
      return off().then(() => ({ state: "off", gone: false }));
    const keyed = await withKeys(services.kube, refOf(database), archiveStorage(database)).catch(async (error) => {
      // An archiver started before the policy asked for encryption would go on storing in the clear.
      if (error instanceof Refusal) await archivers.remove(archiverOf(refOf(database)));
      throw error;
    });
    // `required` is left out: the archiver opens no plain segment, and a changed input would restart it.
    const storage = { ...keyed, encryption: keyed.encryption && { ...keyed.encryption, required: undefined } };
    await checkSecrets(services.kube, namespace, storage);
    // A member that is missing for a moment must not change the input, which would restart the archiver.
    if (!view.members.some(({ ready }) => ready)) return { state: "starting" };
    const policy = await findPolicy(services.kube, refOf(database));
    // The archiver takes the first member that can continue the archive, so avoided members come last.
    const { preferred, avoided } = splitAvoided(database, view.members);
    await noteLogHeld(run);
    const status = await archivers.ensure(
      {
        ...archiverOf(refOf(database)),
        owner: ownerReference(database),
        wake: { queue: "archive", key: refOf(database) },
        database,
        action: "archiveBinlogs",
        input: {
          ...archiveSource(database, accessTo(view, [...preferred, ...avoided])),
          storage: { ...storage, lock: usableLock(policy) },
          intervalSeconds: database.archive.intervalSeconds,
          hold: database.archive.hold,
          ...(policy?.spec?.retention?.compact === false && { compact: false }),
        },
        pod: archiverPod(database),
      },
      { aside: services.besideOperator !== undefined },
    );
    if (
      status.state === "failed" ||
      (status.state === "pending" && Date.now() - status.since.getTime() > PATIENCE_MS)
    ) {
      return { state: "stuck", reason: status.reason, message: status.message };
    }
    if (status.state !== "running" || !status.progress) return { state: "starting" };
    const { problem, message, server } = status.progress;
    return problem
      ? { state: "stuck", reason: problem, message }
      : { state: "working", encrypts: keyed.encryption !== undefined, server };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return {
      state: "stuck",
      reason: error.reason,
      message: `${logWords(database).is} not being archived: ${error.message}`,
    };
  }
}

/** An archiver stopped during an upload misses what it has not read yet. A restore reads that from the files. */
function mayStillUpload({ metadata, status }: Database): boolean {
  const justStopped = status.state === "stopping" || Date.now() - Date.parse(status.pausedAt ?? "") < LAST_UPLOAD_MS;
  return justStopped && !metadata.annotations?.[OPERATION];
}

/** A cluster that Percona's operator runs gets no operation annotation, so the Lease's holder is read instead. */
async function isBeingRestored(kube: KubeClient, { kind, metadata }: Database): Promise<boolean> {
  const holder = await databaseHolder(kube, metadata.namespace, { kind, name: metadata.name });
  const restore = holder && (await kube.get(restoreKind, { namespace: metadata.namespace, name: holder.name }));
  return Boolean(restore && readProgress(restore)?.notes.stopping);
}
