import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { BackupFacts } from "../../../../../shared/repository/stored-backup.ts";
import { INCOMPLETE_FILE } from "../../../galera/start/data-folder.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { findBinlogs } from "../binlog/stored-binlogs.ts";
import { findInstallation } from "../server/installation.ts";
import { readStoredMark } from "../server/mark.ts";
import { withPrivateServer } from "../server/private-server.ts";

/** What ties a data folder to the cluster that it was a member of. */
const MEMBERSHIP = ["grastate.dat", "gvwstate.dat", "galera.cache", INCOMPLETE_FILE];

/**
 * Turns a copy of a stopped member's folder into one that can begin a timeline, and returns its position.
 * The server may have crashed, and only its binlog tells which of its prepared transactions were committed.
 */
export async function recoverFiles(dataDir: string, facts: BackupFacts, context: AgentContext): Promise<GtidSet> {
  for (const name of MEMBERSHIP) await rm(join(dataDir, name), { force: true });
  const { index, files } = await findBinlogs(dataDir);
  const present = files.filter((file) => existsSync(file));
  const base = index?.replace(/\.index$/, "");
  // The index may name the live server's files by their whole paths.
  if (index) await writeFile(index, present.map((file) => `${file}\n`).join(""));

  context.report({ message: "Recovering the files of the safety backup." });
  const installation = await findInstallation();
  const args = base ? [`--log-bin=${base}`, `--log-bin-index=${index}`] : [];
  const position = await withPrivateServer(
    { installation, dataDir, settings: facts.settings, args, signal: context.signal },
    async ({ session }) => {
      const variable = installation.engine === "mariadb" ? "gtid_binlog_pos" : "gtid_executed";
      // What a MariaDB with replicas was restored with, or has replicated, need not be in its own binlog.
      const applied =
        installation.engine === "mariadb" && (await readStoredMark(dataDir))
          ? await session.value("SELECT @@global.gtid_slave_pos")
          : "";
      return GtidSet.parsePosition(`${applied},${await session.value(`SELECT @@global.${variable}`)}`);
    },
  );
  const written = index && base ? [...(await findBinlogs(dataDir)).files, index, `${base}.state`] : [];
  for (const file of written) await rm(file, { force: true });
  return position.union(GtidSet.parse(facts.position));
}
