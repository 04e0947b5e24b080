import { OPTION_MODIFIERS, optionLines } from "../../../shared/engines/mysql/option-file.ts";
import { Refusal } from "../../../shared/errors.ts";

/** Backups, the binlog archive and restores depend on these. */
const REQUIRED: Record<string, string> = {
  gtid_mode: "ON",
  enforce_gtid_consistency: "ON",
  binlog_format: "ROW",
  log_bin: "binlog",
  mysqlx: "OFF",
  secure_file_priv: "NULL",
};

const DEFAULTS = [
  "--server-id=1",
  "--character-set-server=utf8mb4",
  "--max-allowed-packet=1G",
  "--innodb-buffer-pool-size=128M",
  "--innodb-redo-log-capacity=128M",
  "--innodb-log-buffer-size=16M",
  "--innodb-buffer-pool-dump-at-shutdown=OFF",
  "--innodb-buffer-pool-load-at-startup=OFF",
  "--performance-schema-digests-size=1000",
  "--performance-schema-events-statements-history-long-size=100",
  "--skip-name-resolve",
  // Restored data may have accounts that need this plugin, and the init file would stop at the first.
  "--loose-mysql-native-password=ON",
];

/** An option with one of these words in its name picks a program, a plugin, a path, a user or an address. */
const HOST_WORDS =
  /(^|_)(\w*dir|directory|directories|\w*path|file|filename|tmpdir|plugin|component|keyring|socket|port|address|user|chroot|defaults|ssl|mysqlx|telemetry|replication)(_|$)/;
/** Such options by their whole name, and those that would keep the server from running as a member. */
const HOST_OPTIONS =
  /^(log_bin|log_bin_index|log_error|log_error_services|log_isam|log_tc|relay_log|relay_log_index|language|debug|gdb|daemonize|initialize\w*|networking|grant_tables|help|version|validate_config|allow_suspicious_udfs|symbolic_links)$/;
const HARMLESS = /^(innodb_file_per_table|innodb_log_file_size|max_user_connections)$/;
const GALERA = /^(wsrep|pxc)_/;

export interface MysqlOptions {
  args: string[];
  /** Galera's options and other programs' sections, which a lone MySQL server does not take. */
  ignored: string[];
}

/**
 * Turns `spec.pxc.configuration` into arguments. mysqld never reads the text itself,
 * so it cannot find an option in it that this check did not see.
 */
export function mysqlOptions(configuration = ""): MysqlOptions {
  const chosen: string[] = [];
  const ignored: string[] = [];
  for (const { number, section, forServer, isHeader, option } of optionLines(configuration)) {
    const isRead = forServer && !section.startsWith("mariadb");
    if (isHeader && !isRead) ignored.push(`[${section}]`);
    if (isHeader || !isRead) continue;
    if (!option)
      throw refuse(`line ${number} is not a [section] or "name = value", and includes are not read. Mend or remove it`);
    const { name, value } = option;
    const bare = name.replace(OPTION_MODIFIERS, "");
    if (GALERA.test(bare)) ignored.push(name);
    else if (isAllowed(name, bare, value)) chosen.push(value === undefined ? `--${name}` : `--${name}=${value}`);
  }
  const required = Object.entries(REQUIRED).map(([name, value]) => `--${name}=${value}`);
  return { args: [...DEFAULTS, ...chosen, ...required], ignored };
}

/** False for an option that only repeats a required one. */
function isAllowed(name: string, bare: string, value: string | undefined): boolean {
  if (Object.hasOwn(REQUIRED, bare)) {
    if (name === bare && value?.toUpperCase() === REQUIRED[bare]?.toUpperCase()) return false;
    throw refuse(`"${name}" cannot be changed, because Refloat needs ${bare}=${REQUIRED[bare]}. Remove it`);
  }
  const namesPath = value?.includes("/") && !/^(default_time_zone|init_connect)$/.test(bare);
  if (namesPath || HOST_OPTIONS.test(bare) || (HOST_WORDS.test(bare) && !HARMLESS.test(bare))) {
    throw refuse(
      `"${name}" is not allowed on the local platform, where an object may not choose programs, plugins, paths, users or addresses on the host. Remove it`,
    );
  }
  return true;
}

function refuse(fault: string): Refusal {
  return new Refusal("ConfigurationRefused", `spec.pxc.configuration: ${fault}.`);
}
