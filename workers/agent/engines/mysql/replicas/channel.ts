import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { LITERAL_MODE } from "../../../../../shared/engines/mysql/system-users.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import { isMariadb } from "../server/roles.ts";
import type { Row, Session } from "../server/session.ts";

/** How a replica reaches its primary, by the option's name in CHANGE REPLICATION SOURCE, without `SOURCE_`. */
export interface Channel {
  name: string;
  options: Record<string, string | number>;
}

const TEXTS = ["HOST", "USER", "PASSWORD", "SSL_CA", "SSL_CAPATH", "SSL_CERT", "SSL_CIPHER", "SSL_KEY"];

const MYSQL_CHANNELS = `SELECT Channel_name AS name, Host AS HOST, User_name AS USER, User_password AS PASSWORD, Port AS PORT,
  Connect_retry AS CONNECT_RETRY, Enabled_ssl AS \`SSL\`, Ssl_ca AS SSL_CA, Ssl_capath AS SSL_CAPATH, Ssl_cert AS SSL_CERT,
  Ssl_cipher AS SSL_CIPHER, Ssl_key AS SSL_KEY, Ssl_verify_server_cert AS SSL_VERIFY_SERVER_CERT, Sql_delay AS DELAY,
  Retry_count AS RETRY_COUNT
  FROM mysql.slave_master_info LEFT JOIN mysql.slave_relay_log_info USING (Channel_name) WHERE Host <> ''`;

/** The lines of MariaDB's master.info, after its count and its position. */
const MARIADB_LINES = [
  "HOST",
  "USER",
  "PASSWORD",
  "PORT",
  "CONNECT_RETRY",
  "SSL",
  "SSL_CA",
  "SSL_CAPATH",
  "SSL_CERT",
  "SSL_CIPHER",
  "SSL_KEY",
  "SSL_VERIFY_SERVER_CERT",
];

/** MySQL has them in tables, so only a running server tells. */
export async function readChannels(dataDir: string, session: Session | undefined): Promise<Channel[]> {
  const channels: Channel[] = [];
  for (const file of await readdir(dataDir)) {
    const [found, name = ""] = /^master(?:-(.+))?\.info$/.exec(file) ?? [];
    if (!found) continue;
    const lines = (await readFile(join(dataDir, file), "utf8")).split("\n").slice(3);
    const delay = (await readIfPresent(join(dataDir, file.replace("master", "relay-log"))))?.split("\n")[5];
    channels.push(
      channelOf({
        name,
        DELAY: delay ?? null,
        ...Object.fromEntries(MARIADB_LINES.map((option, at) => [option, lines[at] ?? null])),
      }),
    );
  }
  if (session && !(await isMariadb(session))) channels.push(...(await session.query(MYSQL_CHANNELS)).map(channelOf));
  return channels.filter(({ options }) => options.HOST);
}

/** Has a server that stands where its primary's binlogs begin follow them from there. */
export async function createChannel(session: Session, { name, options }: Channel): Promise<void> {
  const mariadb = await isMariadb(session);
  const list = Object.keys(options)
    .map((option) => `${mariadb ? "MASTER" : "SOURCE"}_${option} = ?`)
    .join(", ");
  for (const statement of LITERAL_MODE) await session.query(statement);
  if (mariadb) {
    await session.query(`CHANGE MASTER ? TO ${list}, MASTER_USE_GTID = slave_pos`, [name, ...Object.values(options)]);
    return;
  }
  const byGtid = Number((await session.value("SELECT @@global.gtid_mode")) === "ON");
  const rest = `SOURCE_AUTO_POSITION = ${byGtid}, GET_SOURCE_PUBLIC_KEY = 1 FOR CHANNEL ?`;
  await session.query(`CHANGE REPLICATION SOURCE TO ${list}, ${rest}`, [...Object.values(options), name]);
}

function channelOf({ name, ...row }: Row): Channel {
  const given = Object.entries(row).filter(([, value]) => value);
  return {
    name: name ?? "",
    options: Object.fromEntries(
      given.map(([option, value]) => [option, TEXTS.includes(option) ? `${value}` : Number(value)]),
    ),
  };
}
