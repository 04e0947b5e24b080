import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { conditionSchema, fields, flag, integer, OWN_VERSION, type Resource, text, time } from "../fields.ts";
import { targetRefSchema } from "../target-ref.ts";

export const ON_CONFLICT = ["Refuse", "Leave", "Overwrite"] as const;
export type OnConflict = (typeof ON_CONFLICT)[number];

/** The reason of the Event that tells what an undo had written when it failed, or was cancelled. */
export const HOW_FAR = "Stopped";

export const undoSpec = fields({
  pxcCluster: text.describe("The cluster in which to undo, in the same namespace."),
  targetRef: targetRefSchema.describe("The database in which to undo, in place of pxcCluster."),
  gtids: text.describe("The transactions to reverse, as a set of GTIDs."),
  timeline: text.describe("The timeline that they lie on, where a restore has given their numbers again."),
  onConflict: z
    .enum(ON_CONFLICT)
    .describe("What to do about rows that were changed since. Refuse, the default, then changes no row at all."),
  mode: z
    .enum(["Apply", "Plan", "Sql"])
    .describe("Plan only counts rows and conflicts, and Sql also writes out the statements. Apply by default."),
});

export const undoCountsSchema = z.object({
  inserted: integer.describe("Deleted rows that come back."),
  deleted: integer.describe("Inserted rows that go."),
  updated: integer.describe("Updated rows that get their old values."),
  unchanged: integer.describe("Rows that were as before already."),
  conflicts: integer.describe("Rows that were changed since, and are left as they are."),
  overwritten: integer.describe("Rows that were changed since, and get their old values all the same."),
});

export const undoStatus = fields({
  state: text.describe("Starting, Running, Succeeded or Failed."),
  message: text.describe("What the undo is doing, or how it ended. It holds no value of any row."),
  reason: text.describe("Once it has ended: Undone, Planned, or one word for the cause."),
  rows: undoCountsSchema.partial(),
  loggedAs: text.describe("The GTIDs of the undo's own transactions. Undo those to take it back."),
  reported: flag.describe("Its conflicts' keys and values, or its statements, are in the archive's storage."),
  completed: time,
  conditions: z.array(conditionSchema),
});

export type UndoSpec = z.infer<typeof undoSpec>;
export type UndoCounts = z.infer<typeof undoCountsSchema>;
export type UndoStatus = z.infer<typeof undoStatus>;
export type Undo = Resource<UndoSpec, UndoStatus>;

export const undoKind: Kind<Undo> = { apiVersion: OWN_VERSION, kind: "Undo", plural: "undos" };
