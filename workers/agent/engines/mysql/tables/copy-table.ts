import { join } from "node:path";
import {
  LONGEST_NAME,
  quoteName,
  quoteTable,
  showTable,
  type TableName,
} from "../../../../../shared/engines/mysql/table-name.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import type { ScratchCopy } from "../restore/scratch-copy.ts";
import { newestBinlog } from "../server/server-state.ts";
import type { Session } from "../server/session.ts";
import { QUOTED, showCreateTable } from "./catalog.ts";
import { withoutForeignKeys } from "./foreign-keys.ts";
import { rowBatches } from "./row-batches.ts";
import { type SourceTable, slicesOf } from "./source-table.ts";

// Rows do not travel as SQL text, which loses things such as the dates and decimals inside a JSON value. The private
// server inserts them into a twin of the live table, and the live server applies the row events that this logs.

export const PLAIN_MODE = "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

/** Both servers must read a definition and print a value alike, and take whatever a table already held. */
const SESSION = [
  PLAIN_MODE,
  "time_zone = '+00:00'",
  "autocommit = 1",
  "sql_select_limit = DEFAULT",
  "wait_timeout = 604800",
  "lock_wait_timeout = 120",
  "explicit_defaults_for_timestamp = 1",
  "innodb_strict_mode = 0",
  "sql_generate_invisible_primary_key = 0",
  "information_schema_stats_expiry = 0",
  "max_execution_time = 0",
  "max_statement_time = 0",
  // Or the binlog would hold each batch twice: as rows, and as the statement that brought them.
  "binlog_annotate_row_events = 0",
  "binlog_rows_query_log_events = 0",
];
/** Which of the settings exist depends on the engine and its version. */
const NOT_HERE = ["ER_UNKNOWN_SYSTEM_VARIABLE", "ER_INCORRECT_GLOBAL_LOCAL_VAR", "ER_GLOBAL_VARIABLE"];

export async function prepareSession(session: Session, more: string[]): Promise<void> {
  for (const setting of [...SESSION, ...more]) await setIfKnown(session, setting);
}

async function setIfKnown(session: Session, setting: string): Promise<void> {
  await session.query(`SET SESSION ${setting}`).catch((error) => {
    if (!NOT_HERE.includes(codeOf(error) ?? "")) throw error;
  });
}

/** Makes `held` in the live database, with the table's rows and no foreign key or trigger. Returns how many rows. */
export async function copyTable(
  table: SourceTable,
  held: TableName,
  scratch: ScratchCopy,
  live: Session,
  { whole, galera }: { whole: boolean; galera: boolean },
): Promise<number> {
  const copy = scratch.server.session;
  const [source, twin] = [quoteTable(table.from), quoteTable(held)];
  const definition =
    whole && (table.engine === "InnoDB" || !galera)
      ? await createExactTwin(copy, table, held)
      : await createTwin(copy, table, held);
  await live.query(`USE ${quoteName(held.schema)}`);
  await live.query(definition);

  const send = await rowSender(live, table, scratch);
  const columns = table.columns.join(", ");
  for await (const slice of slicesOf(copy, table)) {
    const file = await newestBinlog(copy);
    await copy.query("SET SESSION sql_log_bin = 1");
    await copy.query(`INSERT INTO ${twin} (${columns}) SELECT ${columns} FROM ${source} WHERE ${slice}`);
    await copy.query("SET SESSION sql_log_bin = 0");
    await copy.query("FLUSH BINARY LOGS");
    await copy.query(`TRUNCATE TABLE ${twin}`);
    await send(join(scratch.binlogDir, file));
    await copy.query("PURGE BINARY LOGS TO ?", [await newestBinlog(copy)]);
  }

  scratch.context.report({ message: `Comparing the rows of ${showTable(table.from)} with those that were copied.` });
  const [wanted, got] = await Promise.all([digestOf(copy, source, table), digestOf(live, twin, table)]);
  if (wanted.count === got.count && wanted.sum === got.sum) return Number(got.count);
  throw new Refusal(
    "TableCopyDiffers",
    `The ${got.count} rows that were copied of ${showTable(table.from)} differ from its ${wanted.count} rows in the backup. Restore the backup into another cluster, and take the table from there.`,
  );
}

/** LIKE leaves out foreign keys and triggers. Returns the statement that makes the same table elsewhere. */
async function createTwin(copy: Session, table: SourceTable, held: TableName): Promise<string> {
  const twin = quoteTable(held);
  await copy.query(`CREATE TABLE ${twin} LIKE ${quoteTable(table.from)}`);
  // Galera would keep the rows of another engine on one member.
  if (table.engine !== "InnoDB") await copy.query(`ALTER TABLE ${twin} ENGINE = InnoDB ROW_FORMAT = DEFAULT`);
  if (table.nextAutoIncrement)
    await copy.query(`ALTER TABLE ${twin} AUTO_INCREMENT = ${BigInt(table.nextAutoIncrement)}`);
  const definition = await showCreateTable(copy, held);
  // MySQL names the constraints after their table, and renames them with it.
  const suffixes = [...definition.matchAll(new RegExp(`^ +CONSTRAINT \`${held.table}(_chk_\\d+)\``, "gm"))];
  const longest = LONGEST_NAME - Math.max(0, ...suffixes.map(([, suffix = ""]) => suffix.length));
  if (table.to.table.length <= longest) return definition;
  throw new Refusal(
    "InvalidTables",
    `The name ${showTable(table.to)} leaves no room for the names of its CHECK constraints. Give it at most ${longest} characters in spec.tables.`,
  );
}

/** Keeps the engine and the names of the CHECK constraints too. Returns the statement, as `createTwin` does. */
async function createExactTwin(copy: Session, table: SourceTable, held: TableName): Promise<string> {
  let definition = withoutForeignKeys(await showCreateTable(copy, table.from)).replace(
    new RegExp(`^CREATE TABLE ${QUOTED}`),
    `CREATE TABLE ${quoteName(held.table)}`,
  );
  // MySQL prints a collation that a column only inherits, and would show it otherwise once it has been written out.
  const collation = /^\) .*? COLLATE=(\w+)/m.exec(definition)?.[1];
  const inherited = new RegExp(`^(  ${QUOTED} (?:'[^']*'|[^' ])+) COLLATE ${collation}\\b`, "gm");
  if (collation) definition = definition.replace(inherited, "$1");
  await copy.query(`USE ${quoteName(held.schema)}`);
  await copy.query(definition);
  if (table.sequenceDefaults.length === 0) return definition;
  // The live server may not have the sequences yet.
  const clauses = table.sequenceDefaults.map(([column]) => `ALTER COLUMN ${column} DROP DEFAULT`);
  await copy.query(`ALTER TABLE ${quoteTable(held)} ${clauses.join(", ")}`);
  return showCreateTable(copy, held);
}

/** Each batch is a transaction of its own. */
async function rowSender(
  live: Session,
  table: SourceTable,
  { context }: ScratchCopy,
): Promise<(binlog: string) => Promise<void>> {
  const serverId = Number(await live.value("SELECT @@global.server_id"));
  const largestPacket = Number(await live.value("SELECT @@max_allowed_packet"));
  const statementOf = (events: Buffer): string => `BINLOG '${events.toString("base64")}'`;
  let sent = 0;
  return async (binlog) => {
    for await (const { format, events } of rowBatches(binlog, serverId)) {
      context.signal.throwIfAborted();
      const packet = Math.ceil((events.length * 4) / 3) + 1024;
      if (packet > largestPacket) {
        throw new Refusal(
          "RowTooLarge",
          `A row of ${showTable(table.from)} takes ${formatBytes(packet)} to send. Raise the database's max_allowed_packet above that, and create the restore again.`,
        );
      }
      if (sent === 0) {
        await live.query(statementOf(format));
        // After that, MySQL expects to be told each transaction's GTID.
        await setIfKnown(live, "gtid_next = 'AUTOMATIC'");
      }
      await live.query("BEGIN");
      await live.query(statementOf(events));
      // The events set the session's clock, and the archive goes by the time of the commit.
      await live.query("SET timestamp = DEFAULT");
      await live.query("COMMIT");
      sent += events.length;
      const message = `Copying ${showTable(table.from)} into the database: ${formatBytes(sent)} so far.`;
      context.report({ reason: "CopyingTables", message });
    }
  };
}

/** A digest of a table's rows that does not depend on their order. */
async function digestOf(
  session: Session,
  name: string,
  { columns }: SourceTable,
): Promise<{ count?: string; sum?: string }> {
  const values = columns.map((column) => `IFNULL(CRC32(${column}), -1)`).join(", ");
  const [digest = {}] = await session.query<{ count?: string; sum?: string }>(
    `SELECT COUNT(*) AS count, SUM(CRC32(CONCAT_WS(',', ${values}))) AS sum FROM ${name}`,
  );
  return digest;
}
