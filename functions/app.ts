import { Hono } from "hono";
import type { Logger } from "pino";
import { type Handler, healthHandler } from "../shared/http/health.ts";
import type { Deputy } from "../shared/kube/connect.ts";
import type { KubeClient, KubeObject } from "../shared/kube/kube-client.ts";
import { servedQueues } from "../shared/queue/work-key.ts";
import { Gate } from "./access/gate.ts";
import { reviewToken } from "./access/reviews.ts";
import { apiRoutes } from "./api/api.ts";
import type { ApiServices } from "./api/endpoint.ts";
import { errorResponse, Rejection } from "./api/rejection.ts";
import { dashboardHandler } from "./dashboard/handler.ts";
import { eventsHandler } from "./intake/receive.ts";
import { metricsRoutes } from "./metrics/metrics.ts";

export interface AppOptions extends ApiServices {
  kube: KubeClient & Deputy;
  log: Logger;
  problems(): (string | undefined)[];
  onObject(object: KubeObject): void;
}

const RATE = { perSecond: 50, burst: 200 };

/** Security headers, for an answer that does not set its own. */
const GUARDS = {
  "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "cache-control": "no-store",
};

/** Everything that `functions` serves over HTTP. Only health, the count of jobs and the dashboard's own files need no token. */
export function appHandler(options: AppOptions): Handler {
  const { settings, kube, log, queues, fleet, taskLogs, watchProblem } = options;
  const gateFor = (...ownTokens: (string | undefined)[]): Gate =>
    new Gate({ ownTokens, review: (token) => reviewToken(kube, token), rate: RATE });
  const gate = gateFor(settings.token);
  const scrapers = gateFor(settings.token, settings.metricsToken);
  const health = healthHandler(options.problems);
  const events = eventsHandler(options);
  const dashboard = dashboardHandler();

  async function unknown(request: Request): Promise<Response> {
    await gate.admit(request);
    throw new Rejection(404, "NotFound", "There is no such route. /api/v1/openapi.json lists them.");
  }

  const app = new Hono()
    .on("GET", ["/healthz", "/readyz"], ({ req }) => health(req.raw))
    .route("/", metricsRoutes({ queues, served: servedQueues(settings), fleet, log }, scrapers))
    .route("/", apiRoutes({ settings, kube, fleet, taskLogs, queues, watchProblem }, gate))
    .post("/events", ({ req }) => events(req.raw))
    .get("/queues", (context) => context.redirect("./#/queues"))
    .all("*", ({ req }) => dashboard(req.raw) ?? unknown(req.raw))
    .onError((error) => errorResponse(error, log));

  return async (request) => {
    const response = await app.fetch(request);
    for (const [name, value] of Object.entries(GUARDS))
      if (!response.headers.has(name)) response.headers.set(name, value);
    return response;
  };
}
