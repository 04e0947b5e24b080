import { join } from "node:path";
import { Refusal } from "../../../../shared/errors.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { folderBytes, freeBytes } from "../../free-space.ts";
import { packFolder, unpackInto } from "../../tar.ts";
import { withPrivateServer } from "../private-server.ts";
import { readClock } from "../server-state.ts";
import type { Session } from "../session.ts";
import type { Copy, CopyRequest, Engine } from "./engine.ts";

/** The private server's own identity, and the clone plugin's records of this one copy. */
const LEFT_OUT = /^(auto\.cnf|#clone|#innodb_temp|mysql_upgrade_history)(\/|$)/;

/** MySQL's clone plugin, which writes a local folder. */
export const cloneEngine: Engine = { container: "tar", copy, unpack: (dir, bytes) => unpackInto(dir, bytes) };

async function copy(request: CopyRequest): Promise<Copy> {
  const { session, signal } = request;
  await refuseOtherEngines(session);
  await refuseWithoutRoom(request);
  if (!(await session.value("SELECT 1 FROM information_schema.plugins WHERE plugin_name = 'clone'"))) {
    await session.query("INSTALL PLUGIN clone SONAME 'mysql_clone.so'");
  }
  request.report("Cloning the database.");
  const dataDir = join(request.scratchDir, "copy");
  await session.query("CLONE LOCAL DATA DIRECTORY = ?", [dataDir]);
  const consistentAt = await readClock(session);
  await request.releaseMember();

  // Only recovery tells a clone's exact position. It also proves that the copy starts.
  request.report("Starting a private server on the copy.");
  const position = await withPrivateServer({ ...request, dataDir, signal }, async (server) => {
    await refuseOtherEngines(server.session);
    return GtidSet.parse(await server.session.value("SELECT @@global.gtid_executed"));
  });
  await request.upload(packFolder(dataDir, { exclude: (path) => LEFT_OUT.test(path) }));
  return { position, consistentAt };
}

/** A clone has other engines' tables without their rows. The engines let through keep no rows over a restart. */
async function refuseOtherEngines(session: Session): Promise<void> {
  const tables = await session.query<{ name: string }>(
    `SELECT CONCAT(table_schema, '.', table_name, ' (', engine, ')') AS name FROM information_schema.tables
     WHERE engine NOT IN ('InnoDB', 'PERFORMANCE_SCHEMA', 'MEMORY', 'BLACKHOLE', 'FEDERATED')
       AND NOT (table_schema = 'mysql' AND table_name IN ('general_log', 'slow_log')) ORDER BY 1 LIMIT 20`,
  );
  if (tables.length === 0) return;
  const names = tables.map(({ name }) => name).join(", ");
  throw new Refusal(
    "NotInnoDB",
    `MySQL's clone copies only InnoDB tables, so these would come back empty: ${names}. Convert each with ALTER TABLE … ENGINE=InnoDB.`,
  );
}

/** Filling the volume would take the serving database down. */
async function refuseWithoutRoom({ session, dataDir, scratchDir }: CopyRequest): Promise<void> {
  const binlogs = await session.query<{ File_size: string }>("SHOW BINARY LOGS");
  const needed = (await folderBytes(dataDir)) - binlogs.reduce((sum, file) => sum + Number(file.File_size), 0);
  const free = await freeBytes(scratchDir);
  if (free > needed * 1.1) return;
  throw new Refusal(
    "NoSpace",
    `A clone needs about ${formatBytes(needed * 1.1)} on the database's volume, and ${formatBytes(free)} are free. Enlarge the volume.`,
  );
}
