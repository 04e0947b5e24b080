import { randomBytes } from "node:crypto";
import type { Database } from "../database/database.ts";
import { refOf } from "../database/kinds.ts";
import { findStorage, refuseInPlace } from "../database/lookup.ts";
import { parseCopies } from "../engines/copies.ts";
import { Refusal } from "../errors.ts";
import { kubeTime } from "../format.ts";
import type { Kind, NewObject } from "../kube/kube-client.ts";
import { parseTarget } from "../recovery/target.ts";
import { DRIVE, DRY_RUN, PLANNED_ON, TIMELINE } from "../resources/annotations.ts";
import type { PostgresCluster } from "../resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../resources/operations/backup.ts";
import { drillKind } from "../resources/operations/drill.ts";
import { readOnline } from "../resources/operations/online.ts";
import { targeting } from "../resources/operations/operation-kinds.ts";
import { restoreKind } from "../resources/operations/restore.ts";
import { type Upgrade, upgradeKind } from "../resources/operations/upgrade.ts";
import type { BackupPolicy } from "../resources/policy/backup-policy.ts";
import type { BackupRequest, DrillRequest, RestoreRequest, UpgradeRequest } from "./requests.ts";

/** Ready for `kube.create(kind, object)`, and to print as a manifest. */
export interface NewOperation {
  kind: Kind;
  object: NewObject;
}

type Named = Pick<BackupRequest, "namespace" | "database" | "name">;

/** The storage of a database's first schedule, else of its binlogs, else its first. */
export function usualStorage(cluster: Database, policy?: BackupPolicy): string | undefined {
  return regularStorage(cluster, policy) ?? Object.keys(cluster.storages)[0];
}

/** The storage that the first schedule, or else the archive, writes to. */
export function regularStorage(cluster: Database, policy?: BackupPolicy): string | undefined {
  return (policy?.spec?.schedules?.[0] ?? cluster.schedules[0])?.storageName ?? cluster.archive.storageName;
}

export function newBackup(request: BackupRequest, cluster: Database, policy?: BackupPolicy): NewOperation {
  const storageName = request.storage ?? usualStorage(cluster, policy);
  findStorage(cluster, storageName, "storage");
  return newOperation(backupKind, request, { ...targeting(refOf(cluster)), storageName, type: request.type });
}

/** The caller has chosen the backup, by `planPoint` where the request named none. */
export function newRestore(request: RestoreRequest & { backup: string }, into: Database): NewOperation {
  const { backup, target, timeline, tables, replace, plannedOn } = request;
  if (target) parseTarget(target);
  if (tables) parseCopies(into.family, tables, replace);
  else if (replace !== undefined)
    throw new Refusal(
      "InvalidTables",
      "replace needs tables. List them, or leave it out to restore the whole database.",
    );
  else refuseInPlace(into);
  const spec = { ...targeting(refOf(into)), backupName: backup, pitr: target, tables, replace };
  // `plannedOn` is left out for tables, which are restored beside the live data whatever its timeline.
  const marks = { ...(timeline && { [TIMELINE]: timeline }), ...(plannedOn && !tables && { [PLANNED_ON]: plannedOn }) };
  const annotations = Object.keys(marks).length > 0 ? marks : undefined;
  return newOperation(restoreKind, request, spec, annotations);
}

/** Unless it is a dry run, it waits until the cluster's ALLOW_UPGRADE annotation names it. */
export function newUpgrade(request: UpgradeRequest, cluster: PostgresCluster): NewOperation {
  const { database, toVersion, dryRun, image, toImage, online } = request;
  if (online) readOnline(online);
  const from = cluster.spec?.postgresVersion ?? 0;
  if (toVersion <= from) {
    throw new Refusal("InvalidVersion", `${database} runs PostgreSQL ${from}. Ask for a later version than that.`);
  }
  const spec = {
    postgresClusterName: database,
    fromPostgresVersion: from,
    toPostgresVersion: toVersion,
    image,
    toPostgresImage: toImage,
    online,
  };
  return newOperation(upgradeKind, request, spec, { [dryRun ? DRY_RUN : DRIVE]: "true" });
}

/** Goes back to the snapshot of an upgrade that has succeeded. It needs ALLOW_UPGRADE as well. */
export function newUpgradeUndo(
  request: Omit<UpgradeRequest, "toVersion">,
  { metadata, spec: done }: Upgrade,
): NewOperation {
  const spec = {
    postgresClusterName: request.database,
    fromPostgresVersion: done?.toPostgresVersion,
    toPostgresVersion: done?.fromPostgresVersion,
    image: request.image ?? done?.image,
    toPostgresImage: request.toImage,
    undo: { upgradeName: metadata.name, discardLaterWrites: true },
  };
  return newOperation(upgradeKind, request, spec);
}

export function newDrill(request: DrillRequest, database: Database): NewOperation {
  const { backup, mode } = request;
  return newOperation(drillKind, request, { ...targeting(refOf(database)), backupName: backup, mode });
}

/** Such as `cluster1-backup-SUFFIX`, short enough for a label's value. */
export function operationName(database: string, kind: Kind, suffix: string): string {
  const tail = `-${kind.kind.toLowerCase()}-${suffix}`;
  return database.slice(0, 63 - tail.length).replace(/[.-]+$/, "") + tail;
}

export function newOperation(
  kind: Kind,
  request: Named,
  spec: object,
  annotations?: Record<string, string>,
): NewOperation {
  const stamp = kubeTime(new Date()).replace(/\D/g, "");
  const name = request.name ?? operationName(request.database, kind, `${stamp}-${randomBytes(2).toString("hex")}`);
  const metadata = { namespace: request.namespace, name, annotations };
  const object = { apiVersion: kind.apiVersion, kind: kind.kind, metadata, spec };
  return { kind, object: JSON.parse(JSON.stringify(object)) };
}
