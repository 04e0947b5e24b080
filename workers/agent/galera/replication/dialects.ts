import { sqlText } from "../../../../shared/engines/mysql/system-users.ts";
import type { Row } from "../../engines/mysql/server/session.ts";
import type { Channel, Source } from "../../protocol/member-settings.ts";
import type { Vendor } from "../flavours.ts";

/** A channel as the server shows it. */
export interface ChannelState {
  name: string;
  receiving: boolean;
  applying: boolean;
  receiveError?: string;
  applyError?: string;
}

/** The statements for replication, which the two families spell differently. */
export interface Dialect {
  list: string;
  state(row: Row): ChannelState;
  create(channel: Channel, offer: Offer): string;
  start(name: string): string;
  remove(name: string): string[];
}

export const REPLICATION_USER = "replication";

function options(word: "MASTER" | "SOURCE", channel: Channel, { source, password, tls }: Offer): string {
  const values = {
    HOST: sqlText(source.host),
    PORT: source.port,
    USER: sqlText(REPLICATION_USER),
    PASSWORD: sqlText(password),
    CONNECT_RETRY: channel.sourceConnectRetry,
    SSL: Number(tls),
    SSL_CA: sqlText(channel.ssl ? (channel.ca ?? "") : ""),
    SSL_VERIFY_SERVER_CERT: Number(channel.ssl && !channel.sslSkipVerify),
  };
  return Object.entries(values)
    .map(([name, value]) => `${word}_${name} = ${value}`)
    .join(", ");
}

function stateOf(row: Row, name: string | null | undefined, word: "Slave" | "Replica"): ChannelState {
  return {
    name: (name ?? "").toLowerCase(),
    receiving: row[`${word}_IO_Running`] === "Yes",
    applying: row[`${word}_SQL_Running`] === "Yes",
    receiveError: row.Last_IO_Error || undefined,
    applyError: row.Last_SQL_Error || undefined,
  };
}

export const DIALECTS: Record<Vendor, Dialect> = {
  mariadb: {
    list: "SHOW ALL SLAVES STATUS",
    state: (row) => stateOf(row, row.Connection_name, "Slave"),
    create: (channel, offer) =>
      `CHANGE MASTER ${sqlText(channel.name)} TO ${options("MASTER", channel, offer)}, MASTER_USE_GTID = slave_pos`,
    start: (name) => `START SLAVE ${sqlText(name)}`,
    remove: (name) => [`STOP SLAVE ${sqlText(name)}`, `RESET SLAVE ${sqlText(name)} ALL`],
  },
  mysql: {
    list: "SHOW REPLICA STATUS",
    state: (row) => stateOf(row, row.Channel_Name, "Replica"),
    create: (channel, offer) =>
      `CHANGE REPLICATION SOURCE TO ${options("SOURCE", channel, offer)}, SOURCE_RETRY_COUNT = ${channel.sourceRetryCount}, SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1 FOR CHANNEL ${sqlText(channel.name)}`,
    start: (name) => `START REPLICA FOR CHANNEL ${sqlText(name)}`,
    remove: (name) => [`STOP REPLICA FOR CHANNEL ${sqlText(name)}`, `RESET REPLICA ALL FOR CHANNEL ${sqlText(name)}`],
  },
};

/** A source that serves, and how to sign in to it. */
export interface Offer {
  source: Source;
  password: string;
  tls: boolean;
  /** Its Galera UUID. */
  history?: string;
  /** MariaDB: the GTID domain that it writes, and all that it has. */
  domain?: string;
  position?: string;
}
