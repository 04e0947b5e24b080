import { z } from "zod";
import type { KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { PROGRESS } from "../annotations.ts";

/** The step of an operation that has none left. */
export const END = "end";

const progressSchema = z.object({
  uid: z.string(),
  step: z.string(),
  /** When the step began, which its deadline counts from. */
  since: z.iso.datetime(),
  /** Deleting the object now cancels the operation. */
  cancellable: z.boolean().optional(),
  /** The steps that have ended, and those that are expected after this one. Only people read them. */
  past: z.array(z.object({ step: z.string(), seconds: z.number(), failed: z.boolean().optional() })).optional(),
  ahead: z.array(z.string()).optional(),
  /** How many of this step's tasks were killed or met a passing fault, and what the last one said. */
  retry: z
    .object({ count: z.number().int(), notBefore: z.iso.datetime(), cause: z.string(), reason: z.string().optional() })
    .optional(),
  /** A recent message of this step, and when it was new. */
  advanced: z.object({ message: z.string(), at: z.iso.datetime() }).optional(),
  /** The reason that was last announced by an Event. */
  announced: z.string().optional(),
  failure: z.object({ step: z.string(), reason: z.string(), message: z.string() }).optional(),
  /** What went wrong while tidying up after a success. */
  warning: z.string().optional(),
  notes: z.record(z.string(), z.unknown()),
});

/** An operation's current step, with its notes. */
export type OperationProgress = z.infer<typeof progressSchema>;

export function parseProgress(text: string | undefined): OperationProgress | undefined {
  return text ? progressSchema.parse(JSON.parse(text)) : undefined;
}

/**
 * The copy in the object's annotation, which its author can forge: show it, but base no permission on it.
 * Undefined for a new object, also one whose manifest was copied from another with its annotations.
 */
export function readProgress(object: KubeObject): OperationProgress | undefined {
  const progress = readAnnotation(object, PROGRESS, progressSchema);
  return progress?.uid === object.metadata.uid ? progress : undefined;
}
