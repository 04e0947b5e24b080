import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { localDomain, USUAL_IDENTITY } from "../protocol/member-identity.ts";
import { ADMIN_PORT } from "../protocol/member-report.ts";
import type { Bundle } from "../protocol/member-settings.ts";

export type Vendor = "mariadb" | "mysql";

/** All that differs between the Galera servers. */
export interface Flavour {
  vendor: Vendor;
  server: string;
  /** The places where packages put the Galera library. */
  providers: string[];
  initialise(dataDir: string): { program: string; args: string[] };
  /** The image's own option file, whose settings come before the user's. */
  imageFile?: string;
  /** Has the server read its certificates for clients again. */
  reloadTls: string;
  /** The `[sst]` settings for a transfer in which each side checks the other's certificate, but not its name. */
  transferTls(paths: Bundle): string[];
  adminSettings(address: string): string[];
  /** Settings that the user's own may replace. */
  defaults: string[];
  settings(member: { ordinal: number; donorLogin: string; hiddenFolders: string[]; identity?: number }): string[];
}

export const MARIADB: Flavour = {
  vendor: "mariadb",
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
  reloadTls: "FLUSH LOCAL SSL",
  transferTls: ({ ca, cert, key }) => ["encrypt=4", "ssl-mode=REQUIRED", `tca=${ca}`, `tcert=${cert}`, `tkey=${key}`],
  adminSettings: () => [`extra_port=${ADMIN_PORT}`],
  // The first two are MySQL's defaults. With MariaDB's own, a power cut loses commits and binlogs fill the volume.
  defaults: ["sync_binlog=1", "binlog_expire_logs_seconds=2592000", "extra_max_connections=10", "skip_name_resolve"],
  settings: ({ ordinal, donorLogin, hiddenFolders, identity = USUAL_IDENTITY }) => [
    "wsrep_on=ON",
    "wsrep_sst_method=mariabackup",
    `wsrep_sst_auth=${donorLogin}`,
    "wsrep_gtid_mode=ON",
    `wsrep_gtid_domain_id=${identity}`,
    `gtid_domain_id=${localDomain(identity, ordinal)}`,
    ...hiddenFolders.map((name) => `ignore_db_dirs=${name}`),
  ],
};

/**
 * From docs.percona.com/percona-xtradb-cluster/8.4: configure-nodes.html (the library, node settings) and
 * xtrabackup-sst.html; and /8.0/upgrade-guide.html (traffic encryption). The server makes its own donor account.
 */
export const PERCONA: Flavour = {
  vendor: "mysql",
  server: "mysqld",
  providers: ["/usr/lib64/galera4/libgalera_smm.so", "/usr/lib/galera4/libgalera_smm.so"],
  initialise: (dataDir) => ({
    program: "mysqld",
    args: ["--no-defaults", "--initialize-insecure", `--datadir=${dataDir}`],
  }),
  imageFile: "/etc/mysql/node.cnf",
  reloadTls: "ALTER INSTANCE RELOAD TLS",
  transferTls: ({ ca, cert, key }) => ["encrypt=4", `ssl-ca=${ca}`, `ssl-cert=${cert}`, `ssl-key=${key}`],
  adminSettings: (address) => [`admin_address=${address}`, `admin_port=${ADMIN_PORT}`],
  defaults: [
    "pxc_strict_mode=ENFORCING",
    // Channels are kept in tables, so a state transfer or a restore would otherwise bring along running ones.
    "loose_skip_replica_start",
    // 8.4 has it off, and then stops at the first older account in the init file.
    "loose_mysql_native_password=ON",
    "loose_innodb_buffer_pool_in_core_file=OFF",
    // Names are resolved, since accounts may be for hosts by name. This is the warning for an address without one.
    "log_error_suppression_list=MY-010055",
  ],
  settings: () => [
    "wsrep_sst_method=xtrabackup-v2",
    "gtid_mode=ON",
    "enforce_gtid_consistency=ON",
    // When on, this uses the clients' certificate, or one that each member makes. Refloat sets Galera's TLS itself.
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
