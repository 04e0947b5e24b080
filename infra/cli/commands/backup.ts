import { newBackup } from "../../../shared/api/new-operations.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import type { ExitCode } from "../program/exit-codes.ts";
import { openSession, requireBackedUp } from "../session.ts";
import { type OperationOptions, runOperation } from "./run-operation.ts";

export async function backup(database: string, options: OperationOptions & { storage?: string }): Promise<ExitCode> {
  const session = openSession(options);
  const cluster = await requireBackedUp(session, database);
  const policy = options.storage ? undefined : await findPolicy(session.kube, refOf(cluster));
  const request = {
    namespace: session.namespace,
    database: cluster.metadata.name,
    name: options.name,
    storage: options.storage,
  };
  return runOperation(session, newBackup(request, cluster, policy), options);
}
