import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew, formatBytes } from "../../../../../shared/format.ts";
import { folderBytes, freeBytes } from "../../../files/free-space.ts";
import { packFolder, unpackInto } from "../../../files/tar.ts";
import { FILE_ENGINES, listAllTables } from "../server/contents.ts";
import { withPrivateServer } from "../server/private-server.ts";
import { newestBinlog, readClock, readExecuted } from "../server/server-state.ts";
import type { Session } from "../server/session.ts";
import type { Copy, CopyRequest, Engine } from "./engine.ts";
import { catchUpWithFiles, copyFileTables, placeFiles } from "./file-tables.ts";
import { cloneThroughRecipient } from "./recipient.ts";

/** The private server's own identity, and the clone plugin's records of this one copy. */
const LEFT_OUT = /^(auto\.cnf|#clone|#innodb_temp|mysql_upgrade_history)(\/|$)/;

const COPIED_AS_FILES = [...FILE_ENGINES, "MRG_MYISAM"];
/** These keep no rows of their own over a restart. */
const ROWLESS = ["PERFORMANCE_SCHEMA", "MEMORY", "BLACKHOLE", "FEDERATED"];

/** MySQL's clone plugin, which writes a local folder. */
export const cloneEngine: Engine = { container: "tar", copy, extract: (dir, bytes) => unpackInto(dir, bytes) };

async function copy(request: CopyRequest): Promise<Copy> {
  const { session, signal } = request;
  await refuseOtherEngines(session);
  await refuseWithoutRoom(request);
  if (!(await session.value("SELECT 1 FROM information_schema.plugins WHERE plugin_name = 'clone'"))) {
    await session.query("INSTALL PLUGIN clone SONAME 'mysql_clone.so'");
  }
  request.report("Cloning the database.");
  const dataDir = join(request.scratchDir, "copy");
  const binlog = request.unlogged ? "" : await newestBinlog(session);
  if (request.unlogged) refuseFileTables(await listAllTables(session, COPIED_AS_FILES));
  if (dataDir.startsWith(`${request.dataDir}/`)) await cloneThroughRecipient(request, dataDir);
  else await session.query("CLONE LOCAL DATA DIRECTORY = ?", [dataDir]);
  const tables = await listAllTables(session, COPIED_AS_FILES);
  if (request.unlogged) refuseFileTables(tables);
  const files = tables.length > 0 ? await copyFileTables(request, tables) : undefined;
  const consistentAt = await readClock(session);
  await request.releaseMember();

  // Only recovery tells a clone's exact position. It also proves that the copy starts.
  request.report("Starting a private server on the copy.");
  const relayLog = files && join(request.scratchDir, "relay");
  const position = await withPrivateServer(
    { ...request, password: session.replicated ? undefined : request.password, dataDir, relayLog, signal },
    async (server) => {
      if (files && relayLog) await catchUpWithFiles(server, files, { ...request, binlog, relayLog });
      await refuseOtherEngines(server.session);
      if (!isDeepStrictEqual(await listAllTables(server.session, COPIED_AS_FILES), tables))
        throw new Error("Tables that are not InnoDB came or went while the database was being copied");
      return readExecuted(server.session);
    },
  );
  if (files) await placeFiles(files, dataDir);
  await request.upload(packFolder(dataDir, { exclude: (path) => LEFT_OUT.test(path) }));
  return { position, consistentAt };
}

/** Only a replay brings a clone level with the files of these tables. */
function refuseFileTables(tables: TableName[]): void {
  if (tables.length === 0) return;
  const mend = "Convert each with ALTER TABLE … ENGINE=InnoDB, or turn the binlog and gtid_mode on.";
  throw new Refusal(
    "NotInnoDB",
    `Without GTIDs these tables cannot be copied as of one moment with the others: ${firstFew(tables.map(showTable))}. ${mend}`,
  );
}

/** A clone has other engines' tables without their rows; only the files of some are known. */
async function refuseOtherEngines(session: Session): Promise<void> {
  const tables = await session.query<{ name: string }>(
    `SELECT CONCAT(table_schema, '.', table_name, ' (', engine, ')') AS name FROM information_schema.tables
     WHERE engine NOT IN (?) ORDER BY 1 LIMIT 20`,
    [["InnoDB", ...ROWLESS, ...COPIED_AS_FILES]],
  );
  if (tables.length === 0) return;
  const names = tables.map(({ name }) => name).join(", ");
  throw new Refusal(
    "NotInnoDB",
    `These tables cannot be copied, and would come back empty: ${names}. Convert each with ALTER TABLE … ENGINE=InnoDB.`,
  );
}

/** Filling the volume would take the serving database down. */
async function refuseWithoutRoom({ session, dataDir, scratchDir }: CopyRequest): Promise<void> {
  const isLogging = (await session.value("SELECT @@global.log_bin")) === "1";
  const binlogs = isLogging ? await session.query<{ File_size: string }>("SHOW BINARY LOGS") : [];
  const needed = (await folderBytes(dataDir)) - binlogs.reduce((sum, file) => sum + Number(file.File_size), 0);
  const free = await freeBytes(scratchDir);
  if (free > needed * 1.1) return;
  throw new Refusal(
    "NoSpace",
    `A clone needs about ${formatBytes(needed * 1.1)} on the database's volume, and ${formatBytes(free)} are free. Enlarge the volume.`,
  );
}
