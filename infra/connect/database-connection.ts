import { type Connection, type ConnectionOptions, createConnection } from "mysql2/promise";
import pg from "pg";
import { withTlsIfRequired } from "../../shared/engines/mysql/secure-transport.ts";
import type { Login } from "./database-login.ts";

// With both drivers, a server that stops while the connection is idle fails the next query, and not the process.

export async function connectMysql(login: Login, options: ConnectionOptions = {}): Promise<Connection> {
  const connection = await withTlsIfRequired((tls) =>
    createConnection({
      ...login,
      ...tls,
      charset: "utf8mb4",
      allowPublicKeyRetrieval: true,
      multipleStatements: true,
      ...options,
    }),
  );
  return connection.on("error", () => {});
}

export async function connectPostgres(login: Login, database = "postgres"): Promise<pg.Client> {
  const client = new pg.Client({ ...login, database, ssl: false, connectionTimeoutMillis: 10_000 });
  await client.on("error", () => {}).connect();
  return client;
}
