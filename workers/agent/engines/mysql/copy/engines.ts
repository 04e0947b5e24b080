import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Installation, seriesOf } from "../server/installation.ts";
import { cloneEngine } from "./clone.ts";
import type { Engine } from "./engine.ts";
import { mariadbBackupTls, xtrabackupTls } from "./tls-options.ts";
import { type Unrestorable, xbstreamEngine } from "./xbstream.ts";

/** A backup holds no keys, and a restore prepares and starts its copy without any. */
const ENCRYPTED = {
  reason: "EncryptedData",
  problem: "A restore has no keys, so it could not open data that is encrypted at rest",
};

/** Only --copy-back and --move-back put these in their places. */
const EXTERNAL = {
  reason: "ExternalTablespace",
  problem: "A restore brings back only the data folder, and these files are outside it",
  mend: "Move their tables into the data folder.",
};

const MARIADB_UNRESTORABLE: Unrestorable[] = [
  {
    ...ENCRYPTED,
    query: `SELECT CONCAT('plugin ', plugin_name) AS name FROM information_schema.plugins
            WHERE plugin_type = 'ENCRYPTION' AND plugin_status = 'ACTIVE'`,
    mend: "Decrypt the tables and logs, then remove the plugin from the server's configuration.",
  },
  {
    ...EXTERNAL,
    query: `SELECT filename AS name FROM information_schema.innodb_sys_tablespaces
            WHERE filename LIKE '/%' AND LOCATE(@@datadir, filename) <> 1`,
  },
];

const PERCONA_UNRESTORABLE: Unrestorable[] = [
  {
    ...ENCRYPTED,
    query: "SELECT name FROM information_schema.innodb_tablespaces WHERE encryption = 'Y'",
    mend: "Decrypt each with ALTER TABLE or ALTER TABLESPACE … ENCRYPTION='N'.",
  },
  {
    ...ENCRYPTED,
    query: `SELECT variable_name AS name FROM performance_schema.global_variables
            WHERE variable_name IN ('innodb_redo_log_encrypt', 'innodb_undo_log_encrypt') AND variable_value <> 'OFF'`,
    mend: "Turn each off in spec.pxc.configuration.",
  },
  {
    ...EXTERNAL,
    query:
      "SELECT path AS name FROM information_schema.innodb_datafiles WHERE path LIKE '/%' AND LOCATE(@@datadir, path) <> 1",
  },
];

/**
 * XtraBackup's flags and files follow Percona's manual (github.com/percona/pxb-docs, published under
 * docs.percona.com/percona-xtrabackup/8.0 and /8.4): xtrabackup-option-reference, xtrabackup-files, xbstream-options,
 * restore-a-backup and encrypted-innodb-tablespace-backups. docs/engines.md gives the page and version for each one.
 */
export function engineFor({ engine, version }: Installation): Engine {
  switch (engine) {
    case "mysql":
      return cloneEngine;
    case "mariadb":
      return xbstreamEngine({
        backup: "mariadb-backup",
        extract: "mbstream",
        infoFile: /^(xtrabackup|mariadb_backup)_info$/,
        ownArgs: [],
        prepareArgs: [],
        secure: mariadbBackupTls,
        unrestorable: MARIADB_UNRESTORABLE,
      });
    case "xtrabackup": {
      // Percona XtraDB Cluster ships XtraBackup for its state transfers, off the PATH.
      const bundled = `/usr/bin/pxc_extra/pxb-${seriesOf(version)}/bin`;
      const program = (name: string): string => (existsSync(bundled) ? join(bundled, name) : name);
      return xbstreamEngine({
        backup: program("xtrabackup"),
        extract: program("xbstream"),
        infoFile: /^xtrabackup_info$/,
        // The first option signs in to caching_sha2_password where the server has no TLS.
        // The second stops a report to Percona, and some builds have neither the report nor the option.
        ownArgs: ["--get-server-public-key", "--loose-no-version-check"],
        // A transaction that was caught between prepare and commit is not in the backup's position, and a replay
        // brings it again. The copy has no binlog by which its server could decide on it.
        prepareArgs: ["--rollback-prepared-trx"],
        secure: xtrabackupTls,
        unrestorable: PERCONA_UNRESTORABLE,
      });
    }
  }
}
