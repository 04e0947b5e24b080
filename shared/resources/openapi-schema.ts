import { z } from "zod";

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** The structural schema that a CRD takes. Every object in it keeps the fields that it does not name. */
export function openApiSchema(schema: z.ZodType): object {
  return structural(z.toJSONSchema(schema, { target: "openapi-3.0", io: "input" }));
}

function structural(node: JsonSchema): object {
  const { description, type, format, minLength, required } = node;
  // The one union that Kubernetes can express.
  if (node.anyOf) return { description, "x-kubernetes-int-or-string": true };
  if (type === "array")
    return { description, type, nullable: node.nullable, items: structural(node.items as JsonSchema) };
  if (type !== "object") {
    const minimum = node.minimum === Number.MIN_SAFE_INTEGER ? undefined : node.minimum;
    return { description, type, format, enum: node.enum, minimum, minLength };
  }
  const values = node.additionalProperties;
  if (typeof values === "object" && values.type) return { description, type, additionalProperties: structural(values) };
  const named = Object.entries(node.properties ?? {}).map(([name, field]) => [name, structural(field as JsonSchema)]);
  const properties = named.length > 0 ? Object.fromEntries(named) : undefined;
  return {
    description,
    type,
    nullable: node.nullable,
    properties,
    required,
    "x-kubernetes-preserve-unknown-fields": true,
  };
}
