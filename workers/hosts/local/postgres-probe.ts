import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "pg";
import { walTimelines } from "../../../shared/engines/postgres/history-file.ts";
import { codeOf } from "../../../shared/errors.ts";
import { PROBE_TIMEOUT_MS } from "./local-member.ts";
import { LOOPBACK } from "./member-port.ts";

const WRONG_PASSWORD = "28P01";
const SLOW_MS = 50;

export interface PostgresAddress {
  port: number;
  socketDir: string;
  password: string;
  /** What each of the database's timelines begins with. */
  prefix: string;
}

interface Answer {
  version: string;
  timeline?: string;
}

const STANDING = `SELECT current_setting('server_version') AS version, s.system_identifier::text AS id, timeline_id AS number,
  pg_read_file('pg_wal/' || upper(lpad(to_hex(timeline_id), 8, '0')) || '.history', 0, 1048576, true) AS history
  FROM pg_control_system() s, pg_control_checkpoint()`;

/** Asks the way a client would: over loopback, with the password. */
export function askServer({ port, password, prefix }: PostgresAddress): Promise<Answer> {
  return withClient({ host: LOOPBACK, port, password }, async (client) => {
    const [{ version, id, number, history }] = (await client.query(STANDING)).rows;
    return { version, timeline: walTimelines(prefix, id, number, history ?? "").at(-1)?.id };
  });
}

/** The same, but a password that the server does not know yet is first set through its private socket. */
export async function askServerSettingPassword(address: PostgresAddress): Promise<Answer> {
  try {
    return await askServer(address);
  } catch (error) {
    if (codeOf(error) !== WRONG_PASSWORD) throw error;
  }
  await withClient({ host: address.socketDir, port: address.port, password: "" }, async (client) => {
    await client.query(
      "SET log_statement = none; SET log_min_error_statement = panic; SET log_min_duration_statement = -1; SET password_encryption = 'scram-sha-256'",
    );
    await client.query(`ALTER ROLE postgres PASSWORD ${client.escapeLiteral(address.password)}`);
  });
  return askServer(address);
}

/** Behind an online upgrade's fence a probe gets no answer, and would hold up the stop that ends the fence. */
export async function unlessStopping(probe: Promise<Answer>, isStopping: () => Promise<boolean>): Promise<Answer> {
  for (let pauseMs = SLOW_MS; ; pauseMs += SLOW_MS) {
    const answer = await Promise.race([probe, sleep(pauseMs)]);
    if (answer) return answer;
    if (await isStopping()) throw new Error("it is about to be stopped");
  }
}

async function withClient<T>(
  to: { host: string; port: number; password: string },
  use: (client: Client) => Promise<T>,
): Promise<T> {
  // Loaded only now, since a worker that starts from zero may have no use for it.
  const { default: pg } = await import("pg");
  const client = new pg.Client({
    ...to,
    user: "postgres",
    database: "postgres",
    ssl: false,
    connectionTimeoutMillis: PROBE_TIMEOUT_MS,
    query_timeout: PROBE_TIMEOUT_MS,
  });
  client.on("error", () => {});
  try {
    await client.connect();
    return await use(client);
  } finally {
    await client.end();
  }
}
