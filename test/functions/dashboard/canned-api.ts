import { join } from "node:path";
import { Hono } from "hono";
import { dashboardHandler } from "../../../functions/dashboard/handler.ts";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { listen } from "../../../shared/http/listen.ts";
import { cannedAnswers } from "./canned-answers.ts";

/** The real page, over an API that gives `answers`, notes each write, and fails where `faults` says so. */
export async function startCannedApi(suffix?: string) {
  const answers = cannedAnswers(suffix);
  const writes: { path: string; key?: string; body: unknown }[] = [];
  /** By the end of a path. */
  const faults = new Map<string, { status: number; message: string }>();
  const rights = { backup: true, restore: true, upgrade: true, drill: true, changes: true, cancel: true };
  const list = (items: unknown[]) => ({ items, total: items.length });

  const api = new Hono().basePath("/api/v1");
  api.use(async ({ req }, next) => {
    if (req.method === "POST")
      writes.push({ path: req.path, key: req.header("idempotency-key"), body: await req.json() });
    const [, fault] = [...faults].find(([end]) => req.path.endsWith(end)) ?? [];
    return fault ? Response.json({ error: { reason: "Fault", message: fault.message } }, fault) : next();
  });
  api.get("/session", (c) => c.json({ user: "dana", administrator: false, enabledKinds: ["MachineHealthCheck"] }));
  api.get("/health", (c) => c.json({ problems: [], workers: ["worker-1"], redis: true, watch: true }));
  api.get("/machine-checks", (c) => c.json(list([answers.check])));
  api.get("/:types/:namespace/:name/rights", (c) => c.json(rights));
  api.get("/databases", (c) => c.json(list(answers.databases)));
  api.get("/databases/:namespace/:name", (c) =>
    c.json(answers.databases.find(({ name }) => name === c.req.param("name"))),
  );
  api.get("/databases/:namespace/:name/plan", (c) => c.json(answers.plan(new URL(c.req.url).searchParams)));
  for (const part of ["history", "changes", "retention"] as const)
    api.get(`/databases/:namespace/:name/${part}`, (c) => c.json(answers[part]));
  api.get("/:types", (c) => {
    const wanted = c.req.query("database");
    return c.json(list(answers.operations.filter(({ database }) => !wanted || database === wanted)));
  });
  api.get("/:types/:namespace/:name", (c) =>
    c.json(answers.operations.find(({ name }) => name === c.req.param("name"))),
  );
  api.get("/:types/:namespace/:name/events", (c) => c.json(list(answers.events)));
  api.get("/:types/:namespace/:name/log", (c) => c.json(list(answers.logs)));
  api.post("/:types/:namespace/:name/cancel", (c) => c.json({}, 202));
  api.post("/:types", (c) => c.json(answers.operations[c.req.param("types") === "upgrades" ? 1 : 0], 201));

  const dashboard = dashboardHandler(join(await currentBuild(), "dashboard"));
  const listener = await listen((request) => dashboard(request) ?? api.fetch(request), { host: "127.0.0.1", port: 0 });
  return { ...listener, answers, writes, faults, rights };
}
