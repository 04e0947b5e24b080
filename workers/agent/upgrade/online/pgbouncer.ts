import { randomUUID } from "node:crypto";
import { lookup } from "node:dns/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { messageOf } from "../../../../shared/errors.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { openClient } from "../../engines/postgres/session.ts";
import { blocker } from "../../protocol/findings.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import type { Pooler } from "./request.ts";

/** Clients wait from the start of a pause, so a long transaction is not waited for. */
const PAUSE_MS = 3000;
const PROBES = 8;

/** False if a transaction did not end in time. `resumePooler` must follow either way. */
export async function pausePooler(pooler: Pooler, context: AgentContext): Promise<boolean> {
  const paused = await atEachConsole(pooler, context, async (open) => {
    const done = (await open()).query("PAUSE").then(() => true);
    return Promise.race([done, sleep(PAUSE_MS, false, { ref: false })]);
  });
  return paused.every(Boolean);
}

export async function resumePooler(pooler: Pooler, context: AgentContext): Promise<void> {
  await atEachConsole(pooler, context, async (open) =>
    (await open()).query("RESUME").catch((error) => {
      if (!/not paused/i.test(messageOf(error))) throw error;
    }),
  );
}

/** The task that follows every online upgrade with a PgBouncer, however that has ended. */
export function resumePgBouncer({ pgbouncer }: { pgbouncer: Pooler }, context: AgentContext): Promise<void> {
  return resumePooler(pgbouncer, context);
}

export async function checkPooler(pooler: Pooler, context: AgentContext): Promise<Finding[]> {
  const at = `PgBouncer at ${pooler.host}:${pooler.port}`;
  const check = async (open: OpenConsole): Promise<Finding[]> => {
    const application_name = randomUUID();
    const first = await open({ application_name });
    for (let count = 1; count < PROBES; count++) await open({ application_name });
    const show = async (what: string): Promise<Record<string, string>[]> => (await first.query(`SHOW ${what}`)).rows;
    const finding = (problem: string, mend: string): Finding[] => [blocker("PgBouncer", `${at} ${problem}`, mend)];
    if ((await show("CLIENTS")).filter((client) => client.application_name === application_name).length < PROBES)
      return finding(
        "is one of several behind that address, or older than 1.18.",
        "Name a headless Service, whose name gives each one's own address.",
      );
    const admins = (await show("CONFIG")).find(({ key }) => key === "admin_users")?.value?.split(/[\s,]+/);
    if (!admins?.includes(first.user ?? ""))
      return finding("does not let that user pause it.", "Add it to admin_users.");
    const sessions = (await show("POOLS")).find(
      (pool) => pool.database !== "pgbouncer" && pool.pool_mode === "session",
    );
    return sessions
      ? finding(
          `pools database ${sessions.database} by session, and pauses only once its clients have left.`,
          "Set pool_mode to transaction, or leave PgBouncer out of the request.",
        )
      : [];
  };
  try {
    return (await atEachConsole(pooler, context, check)).flat().slice(0, 1);
  } catch (error) {
    const mend = "Correct its address, or the keys user and password of its Secret.";
    return [blocker("PgBouncer", `${at} cannot be used: ${messageOf(error)}.`, mend)];
  }
}

type OpenConsole = (more?: pg.ClientConfig) => Promise<pg.Client>;

/** Visits each PgBouncer that the name stands for. One that fails does not keep the others from their turn. */
async function atEachConsole<T>(
  pooler: Pooler,
  { readSecret }: AgentContext,
  use: (open: OpenConsole) => Promise<T>,
): Promise<T[]> {
  const login = { user: (await readSecret(pooler.user)) ?? "", password: await readSecret(pooler.password) };
  const found = await lookup(pooler.host, { all: true, order: "ipv4first" });
  const hosts = new Set(found.filter(({ family }) => family === found[0]?.family).map(({ address }) => address));
  const clients: pg.Client[] = [];
  const visits = [...hosts].map((host) =>
    use(async (more) => {
      const settings = { options: undefined, connectionTimeoutMillis: 5000, query_timeout: 10_000, ...more };
      const client = await openClient({ host, port: pooler.port, tls: {}, ...login }, "pgbouncer", settings);
      clients.push(client);
      return client;
    }),
  );
  await Promise.allSettled(visits);
  await Promise.all(clients.map((client) => client.end()));
  return Promise.all(visits);
}
