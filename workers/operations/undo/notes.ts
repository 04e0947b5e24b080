import { z } from "zod";
import { databaseIdentitySchema } from "../../../shared/repository/manifest-schema.ts";
import { type Undo, undoCountsSchema } from "../../../shared/resources/operations/undo.ts";
import type { CopyWanted, UndoInput, UndoneRows, UndoRemains } from "../../agent/protocol/tasks.ts";
import { placeShape, shaped } from "../../runtime/note-shapes.ts";
import type { OperationRun, Step } from "../../runtime/step.ts";

/** The request as it was checked. Later edits of the object do not change an undo under way. */
export interface CheckedUndo extends Pick<UndoInput, "gtids" | "timeline" | "onConflict" | "mode"> {
  kind: string;
  into: z.infer<typeof databaseIdentitySchema>;
}

export const undoNotes = z.object({
  request: shaped<CheckedUndo>({ into: databaseIdentitySchema, gtids: z.string() }),
  wanted: shaped<CopyWanted>({ why: z.string() }),
  /** The backup of the scratch copy. Every attempt takes the same one. */
  backup: shaped<NonNullable<UndoInput["copy"]>["backup"]>(placeShape.shape),
  /** A task may have written to the database. */
  started: z.boolean(),
  result: shaped<UndoneRows>({ counts: undoCountsSchema }),
  /** Null where the journal of a failed undo showed that it wrote no row. */
  remains: shaped<UndoRemains>({ counts: undoCountsSchema }).nullable(),
  tidied: z.boolean(),
});

export type UndoNotes = z.infer<typeof undoNotes>;
export type UndoRun = OperationRun<Undo, UndoNotes>;
export type UndoStep = Step<Undo, UndoNotes>;
