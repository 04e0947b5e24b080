import { Hono } from "hono";
import { compress } from "hono/compress";
import { etag } from "hono/etag";
import { z } from "zod";
import { API_ROOT } from "../../shared/api/views.ts";
import type { Caller } from "../access/caller.ts";
import type { Gate } from "../access/gate.ts";
import { clusterEndpoints } from "./clusters.ts";
import { createEndpoints } from "./create.ts";
import { databaseEndpoints } from "./databases.ts";
import { type ApiServices, type Endpoint, endpoint } from "./endpoint.ts";
import { historyEndpoints } from "./history.ts";
import { describeApi } from "./openapi.ts";
import { operationEndpoints } from "./operations.ts";
import { queueEndpoints } from "./queues.ts";
import { mediaTypeOf, parseInput, parseJson, readBody } from "./read-input.ts";
import { Rejection } from "./rejection.ts";
import { sessionEndpoints } from "./session.ts";
import { undoEndpoints } from "./undos.ts";

const MOST_BYTES = 64 * 1024;
const NOBODY: Caller = { user: "", administrator: false, may: async () => false };

/** The routes under /api/v1. Each passes the gate before its handler runs. */
export function apiRoutes(services: ApiServices, gate: Gate): Hono {
  const routes = new Hono().basePath(API_ROOT);
  routes.get("*", compress(), etag({ weak: true }));
  for (const one of allEndpoints()) {
    routes.on(one.method, one.path, async ({ req }) => {
      const { raw: request } = req;
      const admitted = one.open ? NOBODY : one.tokenOf ? undefined : await gate.admit(request, one.cost);
      const body = one.body && parseInput(one.body, await readJson(request), "The body");
      const caller = admitted ?? (await gate.admitToken(one.tokenOf?.(body)));
      const given = Object.entries(req.query()).filter(([, value]) => value !== "");
      const query = parseInput(one.query ?? z.strictObject({}), Object.fromEntries(given), "The query");
      const answer = await one.handle({ ...services, request, caller, params: req.param(), query, body });
      return answer instanceof Response ? answer : Response.json(answer, { status: one.status });
    });
  }
  return routes;
}

function allEndpoints(): Endpoint[] {
  let description: object | undefined;
  const all: Endpoint[] = [
    ...sessionEndpoints,
    ...databaseEndpoints,
    ...historyEndpoints(),
    ...operationEndpoints,
    ...createEndpoints,
    ...undoEndpoints,
    ...clusterEndpoints,
    ...queueEndpoints,
    endpoint({
      id: "describeApi",
      method: "GET",
      path: "/openapi.json",
      summary: "This description",
      answer: z.looseObject({}),
      async handle() {
        description ??= describeApi(all);
        return Response.json(description);
      },
    }),
  ];
  return all;
}

async function readJson(request: Request): Promise<unknown> {
  if (mediaTypeOf(request) !== "application/json")
    throw new Rejection(415, "UnsupportedMediaType", "Send the body as JSON, with Content-Type: application/json.");
  return parseJson(await readBody(request, MOST_BYTES), "The body");
}
