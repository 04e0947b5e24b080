import { createHash } from "node:crypto";
import { newBackup, operationName } from "../../../shared/api/new-operations.ts";
import { type DatabaseRef, getDatabase, isBackedUp, PROTECTABLE_KINDS } from "../../../shared/database/kinds.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { REQUESTED_BY } from "../../../shared/resources/annotations.ts";
import type { Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";

/**
 * Creates one Backup in the workload cluster for each time that a Machine turns unhealthy, which `deadline` tells
 * apart. It returns a sentence on how that stands, and never throws: the hold does not depend on it.
 */
export async function askForBackup(
  workload: KubeClient,
  database: DatabaseRef,
  { metadata: machine }: Machine,
  deadline: number | undefined,
): Promise<string> {
  const notBackedUp = "Refloat takes no backups of that kind, so take one yourself.";
  if (!PROTECTABLE_KINDS.some(({ kind }) => kind === database.kind)) return notBackedUp;
  const { namespace } = database;
  const digest = createHash("sha256").update(`${machine.uid}/${database.name}/${deadline}`).digest("hex");
  const name = operationName(database.name, backupKind, `guard-${digest.slice(0, 8)}`);
  try {
    const backup = await workload.get(backupKind, { namespace, name });
    if (backup) {
      const { state, error } = backup.status ?? {};
      if (state === "Succeeded") return `Backup ${name} has succeeded.`;
      if (error) return `Backup ${name} ${state === "Failed" ? "has failed" : "cannot go on"}: ${error}`;
      return state ? `Backup ${name} is under way.` : `Backup ${name} was asked for.`;
    }
    const cluster = await getDatabase(workload, database);
    if (!cluster) return `No backup can be asked for: its ${database.kind} does not exist.`;
    if (!isBackedUp(cluster)) return notBackedUp;
    const request = { namespace, name, database: database.name };
    const { object } = newBackup(request, cluster, await findPolicy(workload, database));
    const annotations = { [REQUESTED_BY]: `the guard of Machine ${machine.namespace}/${machine.name}` };
    await workload.create(backupKind, { ...object, metadata: { ...object.metadata, annotations } });
    return `Backup ${name} was asked for.`;
  } catch (error) {
    return `No backup could be asked for: ${messageOf(error)}`;
  }
}
