import { z } from "zod";
import type { Database } from "../database/database.ts";
import { refOf } from "../database/kinds.ts";
import { parseUndone, refuseUndo } from "../database/operations/undos.ts";
import { conflictSchema } from "../repository/undo-report.ts";
import { text } from "../resources/fields.ts";
import { targeting } from "../resources/operations/operation-kinds.ts";
import { undoKind, undoSpec } from "../resources/operations/undo.ts";
import { type NewOperation, newOperation } from "./new-operations.ts";
import { drillRequestSchema } from "./requests.ts";

export const undoRequestSchema = z.strictObject({
  ...drillRequestSchema.pick({ namespace: true, database: true, kind: true, name: true }).shape,
  ...undoSpec.pick({ timeline: true, onConflict: true, mode: true }).shape,
  gtids: text.describe("The transactions to reverse, as a set of GTIDs."),
});

export const conflictListSchema = z.object({ items: z.array(conflictSchema), total: z.number().int() });

export type ConflictList = z.infer<typeof conflictListSchema>;
export type UndoRequest = z.infer<typeof undoRequestSchema>;

export function newUndo(request: UndoRequest, database: Database): NewOperation {
  const { gtids, timeline, onConflict, mode } = request;
  refuseUndo(database);
  parseUndone(gtids, "gtids");
  return newOperation(undoKind, request, { ...targeting(refOf(database)), gtids, timeline, onConflict, mode });
}
