import type { ZodObject } from "zod";

/** Names the first field that the schema lacks, with the mend. The CRDs keep such a field, and it would be passed over. */
export function unknownField(given: object, { shape }: ZodObject, path: string): string | undefined {
  const known = Object.keys(shape);
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  return unknown === undefined ? undefined : `${path}.${unknown} is no field. Use only: ${known.join(", ")}.`;
}
