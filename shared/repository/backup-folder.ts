/** What follows the database's name. Only a folder that ends in `-full` never needs another's parts. */
const DATED = /-\d{4}-\d{2}-\d{2}-\d{2}:\d{2}:\d{2}(-[0-9a-f]{8})?-(full|incr|safety)$/;

export function isBackupFolder(folder: string): boolean {
  return DATED.test(folder);
}

/** Whether a folder is named as that database's backups are. Those of `db-10` are not named for `db`. */
export function isNamedFor(folder: string, database: string): boolean {
  return isBackupFolder(folder) && folder.replace(DATED, "") === database;
}
