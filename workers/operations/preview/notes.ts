import { z } from "zod";
import { type Preview, previewEndpointSchema } from "../../../shared/resources/operations/preview.ts";
import { targetRefSchema } from "../../../shared/resources/target-ref.ts";
import type { PreviewInput } from "../../agent/protocol/tasks.ts";
import { placeShape, shaped } from "../../runtime/note-shapes.ts";
import type { OperationRun, Step } from "../../runtime/step.ts";

/** The request as it was checked. Later edits of the object change neither the copy nor who may reach it. */
const requestSchema = z.object({
  database: targetRefSchema,
  backupName: z.string(),
  /** The database's storage whose pod options apply. */
  storageName: z.string().optional(),
  /** The image that opens the backup, if the database's own does not. */
  image: z.string().optional(),
  input: shaped<Omit<PreviewInput, "live" | "serving">>({
    backup: placeShape,
    clientCertificate: z.string(),
    idleSeconds: z.number(),
  }),
});

export const previewNotes = z.object({
  request: requestSchema,
  /** The task that serves the copy, and what it said when it began to. */
  open: z.object({ task: z.string(), message: z.string(), endpoint: previewEndpointSchema }),
  /** In place of `request`: the online upgrade whose copy it shows. */
  upgrade: z.object({
    name: z.string(),
    uid: z.string(),
    caller: z.object({ clientCertificate: z.string(), idleSeconds: z.number() }),
  }),
  ended: z.enum(["Idle", "Closed", "HoldEnded"]),
});

export type PreviewRequest = z.infer<typeof requestSchema>;
export type PreviewNotes = z.infer<typeof previewNotes>;
export type PreviewRun = OperationRun<Preview, PreviewNotes>;
export type PreviewStep = Step<Preview, PreviewNotes>;
