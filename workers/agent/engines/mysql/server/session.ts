import type { X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import type { Connection as CoreConnection } from "mysql2";
import { type Connection, type ConnectionOptions, createConnection } from "mysql2/promise";
import { codeOf, messageOf, Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import { type Access, type Address, showKey } from "../../access.ts";

export type Row = Record<string, string | null>;

export const ADMINISTRATOR = "root";

/** For quick questions to a live server, which may be stuck on a lock or a full disk. */
export const QUERY_TIMEOUT_MS = 15_000;

const BINARY_CHARSET = 63;
const NO_TLS = "HANDSHAKE_NO_SSL_SUPPORT";
const NAME_AUTHORITY = "Correct spec.connection.authoritySecret of the BackupPolicy, or the server's certificate.";

const asBytes: ConnectionOptions["typeCast"] = (field) => field.string("latin1");

/** One connection. Every value comes back as text. */
export class Session {
  /** Set on a session with a member of a replicated database. */
  replicated: Access["replicated"];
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

  /** Rows as arrays, with one character for each byte of a value. */
  async cells(sql: string): Promise<(string | null)[][]> {
    const [rows] = await this.connection.query({ sql, rowsAsArray: true, typeCast: asBytes });
    return rows as (string | null)[][];
  }

  /** Sends a statement byte for byte, whatever character set the session has declared. */
  async run(statement: Buffer): Promise<void> {
    // The driver takes on a changed character set before its next query, which this one must not be.
    await this.query("DO 0");
    const { config } = this.connection;
    const { charsetNumber } = config;
    config.charsetNumber = BINARY_CHARSET;
    try {
      await this.connection.query(statement.toString("latin1"));
    } finally {
      config.charsetNumber = charsetNumber;
    }
  }

  /** A query's rows as the server holds them, with one character for each byte. */
  async bytes(sql: string): Promise<Row[]> {
    await this.query("SET character_set_results = binary");
    try {
      const [rows] = await this.connection.query({ sql, typeCast: (field) => field.string("latin1") });
      return rows as Row[];
    } finally {
      await this.query("SET character_set_results = utf8mb4");
    }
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

  /** The server's certificate. Undefined without TLS. */
  get certificate(): X509Certificate | undefined {
    return this.socket instanceof TLSSocket ? this.socket.getPeerX509Certificate() : undefined;
  }

  private get socket(): Socket {
    return (this.connection as unknown as { connection: { stream: Socket } }).connection.stream;
  }

  /** Takes the signed-in socket away from the driver. The session is of no use afterwards. */
  takeSocket(): Socket {
    const stream = this.socket;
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

/** Whether the server itself answered with this error, so that the connection is not what failed. */
export function isServerError(error: unknown): error is Error & { errno: number } {
  return error instanceof Error && "sqlMessage" in error && typeof error.sqlMessage === "string";
}

/**
 * Where an authority is known, the member must show a certificate of it before it is told the password.
 * Without one, it is a server that has no TLS, a local one, or at the end of a tunnel.
 */
export async function connect(
  address: Address,
  access: Access,
  readSecret: ReadSecret,
  more?: Pick<ConnectionOptions, "multipleStatements">,
): Promise<Session> {
  const options = {
    ...more,
    host: address.host,
    port: address.port,
    user: userOf(access),
    password: await readSecret(access.password),
  };
  const ca = await readAuthority(address, access, readSecret);
  const { shown } = address;
  try {
    const session = await (shown && "withoutTls" in shown
      ? // MariaDB only ever asks for a digest, so whoever asks for the password under a key of its own is not it.
        Session.open({ ...options, allowPublicKeyRetrieval: shown.withoutTls === "mysql" })
      : Session.open({ ...options, ssl: { ca, rejectUnauthorized: Boolean(ca) } }).catch((error) => {
          if (ca || codeOf(error) !== NO_TLS) throw error;
          return Session.open(options);
        }));
    session.replicated = access.replicated;
    return session;
  } catch (error) {
    throw refusalOf(error, address, access) ?? error;
  }
}

export function userOf({ replicated }: Access): string {
  return replicated?.user ?? ADMINISTRATOR;
}

/** PEM text, for a member whose authority is known. */
export async function readAuthority(
  { shown }: Address,
  { authority, replicated }: Access,
  readSecret: ReadSecret,
): Promise<string | undefined> {
  if (shown && "unknown" in shown)
    throw shown.lasting ? new Refusal("CertificateRefused", shown.unknown) : new Error(shown.unknown);
  if (shown && "authority" in shown) return shown.authority;
  const pem = authority && (await readSecret(authority));
  if (pem || !authority) return pem;
  const why = `The members' certificates cannot be checked, since there is no ${showKey(authority)}.`;
  const mend = replicated ? NAME_AUTHORITY : "The cluster's status tells what keeps it from being written.";
  throw new Refusal("CertificateRefused", `${why} ${mend}`);
}

function refusalOf(error: unknown, { host, name, shown }: Address, access: Access): Refusal | undefined {
  const { password, authority } = access;
  const code = codeOf(error);
  if (code === "ER_HOST_NOT_PRIVILEGED") {
    const mend = "Make an account for host '%', and name it in spec.connection of the BackupPolicy.";
    return new Refusal("AccessDenied", `The database lets no account sign in from another pod. ${mend}`);
  }
  if (code === "ER_ACCESS_DENIED_ERROR") {
    const why = `The database refused the password in ${showKey(password)}.`;
    return new Refusal(
      "AccessDenied",
      `${why} Put ${userOf(access)}'s password there${access.replicated ? ", and see that the account may sign in from other pods" : ""}.`,
    );
  }
  // The driver has the same code for a connection that broke during the handshake.
  const isUntrusted = code === "HANDSHAKE_SSL_ERROR" && /certificate/i.test(messageOf(error));
  if (code !== NO_TLS && !isUntrusted) return undefined;
  const cause = messageOf(error).replace(/;.*/s, "");
  if (shown) {
    const fault = /expired/.test(cause)
      ? `The certificate of ${name} has expired, so it was not sent the password. Give it a new one.`
      : `Whatever answers at ${host} lacks the certificate that pod ${name} showed (${cause}), so it was not sent the password.`;
    return new Refusal("CertificateRefused", fault);
  }
  if (!authority) return undefined;
  const fault = isUntrusted
    ? `shows a certificate that ${showKey(authority)} does not vouch for (${cause})`
    : "offers no TLS, though its database has certificates";
  const mend = access.replicated
    ? NAME_AUTHORITY
    : "Keep a valid certificate in the cluster's TLS Secrets, and none in spec.pxc.configuration.";
  return new Refusal("CertificateRefused", `${host} ${fault}, so it was not sent the password. ${mend}`);
}
