import type { Client } from "pg";
import { codeOf } from "../../../shared/errors.ts";
import { PROBE_TIMEOUT_MS } from "./local-member.ts";
import { LOOPBACK } from "./member-port.ts";

const WRONG_PASSWORD = "28P01";

export interface PostgresAddress {
  port: number;
  socketDir: string;
  password: string;
}

/** Asks the way a client would: over loopback, with the password. */
export function askVersion({ port, password }: PostgresAddress): Promise<string> {
  return withClient({ host: LOOPBACK, port, password }, async (client) => {
    const { rows } = await client.query<{ server_version: string }>("SHOW server_version");
    return String(rows[0]?.server_version);
  });
}

/** The same, but a password that the server does not know yet is first set through its private socket. */
export async function askVersionSettingPassword(address: PostgresAddress): Promise<string> {
  try {
    return await askVersion(address);
  } catch (error) {
    if (codeOf(error) !== WRONG_PASSWORD) throw error;
  }
  await withClient({ host: address.socketDir, port: address.port, password: "" }, async (client) => {
    await client.query(
      "SET log_statement = none; SET log_min_error_statement = panic; SET log_min_duration_statement = -1; SET password_encryption = 'scram-sha-256'",
    );
    await client.query(`ALTER ROLE postgres PASSWORD ${client.escapeLiteral(address.password)}`);
  });
  return askVersion(address);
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
