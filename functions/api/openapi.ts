import { z } from "zod";
import { API_ROOT, errorViewSchema } from "../../shared/api/views.ts";
import { type Endpoint, pathSchema } from "./endpoint.ts";

const IDEMPOTENCY_KEY = {
  name: "Idempotency-Key",
  in: "header",
  description: "A repeat of the request with the same key creates nothing.",
  schema: { type: "string", minLength: 1, maxLength: 255 },
};

/** The OpenAPI 3.1 description of these endpoints. */
export function describeApi(endpoints: Endpoint[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const one of endpoints) {
    const path = API_ROOT + one.path.replace(/:(\w+)/g, "{$1}");
    paths[path] = { ...paths[path], [one.method.toLowerCase()]: describeEndpoint(one) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Refloat", version: "1" },
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Error: { description: "What went wrong, and the mend.", ...json(errorViewSchema, "output") } },
    },
  };
}

function describeEndpoint({ id, path, summary, query, body, answer, status, open, tokenOf }: Endpoint): object {
  const content = answer && json(answer, "output");
  return {
    operationId: id,
    summary,
    security: open || tokenOf ? [] : undefined,
    parameters: [
      ...(path.includes(":") ? parameters(pathSchema, "path") : []),
      ...(query ? parameters(query, "query") : []),
      ...(status === 201 ? [IDEMPOTENCY_KEY] : []),
    ],
    requestBody: body && { required: true, ...json(body, "input") },
    responses: {
      ...(status === 201 && { 200: { description: "An earlier request with this key created it.", ...content } }),
      [status ?? 200]: { description: "Done.", ...content },
      default: { $ref: "#/components/responses/Error" },
    },
  };
}

function parameters(fields: z.ZodType, place: "path" | "query"): object[] {
  const { properties = {}, required = [] } = z.toJSONSchema(fields, { io: "input" });
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: place,
    required: required.includes(name),
    schema,
  }));
}

function json(type: z.ZodType, io: "input" | "output"): object {
  const { $schema: _, ...schema } = z.toJSONSchema(type, { io });
  return { content: { "application/json": { schema } } };
}
