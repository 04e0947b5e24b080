import { findBackup, listBackups, pointOf, refuseDeleted } from "../../shared/database/backups.ts";
import { withBandwidth } from "../../shared/database/bandwidth.ts";
import { readingKeys } from "../../shared/database/encryption.ts";
import { triedImage } from "../../shared/database/image.ts";
import { locateBackup } from "../../shared/database/locate.ts";
import { archiveStorage, checkSecrets, findCluster, identityOf, isArchiving } from "../../shared/database/lookup.ts";
import { findPolicy, refOf } from "../../shared/database/policy.ts";
import { Refusal } from "../../shared/errors.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { BINLOGS_EXPIRED, TIMELINE } from "../../shared/resources/annotations.ts";
import type { Drill } from "../../shared/resources/drill.ts";
import type { SqlCheck } from "../../shared/resources/policy/drills.ts";
import type { PxcBackup } from "../../shared/resources/pxc-backup.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import { CONTINUE } from "../workflow/step.ts";
import { warnOfUnservedFields } from "../workflow/unserved-fields.ts";
import type { DrillRequest, DrillStep } from "./notes.ts";
import { startsOnly } from "./try-image.ts";

const SERVED = ["pxcCluster", "backupName", "mode"];
const SERVED_CHECKS = ["checks.name", "checks.sql", "checks.timeoutSeconds"];
const LONGEST_TIMEOUT_SECONDS = 86_400;
/** They travel in one environment variable, which Linux limits to 128 KiB. */
const LONGEST_CHECKS = 64 * 1024;

export const checkRequest: DrillStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    const { kube } = run.services;
    await warnOfUnservedFields(run, run.object.spec?.mode === "Verify" ? SERVED : [...SERVED, ...SERVED_CHECKS]);
    if (startsOnly(run.object)) return CONTINUE;
    const request = await resolve(kube, run.object);
    await run.note({ request });
    await checkSecrets(kube, run.object.metadata.namespace, request);
    return CONTINUE;
  },
};

async function resolve(kube: KubeClient, drill: Drill): Promise<DrillRequest> {
  const { mode = "Restore" } = drill.spec ?? {};
  const { cluster, backup } = await chooseBackup(kube, drill);
  const { name, uid } = backup.metadata;
  const keys = await readingKeys(kube, [drill, backup, cluster]);
  const { storage, folder } = locateBackup(backup.status ?? {}, cluster, `${name}'s status`);
  const input: DrillRequest["input"] = {
    into: identityOf(cluster),
    backup: { storage: await withBandwidth(kube, refOf(cluster), "drills", { ...storage, ...keys }), folder },
    checks: mode === "Restore" ? await checksOf(kube, drill, cluster) : [],
  };
  const hasBinlogs = isArchiving(cluster) && !(BINLOGS_EXPIRED in (backup.metadata.annotations ?? {}));
  // A fault of the archive must not count against a new image.
  if (mode === "Restore" && hasBinlogs && !triedImage(drill)) {
    const archives = [{ ...archiveStorage(cluster), ...keys }];
    const timeline = drill.metadata.annotations?.[TIMELINE];
    input.pitr = { target: { type: "latest" }, timeline, crossGaps: false, archives };
  }
  const tried = { kind: backup.kind, name, uid };
  return { mode, cluster: cluster.metadata.name, tried, storageName: backup.status?.storageName, input };
}

/** The newest is tried even if it is marked, so that a drill can clear the mark. */
async function chooseBackup(kube: KubeClient, drill: Drill): Promise<{ cluster: PxcCluster; backup: PxcBackup }> {
  const { namespace } = drill.metadata;
  const { pxcCluster, backupName } = drill.spec ?? {};
  if (!backupName) {
    const cluster = await findCluster(kube, namespace, pxcCluster);
    const backup = newestSucceeded(await listBackups(kube, cluster.metadata));
    if (backup) return { cluster, backup };
    throw new Refusal("BackupNotFound", `Cluster ${pxcCluster} has no backup that has succeeded. Take one first.`);
  }
  const own = pxcCluster ? await listBackups(kube, { namespace, name: pxcCluster }) : [];
  const backup =
    own.findLast(({ metadata }) => metadata.name === backupName) ??
    (await findBackup(kube, { namespace, name: backupName }, drill.apiVersion));
  const source = backup.spec?.pxcCluster;
  if (pxcCluster && pxcCluster !== source) {
    const mend = "Correct spec.pxcCluster, or leave it out.";
    throw new Refusal("InvalidSource", `Backup "${backupName}" is of cluster ${source}, not ${pxcCluster}. ${mend}`);
  }
  refuseDeleted(backup);
  if (backup.status?.state !== "Succeeded") {
    throw new Refusal(
      "BackupNotSucceeded",
      `Backup "${backupName}" is ${backup.status?.state ?? "not started"}, not Succeeded. Name another, or create the drill again once it has succeeded.`,
    );
  }
  return { cluster: await findCluster(kube, namespace, source), backup };
}

/** One that Percona's operator took has no point, and goes by when it ended. */
export function newestSucceeded(backups: readonly PxcBackup[]): PxcBackup | undefined {
  const timeOf = (backup: PxcBackup): number =>
    Date.parse(pointOf(backup)?.consistentAt ?? backup.status?.completed ?? backup.metadata.creationTimestamp);
  return backups
    .filter(({ status, metadata }) => status?.state === "Succeeded" && !metadata.deletionTimestamp)
    .sort((a, b) => timeOf(b) - timeOf(a))[0];
}

async function checksOf(kube: KubeClient, drill: Drill, cluster: PxcCluster): Promise<SqlCheck[]> {
  const policy = drill.spec?.checks ? undefined : await findPolicy(kube, refOf(cluster));
  const checks = drill.spec?.checks ?? policy?.spec?.drills?.checks ?? [];
  const refuse = (path: string, problem: string): Refusal => {
    const field = policy ? `spec.drills.checks${path} of BackupPolicy ${policy.metadata.name}` : `spec.checks${path}`;
    return new Refusal("CheckInvalid", `${field} ${problem}`);
  };
  for (const [index, { sql, timeoutSeconds = 1 }] of checks.entries()) {
    if (!sql.trim()) throw refuse(`[${index}].sql`, "is empty. Set it to a query whose first value must be true.");
    if (timeoutSeconds < 1 || timeoutSeconds > LONGEST_TIMEOUT_SECONDS)
      throw refuse(`[${index}].timeoutSeconds`, `is ${timeoutSeconds}. Set it to 1 to ${LONGEST_TIMEOUT_SECONDS}.`);
  }
  if (Buffer.byteLength(JSON.stringify(checks)) > LONGEST_CHECKS)
    throw refuse("", "is longer than 64 KiB. Move the long queries into views.");
  return checks;
}
