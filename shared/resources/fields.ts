import { z } from "zod";
import type { KubeObject } from "../kube/kube-client.ts";

/*
 * The building blocks of the CRDs' schemas. No schema sets a default or is stricter than upstream's:
 * a value that the API server turned away could not be refused in status, with its remedy.
 */

/** An object whose fields may all be left out. Its CRD also keeps the fields that it does not name. */
export function fields<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ -readonly [Name in keyof Shape]: z.ZodOptional<Shape[Name]> }> {
  return z.object(shape).partial();
}

export const text = z.string();
export const texts = z.array(text);
export const flag = z.boolean();
export const integer = z.int();
export const time = z.string().meta({ format: "date-time" });
export const textMap = z.record(text, text);
export const intOrString = z.union([integer, text]);

/** One of Kubernetes' own types, passed on as it is. */
export const open = z.looseObject({});
export const openList = z.array(open);

export const conditionSchema = z.object({
  type: text,
  status: z.enum(["True", "False", "Unknown"]),
  reason: text,
  message: text,
  lastTransitionTime: time,
  observedGeneration: integer.optional(),
});

/** The API server accepts an object without `spec`, and a new one has no `status`. */
export interface Resource<Spec, Status> extends KubeObject {
  spec?: Spec;
  status?: Status;
}

/** The group and version of Refloat's own kinds. */
export const OWN_VERSION = "refloat.dev/v1alpha1";
