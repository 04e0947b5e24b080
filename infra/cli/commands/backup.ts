import { findPolicy, refOf } from "../../../shared/database/policy.ts";
import { newBackup } from "../../../shared/fleet/new-operations.ts";
import type { ExitCode } from "../exit-codes.ts";
import { type OperationOptions, runOperation } from "../run-operation.ts";
import { openSession, requireMysql } from "../session.ts";

export async function backup(database: string, options: OperationOptions & { storage?: string }): Promise<ExitCode> {
  const session = openSession(options);
  const cluster = await requireMysql(session, database);
  const policy = options.storage ? undefined : await findPolicy(session.kube, refOf(cluster));
  const request = { namespace: session.namespace, database, name: options.name, storage: options.storage };
  return runOperation(session, newBackup(request, cluster, policy), options);
}
