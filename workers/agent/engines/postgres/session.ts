import { readFile } from "node:fs/promises";
import pg from "pg";
import { codeOf, messageOf, Refusal } from "../../../../shared/errors.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import type { Server, UpgradeInput } from "../../upgrade/site.ts";

export interface Login {
  user: string;
  password?: string;
}

/** A server and the superuser to be on it. `host` may be the folder of a Unix socket. */
export interface Endpoint extends Login, Server {}

export type Query = <Row>(sql: string, values?: unknown[]) => Promise<Row[]>;

/** Defaults that users set on a database or a role must not change what these sessions do. */
export const UNRESTRICTED = [
  "role=none",
  "statement_timeout=0",
  "lock_timeout=0",
  "idle_in_transaction_session_timeout=0",
  "default_transaction_read_only=off",
  "exit_on_error=off",
]
  .map((setting) => `-c ${setting}`)
  .join(" ");
const SESSION_OPTIONS = `-c search_path=pg_catalog ${UNRESTRICTED}`;
/** A database in SQL_ASCII may hold bytes that are no UTF-8, which its server would refuse to send as that. */
export const ALLOW_ANY_BYTES =
  "SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE getdatabaseencoding() = 'SQL_ASCII'";
export const LOGIN_REFUSED = ["28000", "28P01"];

export async function loginOf(input: UpgradeInput, context: AgentContext): Promise<Login> {
  return { user: input.user, password: await context.readSecret(input.password) };
}

export async function withSession<T>(
  endpoint: Endpoint,
  database: string,
  use: (query: Query) => Promise<T>,
): Promise<T> {
  let client: pg.Client | undefined;
  try {
    const open = await openClient(endpoint, database);
    client = open;
    return await use(async (sql, values) => (await open.query(sql, values)).rows);
  } catch (error) {
    if (!LOGIN_REFUSED.includes(codeOf(error) ?? "")) throw error;
    throw new Refusal(
      "LoginRefused",
      `PostgreSQL refused the login: ${messageOf(error)}. Put a superuser and its password in the cluster's Secret.`,
    );
  } finally {
    await client?.end();
  }
}

export async function openClient(
  { host, port, user, password, tls }: Endpoint,
  database: string,
  more: pg.ClientConfig = {},
): Promise<pg.Client> {
  // A member is reached by its pod's address, which no certificate names.
  const ca = tls?.caFile ? await readFile(tls.caFile) : tls?.ca;
  const ssl = ca ? { ca, checkServerIdentity: () => undefined } : tls && { rejectUnauthorized: false };
  const settings = { options: SESSION_OPTIONS, connectionTimeoutMillis: 60_000 };
  const client = new pg.Client({ host, port, user, password, database, ssl, ...settings, ...more });
  if (!ca) refusePlainPassword(client);
  // A lost connection also fails the query in flight, or the next one.
  client.on("error", () => {});
  try {
    await client.connect();
    return client;
  } catch (error) {
    await client.end();
    if (!tls || ca || !/does not support SSL/.test(messageOf(error))) throw error;
    return openClient({ host, port, user, password }, database, more);
  }
}

/** A server that has not shown a known certificate may be anybody, so it never gets the password itself. */
function refusePlainPassword(client: pg.Client): void {
  const { connection } = client;
  if (client.host.startsWith("/")) return;
  connection.prependListener("authenticationCleartextPassword", () => {
    const why = `${client.host} asks for the password in the clear, and no authority is known that vouches for it.`;
    const mend = "Use scram-sha-256 in its pg_hba.conf, or set spec.connection.authoritySecret in its BackupPolicy.";
    connection.stream.destroy(new Refusal("CertificateRefused", `${why} ${mend}`));
  });
}

/** Runs one statement about the whole server. */
export function queryServer<Row>(endpoint: Endpoint, sql: string, values?: unknown[]): Promise<Row[]> {
  return withSession(endpoint, "postgres", (query) => query<Row>(sql, values));
}

export function namesOf(rows: readonly { name: string }[]): string[] {
  return rows.map(({ name }) => name);
}

export function described({ name, database }: { name: string; database: string }): string {
  return `${name} of database ${JSON.stringify(database)}`;
}

export async function databaseNames(endpoint: Endpoint): Promise<string[]> {
  const sql = "SELECT datname FROM pg_database WHERE datallowconn AND datname <> 'template0' AND datconnlimit <> -2";
  return (await queryServer<{ datname: string }>(endpoint, sql)).map((row) => row.datname).sort();
}

/** Visits every database that takes connections, and joins the lists. */
export async function inEachDatabase<T>(
  endpoint: Endpoint,
  visit: (query: Query, database: string) => Promise<T[]>,
): Promise<T[]> {
  const lists: T[][] = [];
  for (const database of await databaseNames(endpoint)) {
    const visitAsItIs = async (query: Query): Promise<T[]> => {
      await query(ALLOW_ANY_BYTES);
      return visit(query, database);
    };
    lists.push(await withSession(endpoint, database, visitAsItIs));
  }
  return lists.flat();
}

/** For PostgreSQL's own programs. On a command line a password would show, and a database's name would be parsed. */
export function clientEnv(
  { host, port, user, password, tls }: Endpoint,
  database = "postgres",
): Record<string, string> {
  return {
    PGHOST: host,
    PGPORT: String(port),
    PGUSER: user,
    PGPASSWORD: password ?? "",
    PGDATABASE: database,
    PGOPTIONS: UNRESTRICTED,
    ...(tls?.caFile ? { PGSSLMODE: "verify-ca", PGSSLROOTCERT: tls.caFile } : { PGREQUIREAUTH: "!password" }),
  };
}

/** `clientEnv` for a program that opens a replication connection. */
export async function replicationEnv(server: Endpoint, context: AgentContext): Promise<Record<string, string>> {
  if (!server.replication) return clientEnv(server);
  const { user, password, certFile, keyFile } = server.replication;
  return {
    ...clientEnv({ ...server, user, password: password && (await context.readSecret(password)) }),
    ...(certFile && keyFile && { PGSSLCERT: certFile, PGSSLKEY: keyFile }),
  };
}
