import { constants } from "node:fs";
import { copyFile, mkdir, readdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { LoggedSql } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { namesIn, readLoggedSql, TRANSACTION_CONTROL } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { BinlogScanner } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { classifyStatement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import { quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { messageOf } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { unlessMissing } from "../../../../../shared/storage/files.ts";
import { dumpBinlogs } from "../binlog/dump.ts";
import { withApplier } from "../replay/applier.ts";
import { sparingMemoryTables } from "../replay/memory-tables.ts";
import { type ReplayStream, replay } from "../replay/replay.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { databaseFolders, readExecuted } from "../server/server-state.ts";
import type { CopyRequest } from "./engine.ts";

// A clone has the tables of MyISAM, CSV and ARCHIVE without their rows. Their files are copied after it, under a lock
// on those tables alone, and the clone is then rolled forward to that moment.

/** The files with these tables' rows and indexes, by their paths inside a data folder. */
const TABLE_FILE = /\.(MYD|MYI|CSV|CSM|ARZ|MRG)$/;
/** The server's logs, and the files of an ALTER TABLE under way. */
const NOT_DATA = /^mysql\/(general|slow)_log\.|\/#sql/;
/** While the lock is awaited, the tables' other clients wait too. */
const LOCK_PATIENCE_SECONDS = 5;

export interface FileTables {
  tables: TableName[];
  /** Holds the tables' files, laid out as in a data folder. */
  folder: string;
  position: GtidSet;
}

export async function copyFileTables(
  { session, dataDir, scratchDir }: CopyRequest,
  tables: TableName[],
): Promise<FileTables> {
  const folder = join(scratchDir, "file-tables");
  await session.query("SET SESSION lock_wait_timeout = ?", [LOCK_PATIENCE_SECONDS]);
  await session.query(`FLUSH TABLES ${tables.map(quoteTable).join(", ")} WITH READ LOCK`).catch((cause) => {
    throw new Error(`Could not lock ${firstFew(tables.map(showTable))}, which are not InnoDB: ${messageOf(cause)}`);
  });
  try {
    const position = await readExecuted(session);
    for (const schema of ["mysql", "sys", ...(await databaseFolders(dataDir))]) {
      for (const name of (await unlessMissing(readdir(join(dataDir, schema)))) ?? []) {
        if (!TABLE_FILE.test(name) || NOT_DATA.test(`${schema}/${name}`)) continue;
        await mkdir(join(folder, schema), { recursive: true });
        await copyFile(join(dataDir, schema, name), join(folder, schema, name), constants.COPYFILE_FICLONE);
      }
    }
    return { tables, folder, position };
  } finally {
    await session.query("UNLOCK TABLES");
  }
}

/** Brings the clone from its own position to that of the files. `binlog` is the server's file at the clone's start. */
export async function catchUpWithFiles(
  server: PrivateServer,
  { tables, position }: FileTables,
  request: CopyRequest & { binlog: string; relayLog: string },
): Promise<void> {
  const wanted = position.minus(await readExecuted(server.session));
  if (!wanted.isEmpty) {
    await withApplier(server, { ...request, allowLogin: async () => {} }, async (applier) => {
      const transactions = readTransactions(request, wanted, tables);
      await replay(sparingMemoryTables(transactions, server.session, applier, tables), applier, () => {});
    }).catch((cause) => {
      // Not a Refusal, since the next attempt replays other transactions and may succeed.
      throw new Error(`The clone could not be brought level with the tables that are not InnoDB: ${messageOf(cause)}`);
    });
  }
  if (!(await readExecuted(server.session)).contains(position))
    throw new Error("The server's binlogs were purged while it was being copied");
}

export async function placeFiles({ folder }: FileTables, dataDir: string): Promise<void> {
  for (const file of await readdir(folder, { recursive: true }))
    if (TABLE_FILE.test(file) && dirname(file) !== ".") await rename(join(folder, file), join(dataDir, file));
}

async function* readTransactions(
  request: CopyRequest & { binlog: string },
  wanted: GtidSet,
  ignored: TableName[],
): ReplayStream {
  const scanner = new BinlogScanner("stream");
  let isWanted = false;
  for await (const chunk of dumpBinlogs(await request.connect(), { file: request.binlog })) {
    yield [...scanner.push(chunk)].filter((piece) => {
      if (piece.kind === "begin") isWanted = wanted.has(piece.transaction.gtid);
      if (piece.kind === "statement" && isWanted && !TRANSACTION_CONTROL.test(piece.sql))
        refuseUse(readLoggedSql(piece.event), ignored);
      return isWanted || piece.kind === "format";
    });
  }
}

/** The clone has no rows of these tables for a statement to read, and their files fit no earlier definition. */
function refuseUse({ sql, database }: LoggedSql, tables: TableName[]): void {
  if (classifyStatement(sql, database)?.operation === "TRUNCATE") return;
  const names = namesIn(sql);
  const used = tables.find(({ table }) => names.has(table.toLowerCase()));
  if (used) throw new Error(`a statement used ${showTable(used)} meanwhile`);
}
