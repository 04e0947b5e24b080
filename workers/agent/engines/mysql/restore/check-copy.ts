import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { abridged, firstFew } from "../../../../../shared/format.ts";
import type { Inventory } from "../../../../../shared/repository/inventory.ts";
import type { StoredBackup } from "../../../../../shared/repository/stored-backup.ts";
import { listTables, STORED_TABLES } from "../server/contents.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { isServerError, type Session } from "../server/session.ts";

/** The data files of MariaDB's tables. A partition's name goes on after its table's, and the last are InnoDB's own. */
const DATA_FILE = /^(?!FTS_|#sql)(.+?)(#[Pp]#.*)?\.(ibd|MYD|MAD|CSV|ARZ)$/;
const MEND = "Use another backup, and take a new one.";

/** Before any replay: throws unless the copy has the tables that its backup should. */
export async function checkCopy(server: PrivateServer, dataDir: string, backup: StoredBackup): Promise<void> {
  if (backup.inventory) await compareTables(server.session, backup.inventory);
  // Nothing lists the files of Percona's backups, so one that is gone whole shows only here.
  if (backup.layout === "percona") await openTables(server, dataDir);
}

async function compareTables(session: Session, inventory: Inventory): Promise<void> {
  const found = new Set((await listTables(session)).map(quoteTable));
  const missing = inventory.tables.filter((name) => !found.has(quoteTable(name))).map(showTable);
  if (missing.length === 0) return;
  throw new Refusal(
    "TableMissing",
    `The restored copy lacks tables that the database had: ${firstFew(missing)}. ${MEND}`,
  );
}

async function openTables({ session, installation }: PrivateServer, dataDir: string): Promise<void> {
  const problems = installation.engine === "mariadb" ? await lostDefinitions(session, dataDir) : [];
  for (const name of await session.query<TableName>(STORED_TABLES)) {
    await session.query(`SELECT 1 FROM ${quoteTable(name)} LIMIT 1`).catch((error) => {
      if (!isServerError(error)) throw error;
      // Such an engine is off on the copy, and keeps its rows elsewhere.
      if (!/Unknown storage engine/i.test(error.message))
        problems.push(`${showTable(name)} (${abridged(error.message)})`);
    });
  }
  if (problems.length === 0) return;
  const why = `Tables of the backup cannot be opened, so files of it are missing or damaged: ${firstFew(problems)}.`;
  throw new Refusal("TableDamaged", `${why} ${MEND}`);
}

/** MariaDB lists no table whose .frm file is gone. */
async function lostDefinitions(session: Session, dataDir: string): Promise<string[]> {
  const known = await session.query<{ name: string }>("SELECT name FROM information_schema.innodb_sys_tables");
  const files = [...known.map(({ name }) => `${name}.ibd`), ...(await readdir(dataDir, { recursive: true }))];
  const definitions = files.flatMap((file) => {
    const table = DATA_FILE.exec(basename(file))?.[1];
    return table && dirname(file) !== "." ? join(dirname(file), `${table}.frm`) : [];
  });
  return [...new Set(definitions)]
    .filter((file) => !existsSync(join(dataDir, file)))
    .map((file) => `${file} is missing`);
}
