import { readQuery } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { statementBytes } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { readSessionContext } from "../../../../../shared/engines/mysql/binlog/session-context.ts";
import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import { codeOf } from "../../../../../shared/errors.ts";
import { formatGtid } from "../../../../../shared/recovery/gtid-set.ts";
import { scanFile } from "../binlog/stored-binlogs.ts";
import type { PrivateServer } from "../server/private-server.ts";
import type { Session } from "../server/session.ts";

const SERVER_ID_OFFSET = 5;
const UNKNOWN_DATABASE = "ER_BAD_DB_ERROR";
const WITHOUT_DEFINER =
  /^((?:\s|\/\*(?!!)[\s\S]*?\*\/|(?:--\s|#).*\n|\/\*!\d*)*ALTER\b)(?=(?:\s|\/\*[\s\S]*?\*\/)*EVENT\b)/i;

/**
 * Runs the one statement in a binlog file as its own session did. The official MySQL image has no `mysqlbinlog`,
 * which would also make an altered event the replaying account's.
 */
export async function runAsClient(server: PrivateServer, file: string): Promise<void> {
  const session = await server.connect();
  try {
    const mariadb = server.installation.engine === "mariadb";
    const ownId = Number(await session.value("SELECT @@global.server_id"));
    let gtid = "";
    for await (const pieces of scanFile(file)) {
      for (const piece of pieces) {
        if (piece.kind === "begin") gtid = formatGtid(piece.transaction.gtid);
        if (piece.kind === "statement") await runStatement(session, piece.event, { gtid, mariadb });
      }
    }
    if (mariadb) await server.session.query("SET GLOBAL server_id = ?", [ownId]);
  } finally {
    session.destroy();
  }
}

async function runStatement(
  session: Session,
  event: Buffer,
  { gtid, mariadb }: { gtid: string; mariadb: boolean },
): Promise<void> {
  const { timestamp, sqlMode, charsets, timeZone, invoker } = readSessionContext(event);
  const { database } = readQuery(event);
  const statement = statementBytes(event);

  await session.query("SET NAMES utf8mb4");
  if (database) {
    await session.query(`USE ${quoteName(database)}`).catch((error) => {
      // A session keeps its default database when another drops it.
      if (codeOf(error) !== UNKNOWN_DATABASE) throw error;
    });
  }
  await session.query("SET timestamp = ?, time_zone = ?", [timestamp, timeZone ?? "SYSTEM"]);

  // MariaDB with Galera starts with an event off if another server id made it, and records the global one.
  if (mariadb) await session.query("SET GLOBAL server_id = ?", [event.readUInt32LE(SERVER_ID_OFFSET)]);
  else await session.query("SET gtid_next = ?", [gtid]);
  if (charsets) {
    const [client, ...collations] = charsets;
    // The client's character set is logged as a collation's number, which MariaDB takes only for a collation.
    await session.query("SET collation_connection = ?", [client]);
    await session.query("SET character_set_client = @@character_set_connection");
    await session.query("SET collation_connection = ?, collation_server = ?", collations);
  }
  if (sqlMode !== undefined) await session.query(`SET sql_mode = ${sqlMode}`);
  const account = invoker?.user && [invoker.user, invoker.host].filter(Boolean).map(quoteName).join("@");
  const start = WITHOUT_DEFINER.exec(statement.toString("latin1"))?.[0].length;
  await session.run(
    account && start
      ? Buffer.concat([statement.subarray(0, start), Buffer.from(` DEFINER = ${account}`), statement.subarray(start)])
      : statement,
  );
}
