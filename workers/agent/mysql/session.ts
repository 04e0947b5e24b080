import type { Socket } from "node:net";
import type { Connection as CoreConnection } from "mysql2";
import { type Connection, type ConnectionOptions, createConnection } from "mysql2/promise";
import { codeOf, Refusal } from "../../../shared/errors.ts";
import type { ReadSecret, SecretRef } from "../../../shared/secret-ref.ts";

export interface Address {
  host: string;
  port: number;
}

/** How a task reaches a running database as its administrator. */
export interface Access {
  members: Address[];
  password: SecretRef;
}

export type Row = Record<string, string | null>;

export const ADMINISTRATOR = "root";

/** For quick questions to a live server, which may be stuck on a lock or a full disk. */
export const QUERY_TIMEOUT_MS = 15_000;

/** One connection. Every value comes back as text. */
export class Session {
  private readonly connection: Connection;

  private constructor(connection: Connection) {
    this.connection = connection;
    // The query in flight, or the next one, reports a lost connection.
    connection.on("error", () => {});
  }

  static async open(options: ConnectionOptions): Promise<Session> {
    const typeCast: ConnectionOptions["typeCast"] = (field) => field.string("utf8");
    return new Session(
      await createConnection({
        user: ADMINISTRATOR,
        connectTimeout: 10_000,
        enableKeepAlive: true,
        allowPublicKeyRetrieval: true,
        typeCast,
        ...options,
      }),
    );
  }

  async query<T = Row>(sql: string, values: unknown[] = [], timeout?: number): Promise<T[]> {
    const [rows] = await this.connection.query({ sql, values, timeout });
    return Array.isArray(rows) ? (rows as T[]) : [];
  }

  /** The first column of the first row. */
  async value(sql: string, values: unknown[] = [], timeout?: number): Promise<string> {
    const [row] = await this.query(sql, values, timeout);
    return Object.values(row ?? {})[0] ?? "";
  }

  /** Holds no other row, however many follow. A statement that is no query gives an empty row. */
  firstRow(sql: string): Promise<(string | null)[] | undefined> {
    const core = (this.connection as unknown as { connection: CoreConnection }).connection;
    return new Promise((resolve, reject) => {
      core.once("error", reject);
      core
        .query({ sql, rowsAsArray: true })
        .on("result", (row) => resolve(Array.isArray(row) ? row : []))
        .on("error", reject)
        .on("end", () => resolve(undefined));
    });
  }

  /** The named global variables or status counters. Those that the server lacks are left out. */
  async globals(
    what: "VARIABLES" | "STATUS",
    names: readonly string[],
    timeout?: number,
  ): Promise<Record<string, string>> {
    const rows = await this.query<{ Variable_name: string; Value: string }>(
      `SHOW GLOBAL ${what} WHERE Variable_name IN (?)`,
      [names],
      timeout,
    );
    return Object.fromEntries(rows.map((row) => [row.Variable_name.toLowerCase(), row.Value]));
  }

  /** Takes the signed-in socket away from the driver. The session is of no use afterwards. */
  takeSocket(): Socket {
    const { stream } = (this.connection as unknown as { connection: { stream: Socket } }).connection;
    stream.removeAllListeners("data");
    stream.pause();
    return stream;
  }

  close(): void {
    this.connection.end().catch(() => {});
  }

  /** Drops the connection even while a query runs. */
  destroy(): void {
    this.takeSocket().destroy();
  }
}

/** The server answered with it, so the connection is not what failed. */
export function isServerError(error: unknown): error is Error & { errno: number } {
  return error instanceof Error && "sqlMessage" in error && typeof error.sqlMessage === "string";
}

/** Connects with TLS where the server offers it. Members' certificates are self-signed, so they are not checked. */
export async function connect(address: Address, access: Access, readSecret: ReadSecret): Promise<Session> {
  const options = { host: address.host, port: address.port, password: await readSecret(access.password) };
  try {
    return await Session.open({ ...options, ssl: { rejectUnauthorized: false } }).catch((error) => {
      if (codeOf(error) !== "HANDSHAKE_NO_SSL_SUPPORT") throw error;
      return Session.open(options);
    });
  } catch (error) {
    if (codeOf(error) !== "ER_ACCESS_DENIED_ERROR") throw error;
    const { secretName, secretKey } = access.password;
    throw new Refusal(
      "AccessDenied",
      `The database refused the password in key "${secretKey}" of Secret "${secretName}". Put ${ADMINISTRATOR}'s password there.`,
    );
  }
}
