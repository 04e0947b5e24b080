import type { BackupRequest, DrillRequest, RestoreRequest, UpgradeRequest } from "../../../../shared/api/requests.ts";
import type { UndoRequest } from "../../../../shared/api/undo-requests.ts";
import { startOperation } from "../api.ts";
import { type Named, operationLink } from "../routes.ts";
import { type Submission, useSubmit } from "../use-submit.ts";

interface Requests {
  backup: BackupRequest;
  restore: RestoreRequest;
  upgrade: UpgradeRequest;
  drill: DrillRequest;
  undo: UndoRequest;
}

/** A form that starts an operation, and then goes to its page. */
export function useStart<Type extends keyof Requests>(
  type: Type,
  { namespace, name, kind }: Named,
  request: Omit<Requests[Type], "namespace" | "database">,
): Submission {
  return useSubmit({ ...request, namespace, database: name, kind }, async (body, key) => {
    location.assign(operationLink(await startOperation(type, body, key)));
  });
}
