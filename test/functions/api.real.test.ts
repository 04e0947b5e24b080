import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { serveFunctions } from "../../functions/serve.ts";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { databaseListSchema, operationDetailSchema } from "../../shared/api/views.ts";
import { startHeartbeat } from "../../shared/queue/heartbeat.ts";
import { openQueues } from "../../shared/queue/queues.ts";
import { ALLOW_UPGRADE, DRY_RUN, PROGRESS, PROTECTION } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { readSettings } from "../../shared/settings.ts";
import { createAccount, type Rule } from "../support/accounts.ts";
import { apiClient, scrape } from "../support/api-client.ts";
import { capturedLog } from "../support/captured-log.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { until } from "../support/until.ts";

const TOKEN = randomUUID();
const METRICS_TOKEN = randomUUID();
const MARKUP = '<img src=x onerror="alert(1)">';
const GROUPS = ["pxc.percona.com", "postgres-operator.crunchydata.com", "refloat.dev"];
const READ: Rule = { apiGroups: GROUPS, resources: ["*"], verbs: ["get", "list"] };
const ACT: Rule[] = [
  { apiGroups: ["refloat.dev"], resources: ["*"], verbs: ["create", "delete"] },
  { apiGroups: [""], resources: ["events", "pods/log"], verbs: ["get", "list"] },
];
const chartRules = (name: string): Rule[] =>
  parse(readFileSync(join(CHECKOUT, `infra/chart/rules/${name}.yaml`), "utf8"));

let shop: Sandbox;
let bank: Sandbox;
let tokens: Record<"viewer" | "operator" | "nobody", string>;
const servers = new Map<string, Awaited<ReturnType<typeof serveFunctions>>>();
const stops: (() => unknown)[] = [];
const urlOf = (mode = "TokenReview") => servers.get(mode)?.url ?? "";

/** No worker runs, so objects stay as they are made. `functions` has the chart's rights and no others. */
beforeAll(async () => {
  [shop, bank] = await Promise.all([startSandbox(), startSandbox()]);
  const account = async (name: string, rules: Rule[]) => {
    const made = await createAccount(shop, name);
    if (rules.length > 0) await made.grant(rules);
    return made;
  };
  const [viewer, operator, nobody] = await Promise.all([
    account("viewer", [READ]),
    account("operator", [READ, ...ACT]),
    account("nobody", []),
  ]);
  tokens = { viewer: viewer.token, operator: operator.token, nobody: nobody.token };

  const protection = (status: string, message: string) => ({
    annotations: { [PROTECTION]: JSON.stringify({ status, reason: "Test", message, schedules: [] }) },
  });
  for (const box of [shop, bank]) {
    const spec = { backup: { storages: box.storages } };
    await box.create(pxcClusterKind, "db", spec, protection("True", "Fine."));
    await box.create(pxcClusterKind, "worry", spec, protection("False", MARKUP));
    await box.create(postgresClusterKind, "hippo", { postgresVersion: 14 });
    await box.create(backupKind, "old", { pxcCluster: "db", storageName: "s3" });
  }

  for (const mode of ["TokenReview", "SelfSubjectReview"]) {
    const own = await account(mode.toLowerCase(), chartRules("functions"));
    await own.grant(chartRules("functions"), bank.namespace);
    if (mode === "TokenReview") await own.grant(chartRules("reviews"), "");
    const settings = readSettings({
      REFLOAT_REDIS_URL: shop.redisUrl,
      REFLOAT_QUEUE_PREFIX: shop.namespace,
      WATCH_NAMESPACE: `${shop.namespace},${bank.namespace}`,
      REFLOAT_TOKEN: mode === "TokenReview" ? TOKEN : "",
      REFLOAT_METRICS_TOKEN: METRICS_TOKEN,
    });
    const taskLogs = async () => [{ task: "copy", lines: [MARKUP] }];
    const functions = await serveFunctions({ settings, log: capturedLog().log, kube: own.connect(), taskLogs });
    servers.set(mode, functions);
    // With no sign of a worker, every verdict would soon be stale.
    const queues = await openQueues(settings, capturedLog().log);
    stops.push(startHeartbeat(queues, "worker"), () => queues.close());
    await until(async () => expect((await fetch(`${functions.url}/readyz`)).status).toBe(200));
  }
});

afterAll(async () => {
  for (const stop of stops) await stop();
  await Promise.all([...servers.values()].map((server) => server.stop()));
  await Promise.all([shop?.stop(), bank?.stop()]);
});

/** Every route of openapi.json, aimed at the objects of one namespace. */
async function routesIn({ namespace }: Sandbox) {
  const { paths } = await apiClient(urlOf(), TOKEN).get("/openapi.json");
  return Object.entries<object>(paths).flatMap(([template, methods]) =>
    Object.keys(methods).map((lower) => {
      const [method, postgres] = [lower.toUpperCase(), template.endsWith("/upgrades")];
      const path = template
        .replace("{namespace}", namespace)
        .replace("{name}", template.includes("databases") ? "db" : "old");
      const creates = method === "POST" && /\/(backup|restore|undo|upgrade|drill)s$/.test(path);
      const own = postgres ? { toVersion: 18, dryRun: true } : path.endsWith("/undos") && { gtids: "0-1-1" };
      const body = { namespace, database: postgres ? "hippo" : "db", ...own };
      const query = path.endsWith("/transaction") ? "?gtid=0-1-1" : "";
      const sent = creates ? body : path.endsWith("/approve") ? { confirm: "hippo" } : undefined;
      return { method, path: path + query, body: sent, placed: creates || path !== template };
    }),
  );
}

describe.each(["TokenReview", "SelfSubjectReview"])("checking tokens by %s", (mode) => {
  it("lets a caller neither read nor act in a namespace where they have no rights", async () => {
    const operator = apiClient(urlOf(mode), tokens.operator);
    const placed = (await routesIn(bank)).filter((route) => route.placed);
    expect(placed.length).toBeGreaterThan(20);
    for (const { method, path, body } of placed) {
      expect((await operator.send(method, path, body)).status, `${method} ${path}`).toBe(403);
    }
    expect(await operator.status(`/databases/${bank.namespace}/absent`)).toBe(403);
    expect((await bank.kube.list(backupKind, bank)).map(({ metadata }) => metadata.name)).toEqual(["old"]);

    for (const list of ["databases", "operations", "backups"]) {
      const { items, total } = await operator.get(`/${list}`);
      expect(new Set(items.map((item: { namespace: string }) => item.namespace))).toEqual(new Set([shop.namespace]));
      expect(total).toBe(items.length);
      expect(await operator.get(`/${list}?namespace=${bank.namespace}`)).toMatchObject({ items: [], total: 0 });
      expect(await apiClient(urlOf(mode), tokens.nobody).get(`/${list}`)).toMatchObject({ items: [], total: 0 });
    }
    expect((await operator.get("/databases")).counts).toEqual({ critical: 1, warning: 0, unknown: 1, ok: 1 });
  });

  it("shows a reader neither SQL, Events nor logs, and lets them change nothing", async () => {
    const [viewer, operator] = [apiClient(urlOf(mode), tokens.viewer), apiClient(urlOf(mode), tokens.operator)];
    const [database, backup] = [`/databases/${shop.namespace}/db`, `/backups/${shop.namespace}/old`];
    for (const path of [database, `${database}/history`, `${database}/retention`, backup]) await viewer.get(path);
    expect(Object.values(await viewer.get(`${database}/rights`))).not.toContain(true);
    for (const path of [
      `${database}/changes`,
      `${database}/transaction?gtid=0-1-1`,
      `${backup}/events`,
      `${backup}/log`,
    ])
      expect(await viewer.status(path)).toBe(403);
    expect((await viewer.post(`${backup}/cancel`)).status).toBe(403);
    const refused = await viewer.post("/backups", { namespace: shop.namespace, database: "db" });
    expect(refused.json.error.message).toMatch(/:viewer may not create backups.refloat.dev in namespace/);

    expect(await operator.get(`${database}/rights`)).toMatchObject({ restore: true, changes: true, upgrade: false });
    expect((await operator.send("GET", `${database}/changes`)).reason).toBe("BinlogsNotFound");
    expect(await operator.get(`${backup}/events`)).toEqual({ items: [] });
    expect((await operator.get(`${backup}/log`)).items[0].lines).toEqual([MARKUP]);
  });

  it("turns away a missing or a wrong token on every route but the probes, the count of jobs and signing out", async () => {
    for (const { method, path } of [...(await routesIn(shop)), { method: "GET", path: "/api/v1/absent" }]) {
      if (method === "DELETE" && path.endsWith("/session")) continue;
      for (const token of [undefined, "not-a-token"]) {
        const body = method === "POST" ? { token: "not-a-token" } : undefined;
        expect((await apiClient(urlOf(mode), token).send(method, path, body)).status, `${method} ${path}`).toBe(401);
      }
    }
    expect(await apiClient(urlOf(mode), TOKEN).status("/session")).toBe(mode === "TokenReview" ? 200 : 401);
    for (const path of ["/healthz", "/metrics/scale"]) expect((await fetch(urlOf(mode) + path)).status).toBe(200);
  });

  it("names in the metrics only what the caller may list, and all to a token that is good for nothing else", async () => {
    const named = async (token: string) => {
      const metrics = await scrape(urlOf(mode), token);
      expect(metrics).toContain('refloat_source_up{source="kubernetes"} 1');
      return [shop, bank].map(({ namespace }) => metrics.includes(namespace));
    };
    expect(await named(METRICS_TOKEN)).toEqual([true, true]);
    expect(await named(tokens.viewer)).toEqual([true, false]);
    expect(await named(tokens.nobody)).toEqual([false, false]);
    for (const headers of [{}, { authorization: "Bearer not-a-token" }] as Record<string, string>[]) {
      const refused = await fetch(`${urlOf(mode)}/metrics`, { headers });
      expect([refused.status, (await refused.text()).includes("refloat_")]).toEqual([401, false]);
    }
    expect(await apiClient(urlOf(mode), METRICS_TOKEN).status("/databases")).toBe(401);
  });
});

describe("the API", () => {
  const admin = () => apiClient(urlOf(), TOKEN);
  const operator = (mode?: string) => apiClient(urlOf(mode), tokens.operator);
  /** Waits out the rate limit, which the tests before have drawn on. */
  const create = (path: string, body: object, key?: string, client = operator()) =>
    until(async () => {
      const answer = await client.post(
        path,
        { namespace: shop.namespace, ...body },
        key ? { "idempotency-key": key } : {},
      );
      expect(answer.status).not.toBe(429);
      return answer;
    });

  it("lists trouble first, by pages, as JSON that no browser takes for a page", async () => {
    const { json, headers } = await admin().send("GET", `/databases?namespace=${shop.namespace}&limit=2`);
    expect(databaseListSchema.parse(json)).toMatchObject({
      total: 3,
      items: [{ name: "worry", problem: MARKUP }, { name: "hippo" }],
    });
    expect(Object.fromEntries(headers)).toMatchObject({
      "content-type": "application/json",
      "x-content-type-options": "nosniff",
      "content-security-policy": expect.stringContaining("default-src 'none'"),
    });
    expect((await admin().get("/databases?search=WORR&offset=1")).items).toHaveLength(1);
    const etag = (await admin().send("GET", "/databases")).headers.get("etag") ?? "";
    expect((await admin().send("GET", "/databases", undefined, { "if-none-match": etag })).status).toBe(304);
  });

  it("makes one object of a request that is repeated, also at once on two replicas", async () => {
    const replicas = [operator(), operator("SelfSubjectReview"), operator()];
    const answers = await Promise.all(replicas.map((one) => create("/backups", { database: "worry" }, "once", one)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 200, 201]);
    const made = (await shop.kube.list(backupKind, shop)).filter(({ spec }) => spec?.pxcCluster === "worry");
    expect(answers.map(({ json }) => [json.name])).toEqual(
      replicas.map(() => made.map(({ metadata }) => metadata.name)),
    );
    expect(operationDetailSchema.parse(answers[0]?.json)).toMatchObject({
      phase: "Pending",
      requestedBy: expect.stringMatching(/:operator$/),
    });
    expect((await create("/backups", { database: "db" }, "once")).reason).toBe("KeyReused");
    expect((await create("/backups", { database: "worry" }, "once", admin())).status).toBe(201);
    expect((await create("/backups", { database: "db", name: "old" })).reason).toBe("AlreadyExists");
  });

  it("restores a whole database only when its name is confirmed", async () => {
    const request = { database: "db", backup: "old" };
    expect((await create("/restores", request)).reason).toBe("NotConfirmed");
    expect((await create("/restores", { ...request, confirm: "worry" })).reason).toBe("NotConfirmed");
    for (const slip of [{ table: "shop.orders" }, { tables: [] }, { tables: null }]) {
      expect((await create("/restores", { ...request, ...slip, confirm: "db" })).status).toBe(400);
    }
    expect(
      (await create("/restores", { ...request, confirm: "db", target: { type: "date", date: "noon" } })).reason,
    ).toBe("InvalidTarget");
    expect((await create("/restores", { database: "db", confirm: "db" })).reason).toBe("NoGoodBackup");
    const tables = [{ name: "shop.orders" }];
    expect((await create("/restores", { ...request, tables, replace: true })).reason).toBe("NotConfirmed");
    expect((await create("/restores", { ...request, replace: true, confirm: "db" })).reason).toBe("InvalidTables");
    expect(await shop.kube.list(restoreKind, shop)).toEqual([]);

    const { json } = await create("/restores", { ...request, tables, target: { type: "latest" } });
    expect((await shop.get(restoreKind, json.name)).spec).toEqual({
      pxcCluster: "db",
      backupName: "old",
      pitr: { type: "latest" },
      tables,
    });
  });

  it("permits a real upgrade only for a caller who may change the cluster", async () => {
    const request = { database: "hippo", toVersion: 18 };
    const permitted = async () => (await shop.get(postgresClusterKind, "hippo")).metadata.annotations?.[ALLOW_UPGRADE];
    const rehearsal = await create("/upgrades", { ...request, dryRun: true });
    expect((await shop.get(upgradeKind, rehearsal.json.name)).metadata.annotations?.[DRY_RUN]).toBe("true");
    expect((await create("/upgrades", { ...request, confirm: "hippo" })).status).toBe(403);
    expect((await create("/upgrades", request, undefined, admin())).reason).toBe("NotConfirmed");
    expect(await permitted()).toBeUndefined();
    const real = await create("/upgrades", { ...request, confirm: "hippo" }, undefined, admin());
    expect([real.status, await permitted()]).toEqual([201, real.json.name]);
  });

  it("cancels only what is safe to stop, and never deletes a backup that has succeeded", async () => {
    const restoreAt = async (step: string, cancellable?: true) => {
      const { uid } = (await shop.create(restoreKind, step, { pxcCluster: "db" })).metadata;
      const progress = JSON.stringify({ uid, step, cancellable, since: new Date().toISOString(), notes: {} });
      await shop.patch(restoreKind, step, { metadata: { annotations: { [PROGRESS]: progress } } });
      return operator().post(`/restores/${shop.namespace}/${step}/cancel`);
    };
    expect(await restoreAt("stage", true)).toMatchObject({ status: 202, json: { cancelling: true } });
    expect(await shop.kube.get(restoreKind, shop.id("stage"))).toBeUndefined();
    expect((await restoreAt("swap")).reason).toBe("NotCancellable");

    await shop.create(backupKind, "twin", {});
    await shop.kube.replaceStatus(pxcBackupKind, {
      ...(await shop.create(pxcBackupKind, "twin", {})),
      status: { state: "Succeeded" },
    });
    const cancel = (query: string) => admin().post(`/backups/${shop.namespace}/twin/cancel${query}`);
    expect((await cancel("")).reason).toBe("Ambiguous");
    expect((await cancel(`?kind=${pxcBackupKind.kind}`)).json.error.message).toMatch(/has ended/);
    await shop.get(pxcBackupKind, "twin");
  });

  it("takes its cookie only from its own pages", async () => {
    const browser = apiClient(urlOf());
    const [own, foreign] = [{ origin: urlOf() }, { origin: "http://127.0.0.1:1" }];
    expect((await browser.post("/session", { token: tokens.operator }, foreign)).reason).toBe("CrossSite");
    const [set = ""] = (await browser.post("/session", { token: tokens.operator }, own)).headers.getSetCookie();
    expect(set).toMatch(/HttpOnly; SameSite=Strict/);
    const cookie = set.split(";")[0] ?? "";
    const drill = (headers: object) =>
      browser.post("/drills", { namespace: shop.namespace, database: "db" }, { cookie, ...headers });
    for (const headers of [foreign, {}, { "sec-fetch-site": "same-site" }])
      expect((await drill(headers)).reason).toBe("CrossSite");
    expect((await drill(own)).status).toBe(201);
    const out = await browser.send("DELETE", "/session", undefined, { cookie, ...own });
    expect(out.headers.getSetCookie()[0]).toMatch(/=; Max-Age=0/);
  });

  it("caps a body's size and a caller's rate, and goes on serving others", async () => {
    const bytes = Buffer.from(JSON.stringify({ token: "x".repeat(70_000) }));
    for (const body of [bytes, new Blob([bytes]).stream()]) {
      const headers = { "content-type": "application/json" };
      expect((await fetch(`${urlOf()}/api/v1/session`, { method: "POST", body, headers, duplex: "half" })).status).toBe(
        413,
      );
    }
    const nobody = apiClient(urlOf(), tokens.nobody);
    const burst = () =>
      Promise.all(Array.from({ length: 50 }, () => nobody.status(`/databases/${shop.namespace}/db/history`)));
    await until(async () => expect(await burst()).toContain(429));
    await apiClient(urlOf(), tokens.viewer).get("/session");
  });
});
