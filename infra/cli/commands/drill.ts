import { newDrill } from "../../../shared/fleet/new-operations.ts";
import type { ExitCode } from "../exit-codes.ts";
import { type OperationOptions, runOperation } from "../run-operation.ts";
import { openSession, requireMysql } from "../session.ts";

export async function drill(
  database: string,
  options: OperationOptions & { backup?: string },
  mode: "Restore" | "Verify",
): Promise<ExitCode> {
  const session = openSession(options);
  await requireMysql(session, database);
  const { name, backup } = options;
  return runOperation(session, newDrill({ namespace: session.namespace, database, name, backup, mode }), options);
}
