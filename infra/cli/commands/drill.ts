import { newDrill } from "../../../shared/api/new-operations.ts";
import type { ExitCode } from "../program/exit-codes.ts";
import { openSession, requireBackedUp } from "../session.ts";
import { type OperationOptions, runOperation } from "./run-operation.ts";

export async function drill(
  database: string,
  options: OperationOptions & { backup?: string },
  mode: "Restore" | "Verify",
): Promise<ExitCode> {
  const session = openSession(options);
  const found = await requireBackedUp(session, database);
  const { name, backup } = options;
  return runOperation(
    session,
    newDrill({ namespace: session.namespace, database: found.metadata.name, name, backup, mode }, found),
    options,
  );
}
