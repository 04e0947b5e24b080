import { namedDatabase } from "../../../../shared/database/kinds.ts";
import { listBackups } from "../../../../shared/database/operations/backups.ts";
import { listRestores } from "../../../../shared/database/operations/restores.ts";
import { isSafetyBackup } from "../../../../shared/database/operations/safety-backups.ts";
import type { KubeClient, KubeObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { isUnderWay } from "../../../runtime/database-lease.ts";

/* Each function gives `KIND NAME` of an unfinished operation of its kind on the cluster, if there is one. */

export async function backupUnderWay(kube: KubeClient, { metadata }: PxcCluster): Promise<string | undefined> {
  return firstOf(await listBackups(kube, namedDatabase(metadata)));
}

/** A backup that is copying from a server. A safety backup reads only files, and may wait long for its storage. */
export async function copyUnderWay(kube: KubeClient, { metadata }: PxcCluster): Promise<string | undefined> {
  return firstOf((await listBackups(kube, namedDatabase(metadata))).filter((backup) => !isSafetyBackup(backup)));
}

export async function restoreUnderWay(kube: KubeClient, { metadata }: PxcCluster): Promise<string | undefined> {
  return firstOf(await listRestores(kube, namedDatabase(metadata)));
}

function firstOf(operations: KubeObject[]): string | undefined {
  const operation = operations.find(isUnderWay);
  return operation && `${operation.kind} ${operation.metadata.name}`;
}
