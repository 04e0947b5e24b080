import { getDatabase } from "../../../shared/database/kinds.ts";
import { deletesItsData, isStoredAt, listAllBackups } from "../../../shared/database/operations/backups.ts";
import { builderOn } from "../../../shared/database/operations/incrementals.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { isSafetyBackup, ON_VOLUME } from "../../../shared/database/operations/safety-backups.ts";
import { isHeld, isOnClaim } from "../../../shared/database/retention/object-facts.ts";
import { listReaders, readerOf } from "../../../shared/database/retention/readers.ts";
import { useStorage } from "../../../shared/database/retention/survey-backups.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { findCondition, withCondition } from "../../../shared/kube/conditions.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import type { RunResult } from "../../../shared/queue/work-key.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import { DELETE_FINALIZERS, HOLD } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy } from "../../../shared/resources/operations/operation-kinds.ts";
import { describeLock, LOCKED } from "../../../shared/storage/versions.ts";
import type { Run } from "../../runtime/run.ts";
import { type Erasure, eraseSome } from "./erase-folder.ts";
import { releaseFiles } from "./safety-backup.ts";

const CONDITION = "DataDeleted";
const READER_RECHECK_MS = 2000;
const FAULT_RECHECK_MS = 5000;
const LOCK_RECHECK_MS = 60_000;

/** Serves upstream's finalizers on a deleted backup that has ended. */
export async function deleteData(run: Run<Backup>): Promise<RunResult> {
  if (!run.object.metadata.deletionTimestamp || !deletesItsData(run.object)) return {};
  let erasure: Erasure;
  try {
    erasure = await erase(run);
  } catch (error) {
    if (isConflict(error)) throw error;
    const reason = error instanceof Refusal ? error.reason : "StorageUnreachable";
    await showWait(run, reason, messageOf(error));
    if (reason === "BeingRead") return { recheckMs: READER_RECHECK_MS };
    return { recheckMs: reason === LOCKED ? LOCK_RECHECK_MS : FAULT_RECHECK_MS, idle: true };
  }
  if (erasure.state === "releasing") return { recheckMs: READER_RECHECK_MS };
  if (erasure.state === "partly") return { recheckMs: 0 };
  if (erasure.state === "spared") {
    const message = `Nothing in ${run.object.status?.destination} was deleted: ${erasure.why}`;
    await run.event({ type: "Warning", reason: "DataKept", message, once: "data-kept" });
  }
  if (erasure.state === "shared") {
    const message = `The backup is gone. Its parts stay in ${run.object.status?.destination} until no other needs them, as ${erasure.user} does.`;
    await run.event({ type: "Normal", reason: "PartsShared", message, once: "parts-shared" });
  }
  const ours: readonly string[] = DELETE_FINALIZERS;
  await run.patchMetadata({ finalizers: run.object.metadata.finalizers?.filter((name) => !ours.includes(name)) });
  return {};
}

async function erase(run: Run<Backup>): Promise<Erasure> {
  const {
    object: backup,
    services: { kube },
  } = run;
  const { metadata, status } = backup;
  const { namespace } = metadata;
  if (!status?.destination && !isSafetyBackup(backup)) return { state: "gone" };
  if (isHeld(backup)) throw new Refusal("Held", `It has the annotation ${HOLD}. Remove that to delete its data.`);
  const reader = readerOf(backup, await listReaders(kube, namespace));
  if (reader) throw new Refusal("BeingRead", `${reader} reads it. Its data is deleted once that has ended.`);
  if (!(await releaseFiles(run))) return { state: "releasing" };
  // The backup owns its claim, which Kubernetes deletes with it.
  if (!status?.destination || status.destination.startsWith(ON_VOLUME) || isOnClaim(backup)) return { state: "gone" };

  const id = { namespace, kind: "", name: "", ...databaseNamedBy(backup) };
  const all = await listAllBackups(kube, namespace);
  const builder = builderOn(backup, all);
  if (builder)
    throw new Refusal(
      "BeingRead",
      `${builder.kind} ${builder.metadata.name} builds on it. Its data is deleted once that has ended.`,
    );
  const twin = all.find(
    (other) =>
      other.status?.state === "Succeeded" && !other.metadata.deletionTimestamp && isStoredAt(other, status.destination),
  );
  if (twin) return { state: "spared", why: `${twin.kind} ${twin.metadata.name} has the same destination.` };

  // The status names the storage's credentials, unless someone wrote it by hand. Only then is the database needed.
  const isDescribed = Boolean(status.s3 ?? status.azure);
  const database = isDescribed || !id.name ? undefined : await getDatabase(kube, id);
  if (!isDescribed && !database) {
    throw new Refusal(
      "ClusterNotFound",
      `Its status names no credentials, and cluster "${id.name}", whose storage would, is gone. Create that again.`,
    );
  }
  const { storage, folder } = locateBackup(status, database, "status");
  return useStorage(kube, namespace, storage, async (store) => {
    // A manifest is locked last, so its lock stands for the whole backup.
    const until = await store.lockedUntil?.(manifestKey(folder));
    if (until) throw new Refusal(LOCKED, `It is ${describeLock(until)}. Its data is deleted once no lock holds it.`);
    return eraseSome(store, folder, backup);
  });
}

/** The cause also goes in a condition, because upstream's older CRDs prune `error`. */
async function showWait(run: Run<Backup>, reason: string, cause: string): Promise<void> {
  const { metadata, status } = run.object;
  const resource = `${run.kind.plural}.${run.kind.apiVersion.split("/")[0]}`;
  const release = `kubectl -n ${metadata.namespace} patch ${resource} ${metadata.name} --type=merge -p '{"metadata":{"finalizers":null}}'`;
  const message = `Deletion waits. ${cause} To let the object go and leave what is in ${status?.destination}, run: ${release}`;
  const announced = findCondition(status?.conditions, CONDITION)?.reason;
  // A fault's text may differ each time, and each status write would trigger another run.
  if (announced === reason && reason === "StorageUnreachable") return;
  const conditions = withCondition(status?.conditions, { type: CONDITION, status: "False", reason, message });
  await run.setStatus({ ...status, error: message, conditions });
  const type = reason === "BeingRead" || reason === LOCKED ? "Normal" : "Warning";
  if (announced !== reason) await run.event({ type, reason, message });
}
