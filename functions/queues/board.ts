import { join } from "node:path";
import { createBullBoard } from "@bull-board/api";
import type { BeforeHook, IServerAdapter, UIConfig } from "@bull-board/api/typings/app";
import { HonoAdapter } from "@bull-board/hono";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";
import { messageOf } from "../../shared/errors.ts";
import { whileUp } from "../../shared/queue/depth.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import { keyText, QUEUE_NAMES } from "../../shared/queue/work-key.ts";
import type { Caller } from "../access/caller.ts";
import { Rejection } from "../rejection.ts";
import { VisibleQueue } from "./visible-queue.ts";

/** The build copies bull-board's files here, beside the bundle. */
const UI_FOLDER = join(import.meta.dirname, "queues");

/** Its components set styles inline. Scripts and connections stay with this host. */
const CONTENT_SECURITY_POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; " +
  "connect-src 'self'; base-uri 'self'; form-action 'none'; frame-ancestors 'none'";

const ANSWER_MS = 20_000;

const UI_CONFIG: UIConfig = {
  boardTitle: "Refloat",
  miscLinks: [{ text: "Databases", url: "/" }],
  hideDocsLink: true,
  hideRedisDetails: true,
  showWorkers: false,
};

/** Whatever else bull-board offers, now or in a later release, is refused. */
const ALLOWED = new Set([
  "get /api/queues",
  "get /api/job-schedulers",
  "get /api/queues/:queueName/default-job-options",
  "get /api/queues/:queueName/:jobId",
  "get /api/queues/:queueName/:jobId/logs",
  "get /api/queues/:queueName/:jobId/flow",
  "put /api/queues/:queueName/retry/:queueStatus",
  "put /api/queues/:queueName/promote",
  "put /api/queues/:queueName/:jobId/retry",
]);

/** Answers with bull-board, over the queues as this caller may see them. */
export async function serveBoard(request: Request, root: string, queues: Queues, caller: Caller): Promise<Response> {
  const visible = new Map<string, VisibleQueue>(
    QUEUE_NAMES.map((name) => [name, new VisibleQueue(queues, name, caller)]),
  );
  for (const queue of visible.values()) queue.setFormatter("name", ({ name, data }) => `${name} ${keyText(data)}`);
  const adapter = new HonoAdapter(serveStatic).setBasePath(root);
  createBullBoard({
    queues: [...visible.values()],
    serverAdapter: withOwnErrors(adapter),
    options: { uiBasePath: UI_FOLDER, uiConfig: UI_CONFIG, handlerHooks: { before: refuseUnlisted } },
  });

  const app = new Hono().basePath(root);
  app.put("/api/queues/:queue/:id/promote", async (context) => {
    const queue = visible.get(context.req.param("queue"));
    const job = await queue?.getJob(context.req.param("id"));
    if (!queue || !job) return context.json({ error: { key: "ERRORS.JOB_NOT_FOUND" } }, 404);
    await queue.runNow(job.data);
    return context.body(null, 204);
  });
  app.route("/", adapter.registerPlugin());
  app.onError((error) => {
    const { status, body } = errorAnswer(error);
    return Response.json(body, { status });
  });

  const { pathname } = new URL(request.url);
  const answer = async (): Promise<Response> => app.fetch(request);
  const response = await (pathname.startsWith(`${root}/api/`) ? whileUp(queues, answer, ANSWER_MS) : answer());
  if (response.ok && pathname.startsWith(`${root}/static/`))
    response.headers.set("cache-control", "private, max-age=3600");
  response.headers.set("content-security-policy", CONTENT_SECURITY_POLICY);
  return response;
}

const refuseUnlisted: BeforeHook = ({ method, route }) => ({
  allow: ALLOWED.has(`${method} ${route}`),
  message: "Refloat fills its queues from the objects. Here you can only look, retry, and run a key now.",
});

/** bull-board's own handler would call a missing right an internal error. */
function withOwnErrors(adapter: HonoAdapter): IServerAdapter {
  const setErrorHandler = adapter.setErrorHandler.bind(adapter);
  return Object.assign(adapter, { setErrorHandler: () => setErrorHandler(errorAnswer) }) as unknown as IServerAdapter;
}

function errorAnswer(error: Error): { status: 403 | 500; body: object } {
  const forbidden = error instanceof Rejection && error.status === 403;
  const key = forbidden ? "ERRORS.FORBIDDEN" : "ERRORS.INTERNAL_SERVER_ERROR";
  return { status: forbidden ? 403 : 500, body: { error: { key }, message: messageOf(error) } };
}
