import { newBackup } from "../../../shared/api/new-operations.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import type { ExitCode } from "../program/exit-codes.ts";
import { badUsage } from "../program/exit-codes.ts";
import { openSession, requireBackedUp } from "../session.ts";
import { type OperationOptions, runOperation } from "./run-operation.ts";

interface BackupOptions extends OperationOptions {
  storage?: string;
  full?: boolean;
  incremental?: boolean;
}

export async function backup(database: string, options: BackupOptions): Promise<ExitCode> {
  if (options.full && options.incremental) throw badUsage("Give --full or --incremental, not both.");
  const session = openSession(options);
  const cluster = await requireBackedUp(session, database);
  const policy = options.storage ? undefined : await findPolicy(session.kube, refOf(cluster));
  const request = {
    namespace: session.namespace,
    database: cluster.metadata.name,
    name: options.name,
    storage: options.storage,
    type: options.incremental ? ("Incremental" as const) : undefined,
  };
  return runOperation(session, newBackup(request, cluster, policy), options);
}
