import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { ADMIN_PORT } from "./report.ts";

/** All that differs between the Galera servers. */
export interface Flavour {
  server: string;
  /** The places where packages put the Galera library. */
  providers: string[];
  initialise(dataDir: string): { program: string; args: string[] };
  /** The server needs a data folder of its own before it can receive another member's. */
  initialiseBeforeJoining: boolean;
  /** What the member's own account needs, to give a state transfer. */
  donorPrivileges: string;
  adminSettings(address: string): string[];
  /** Settings that the user's own may replace. */
  defaults: string[];
  settings(member: { ordinal: number; donorLogin: string; hiddenFolders: string[] }): string[];
}

/** Replicated transactions carry this GTID domain on every member. Each has another for its local writes. */
export const CLUSTER_DOMAIN = 1;
const FIRST_LOCAL_DOMAIN = 100;

export const MARIADB: Flavour = {
  server: "mariadbd",
  providers: [
    "/usr/lib/galera/libgalera_smm.so",
    "/usr/lib64/galera-4/libgalera_smm.so",
    "/usr/lib64/galera/libgalera_smm.so",
  ],
  initialise: (dataDir) => ({
    program: "mariadb-install-db",
    args: ["--no-defaults", `--datadir=${dataDir}`, "--skip-test-db", "--skip-name-resolve"],
  }),
  initialiseBeforeJoining: false,
  donorPrivileges: "RELOAD, PROCESS, LOCK TABLES, BINLOG MONITOR, REPLICA MONITOR",
  adminSettings: () => [`extra_port=${ADMIN_PORT}`],
  // MySQL's defaults. With MariaDB's own, a power cut loses commits and binlogs fill the volume.
  defaults: ["sync_binlog=1", "binlog_expire_logs_seconds=2592000", "extra_max_connections=10"],
  settings: ({ ordinal, donorLogin, hiddenFolders }) => [
    "wsrep_on=ON",
    "wsrep_sst_method=mariabackup",
    `wsrep_sst_auth=${donorLogin}`,
    "wsrep_gtid_mode=ON",
    `wsrep_gtid_domain_id=${CLUSTER_DOMAIN}`,
    `gtid_domain_id=${FIRST_LOCAL_DOMAIN + ordinal}`,
    ...hiddenFolders.map((name) => `ignore_db_dirs=${name}`),
  ],
};

/**
 * From docs.percona.com/percona-xtradb-cluster/8.4: configure-nodes.html (the library, node settings) and
 * xtrabackup-sst.html; and /8.0/upgrade-guide.html (traffic encryption). The server makes its own donor account.
 */
export const PERCONA: Flavour = {
  server: "mysqld",
  providers: ["/usr/lib64/galera4/libgalera_smm.so", "/usr/lib/galera4/libgalera_smm.so"],
  initialise: (dataDir) => ({
    program: "mysqld",
    args: ["--no-defaults", "--initialize-insecure", `--datadir=${dataDir}`],
  }),
  initialiseBeforeJoining: true,
  donorPrivileges: "USAGE",
  adminSettings: (address) => [`admin_address=${address}`, `admin_port=${ADMIN_PORT}`],
  // ENFORCING, which differs only in its check of explicit locks, denies the GET_LOCK that a backup takes.
  defaults: ["pxc_strict_mode=MASTER"],
  settings: () => [
    "wsrep_sst_method=xtrabackup-v2",
    "gtid_mode=ON",
    "enforce_gtid_consistency=ON",
    // Encryption needs one certificate on all members, and each would make its own.
    "pxc_encrypt_cluster_traffic=OFF",
    "pxc_maint_transition_period=0",
    "mysqlx_socket=/tmp/mysqlx.sock",
  ],
};

export interface Installation {
  flavour: Flavour;
  /** The full paths of the server and of the Galera library. */
  server: string;
  provider: string;
}

export function findInstallation(path: string, exists: (file: string) => boolean = existsSync): Installation {
  const folders = [...path.split(delimiter), "/usr/sbin"];
  // MariaDB goes first, since it also installs a `mysqld`.
  for (const flavour of [MARIADB, PERCONA]) {
    const server = folders.map((folder) => join(folder, flavour.server)).find((file) => exists(file));
    const provider = flavour.providers.find((file) => exists(file));
    if (server && provider) return { flavour, server, provider };
  }
  throw new Refusal(
    "ProgramMissing",
    "The image has no MariaDB or Percona XtraDB Cluster server with a Galera library. Set spec.pxc.image to one that has.",
  );
}
