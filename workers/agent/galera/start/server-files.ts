import {
  accountStatements,
  NO_PASSWORD_AGEING,
  SYSTEM_USERS,
  type SystemUser,
} from "../../../../shared/engines/mysql/system-users.ts";
import { USUAL_IDENTITY } from "../../protocol/member-identity.ts";
import type { Installation } from "../flavours.ts";
import { INCOMPLETE_FILE, LOST_AND_FOUND, WORK_FOLDER } from "./data-folder.ts";
import { encryptingProviderOptions, type TlsMode, tlsPaths } from "./tls-files.ts";

export const SOCKET = "/tmp/mysql.sock";

/** The account for upkeep and state transfers. Its password is new at each start and never leaves the pod. */
export const MEMBER_USER = "refloat_member";

const KEPT_BY_TRANSFER = [
  WORK_FOLDER,
  INCOMPLETE_FILE,
  LOST_AND_FOUND,
  "galera.cache",
  "grastate.dat",
  "gvwstate.dat",
  "sst_in_progress",
  ".sst",
  "sst-xb-tmpdir",
];

export interface ServerSettings {
  installation: Installation;
  dataDir: string;
  clusterName: string;
  name: string;
  address: string;
  memberPassword: string;
  /** The user's own settings. */
  configuration: string;
  tls?: TlsMode;
  identity?: number;
  /** Where Refloat runs the replication channels. */
  replica?: { readOnly: boolean };
}

/** The server's one option file. The last value wins, so the user's settings go before those that Refloat needs. */
export function optionFile(settings: ServerSettings): string {
  const { flavour, provider } = settings.installation;
  const kept = KEPT_BY_TRANSFER.map((name) => `.*/${name.replace(/[.+]/g, "[$&]")}$`);
  const { tls, replica, identity = USUAL_IDENTITY } = settings;
  const client = tlsPaths("client");
  return [
    "[mysqld]",
    ...flavour.defaults,
    ...(tls ? [`ssl_ca=${client.ca}`, `ssl_cert=${client.cert}`, `ssl_key=${client.key}`] : []),
    settings.configuration,
    "[mysqld]",
    `datadir=${settings.dataDir}`,
    `socket=${SOCKET}`,
    "pid_file=/tmp/mysql.pid",
    "port=3306",
    ...flavour.adminSettings(settings.address),
    `server_id=${identity}`,
    ...(replica ? ["loose_skip_slave_start"] : []),
    ...(replica?.readOnly ? ["read_only=ON"] : []),
    "log_bin=binlog",
    "binlog_format=ROW",
    "log_slave_updates=ON",
    "max_allowed_packet=1G",
    "innodb_autoinc_lock_mode=2",
    `wsrep_provider=${provider}`,
    `wsrep_cluster_name=${settings.clusterName}`,
    `wsrep_node_name=${settings.name}`,
    `wsrep_node_address=${settings.address.includes(":") ? `[${settings.address}]` : settings.address}`,
    ...flavour.settings({
      ordinal: Number(settings.name.split("-").at(-1)),
      donorLogin: `${MEMBER_USER}:${settings.memberPassword}`,
      hiddenFolders: [WORK_FOLDER, LOST_AND_FOUND],
      identity,
    }),
    ...(tls === "all" ? [`wsrep_provider_options="${encryptingProviderOptions(settings.configuration)}"`] : []),
    "[sst]",
    ...(tls === "all" ? flavour.transferTls(tlsPaths("cluster")) : []),
    `cpat=${[...kept, ".*[.]pem$", ".*[.]log$", ".*[.]err$"].join("\\|")}`,
    "",
  ].join("\n");
}

/** Run by the server before it lets clients in. Nothing of it is replicated or logged, so it makes no GTIDs. */
export function accountsFile(settings: ServerSettings, passwords: Partial<Record<SystemUser, string>>): string {
  const member = `'${MEMBER_USER}'@'localhost'`;
  const statements = [
    "SET SESSION wsrep_on = OFF",
    "SET SESSION sql_log_bin = 0",
    ...SYSTEM_USERS.flatMap((user) => (passwords[user] ? accountStatements(user, passwords[user]) : [])),
    `CREATE USER IF NOT EXISTS ${member} IDENTIFIED BY '${settings.memberPassword}'`,
    `ALTER USER ${member} IDENTIFIED BY '${settings.memberPassword}' ${NO_PASSWORD_AGEING}`,
    `GRANT ALL ON *.* TO ${member} WITH GRANT OPTION`,
  ];
  return statements.map((statement) => `${statement};\n`).join("");
}
