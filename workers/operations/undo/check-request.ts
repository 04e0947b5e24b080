import { type Database, isStopped } from "../../../shared/database/database.ts";
import { identityOf, requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { parseUndone, refuseUndo } from "../../../shared/database/operations/undos.ts";
import { Refusal } from "../../../shared/errors.ts";
import { databaseNamedBy } from "../../../shared/resources/operations/operation-kinds.ts";
import { undoSpec } from "../../../shared/resources/operations/undo.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { noteEngine, settleTarget } from "../../runtime/target.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import type { UndoRun, UndoStep } from "./notes.ts";

export const checkRequest: UndoStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    await settleTarget(run);
    await warnOfUnservedFields(run, Object.keys(undoSpec.shape));
    const { metadata, spec = {} } = run.object;
    const { timeline, onConflict = "Refuse", mode = "Apply" } = spec;
    const database = await requireNamedDatabase(run.services.kube, metadata.namespace, databaseNamedBy(run.object));
    await noteEngine(run, database);
    refuseUndo(database);
    const gtids = `${parseUndone(spec.gtids ?? "", "spec.gtids")}`;
    await run.note({ request: { kind: database.kind, into: identityOf(database), gtids, timeline, onConflict, mode } });
    return CONTINUE;
  },
};

export async function servingDatabase(run: UndoRun): Promise<Database> {
  const { kind, into } = run.noted("request");
  const database = await requireNamedDatabase(run.services.kube, into.namespace, { kind, name: into.name });
  if (database.metadata.uid !== into.uid)
    throw new Refusal("ClusterDeleted", `${into.name} was deleted during the undo, and another database has its name.`);
  if (isStopped(database))
    throw new Refusal(
      "ClusterNotReady",
      `${into.name} is paused, and an undo needs a database that serves. Start it first.`,
    );
  return database;
}
