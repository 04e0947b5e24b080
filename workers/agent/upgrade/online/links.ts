import type pg from "pg";
import { ALLOW_ANY_BYTES, type Endpoint, openClient, type Query } from "../../engines/postgres/session.ts";

export const APPLICATION = "refloat-upgrade";

/** Under these, both servers write a value as the same text, and read that back as the same value. */
export const VALUE_SETTINGS = {
  array_nulls: "on",
  lc_monetary: "C",
  TimeZone: "UTC",
  DateStyle: "ISO",
  IntervalStyle: "postgres",
  extra_float_digits: "3",
  bytea_output: "hex",
  xmloption: "content",
};
/** Those that a version lacks are left out. */
const SETTINGS = {
  ...VALUE_SETTINGS,
  quote_all_identifiers: "on",
  standard_conforming_strings: "on",
  session_replication_role: "replica",
  default_transaction_isolation: "read committed",
  synchronous_commit: "local",
  max_parallel_workers_per_gather: "0",
  jit: "off",
  idle_session_timeout: "0",
  transaction_timeout: "0",
  // A relay that has stopped the copy reads nothing meanwhile.
  wal_sender_timeout: "0",
  tcp_user_timeout: "0",
  // The session of a task that has vanished must end, since its slot and its locks go with it.
  client_connection_check_interval: "1000",
  tcp_keepalives_idle: "20",
  tcp_keepalives_interval: "5",
  tcp_keepalives_count: "4",
};
const PAIRS = Object.entries(SETTINGS).map(([name, value]) => `('${name}', '${value}')`);
const CONFIGURE = `SELECT set_config(name, value, false) FROM (VALUES ${PAIRS.join(", ")}) s (name, value)
  WHERE current_setting(name, true) IS NOT NULL`;

export interface Link {
  client: pg.Client;
  query: Query;
  close(): void;
}

/** The connections of one attempt. An abort cuts them all, which ends whatever waits on one. */
export class Links {
  readonly signal: AbortSignal;
  readonly #open = new Map<Link, Endpoint>();

  constructor(signal: AbortSignal) {
    this.signal = signal;
    signal.addEventListener("abort", () => this.closeAll());
  }

  async open(endpoint: Endpoint, database: string, more: object = {}): Promise<Link> {
    const client = await openClient(endpoint, database, { application_name: APPLICATION, keepAlive: true, ...more });
    const link: Link = {
      client,
      query: async (sql, values) => (await client.query(sql, values)).rows,
      close: () => {
        this.#open.delete(link);
        client.end().catch(() => {});
        // A walsender that is not read from never sees the goodbye.
        client.connection.stream.destroy();
      },
    };
    this.#open.set(link, endpoint);
    if (this.signal.aborted) link.close();
    await link.query(`${CONFIGURE}; ${ALLOW_ANY_BYTES}`);
    return link;
  }

  async with<T>(endpoint: Endpoint, database: string, use: (link: Link) => Promise<T>, more?: object): Promise<T> {
    const link = await this.open(endpoint, database, more);
    return use(link).finally(link.close);
  }

  /** By default, to every server. */
  closeAll(endpoint?: Endpoint): void {
    for (const [link, to] of this.#open) if (to === (endpoint ?? to)) link.close();
  }
}

export async function onlyRow<Row>({ query }: Link, sql: string, values?: unknown[]): Promise<Row> {
  const [row] = await query<Row>(sql, values);
  if (!row) throw new Error("The server gave no answer.");
  return row;
}
