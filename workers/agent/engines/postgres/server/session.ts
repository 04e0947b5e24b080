import type { Socket } from "node:net";
import type pg from "pg";
import { codeOf, messageOf, Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import { type Access, type Address, showKey } from "../../access.ts";
import { ALLOW_ANY_BYTES, type Endpoint, LOGIN_REFUSED, openClient, type Query, UNRESTRICTED } from "../session.ts";
import { Replication } from "./replication.ts";

const CONNECT_TIMEOUT_MS = 10_000;
/** For quick questions to a live server, which may be stuck on a lock or a full disk. */
const QUERY_TIMEOUT_MS = 15_000;

/** One connection to a member, as Refloat's account. */
export class Session {
  readonly address: Address;
  readonly endpoint: Endpoint;
  readonly #client: pg.Client;

  private constructor(address: Address, endpoint: Endpoint, client: pg.Client) {
    this.address = address;
    this.endpoint = endpoint;
    this.#client = client;
  }

  static async open(address: Address, access: Access, readSecret: ReadSecret): Promise<Session> {
    const { password, authority, replicated } = access;
    const ca = authority && (await readSecret(authority));
    if (authority && !ca)
      throw new Refusal(
        "CertificateRefused",
        `The members' certificates cannot be checked, since there is no ${showKey(authority)}. ${NAME_AUTHORITY}`,
      );
    const endpoint = {
      ...address,
      user: replicated?.user ?? "postgres",
      password: await readSecret(password),
      tls: { ca },
    };
    try {
      return new Session(address, endpoint, await connectTo(endpoint, "postgres"));
    } catch (error) {
      if (LOGIN_REFUSED.includes(codeOf(error) ?? "")) {
        const mend = `Put ${endpoint.user}'s password in ${showKey(password)}, and let it sign in from other pods in pg_hba.conf.`;
        throw new Refusal("AccessDenied", `PostgreSQL refused the login: ${messageOf(error)}. ${mend}`);
      }
      if (!authority || !/certificate|support SSL/i.test(messageOf(error))) throw error;
      const why = `${address.host} shows no certificate that ${showKey(authority)} vouches for (${messageOf(error)})`;
      throw new Refusal("CertificateRefused", `${why}, so it was not sent the password. ${NAME_AUTHORITY}`);
    }
  }

  readonly query: Query = async (text, values) =>
    (await this.#client.query({ text, values, query_timeout: QUERY_TIMEOUT_MS } as pg.QueryConfig)).rows;

  async row<Row>(sql: string, values?: unknown[]): Promise<Row> {
    const [row] = await this.query<Row>(sql, values);
    if (!row) throw new Error("The server gave no answer");
    return row;
  }

  /** For a statement that takes as long as the server needs. */
  async run(sql: string): Promise<void> {
    await this.#client.query(sql);
  }

  /** Briefly, so that nothing of Refloat's keeps a database from being dropped or renamed. */
  async inDatabase<T>(database: string, use: (query: Query) => Promise<T>): Promise<T> {
    const other = new Session(this.address, this.endpoint, await connectTo(this.endpoint, database));
    try {
      await other.query(ALLOW_ANY_BYTES);
      return await use(other.query);
    } finally {
      other.close();
    }
  }

  /** It names a database, so the ordinary lines of pg_hba.conf let it in. Most images have none for replication. */
  async replication(): Promise<Replication> {
    const more = { replication: "database", options: `${UNRESTRICTED} -c wal_sender_timeout=120s` };
    try {
      return new Replication((await connectTo(this.endpoint, "postgres", more)).connection.stream as Socket);
    } catch (error) {
      if (!/max_wal_senders/.test(messageOf(error))) throw error;
      throw new Refusal(
        "NoReplicationConnection",
        `PostgreSQL has no replication connection to spare: ${messageOf(error)}. Raise max_wal_senders.`,
      );
    }
  }

  /** Drops the connection even while a query runs. */
  close(): void {
    this.#client.end().catch(() => {});
  }
}

const NAME_AUTHORITY = "Correct spec.connection.authoritySecret of the BackupPolicy, or the server's certificate.";

function connectTo(endpoint: Endpoint, database: string, more: object = {}): Promise<pg.Client> {
  return openClient(endpoint, database, {
    application_name: "refloat",
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    ...more,
  });
}
