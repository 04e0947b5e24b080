import { z } from "zod";
import { type DatabaseRef, namedDatabase } from "../../../shared/database/kinds.ts";
import type { Drill } from "../../../shared/resources/operations/drill.ts";
import { sqlCheckSchema } from "../../../shared/resources/policy/drills.ts";
import type { DrillInput } from "../../agent/protocol/tasks.ts";
import { placeShape, shaped } from "../../runtime/note-shapes.ts";
import type { OperationRun, Step } from "../../runtime/step.ts";

/** The request as it was checked. Later edits of the object or the policy do not change a drill under way. */
const requestSchema = z.object({
  mode: z.enum(["Restore", "Verify"]),
  cluster: z.string(),
  kind: z.string().optional(),
  tried: z.object({ kind: z.string(), name: z.string(), uid: z.string() }),
  /** The database's storage whose pod options apply. */
  storageName: z.string().optional(),
  /** The image that opens the backup, if the database's own does not. */
  image: z.string().optional(),
  input: shaped<DrillInput>({ backup: placeShape, checks: z.array(sqlCheckSchema) }),
});

export const drillNotes = z.object({
  request: requestSchema,
  recoverySeconds: z.number(),
  /** The status message of a drill that passed. */
  summary: z.string(),
  /** The backup was marked as failed. */
  marked: z.boolean(),
});

export type DrillRequest = z.infer<typeof requestSchema>;
export type DrillNotes = z.infer<typeof drillNotes>;
export type DrillRun = OperationRun<Drill, DrillNotes>;
export type DrillStep = Step<Drill, DrillNotes>;

export function notedDatabase(run: DrillRun): DatabaseRef {
  const { cluster: name, kind } = run.noted("request");
  return namedDatabase({ namespace: run.object.metadata.namespace, name }, kind);
}
