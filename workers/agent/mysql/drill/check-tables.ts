import { setTimeout as sleep } from "node:timers/promises";
import { quoteTable, showTable, type TableName } from "../../../../shared/database/table-name.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { AgentContext } from "../../protocol.ts";
import type { PrivateServer } from "../private-server.ts";

interface CheckRow {
  Msg_type: string;
  Msg_text: string;
}

/** Views hold no data, and no backup holds the server's log tables. */
const TABLES = `SELECT table_schema AS \`schema\`, table_name AS \`table\` FROM information_schema.tables
  WHERE table_type NOT LIKE '%VIEW' AND table_schema NOT IN ('information_schema', 'performance_schema')
    AND NOT (table_schema = 'mysql' AND table_name IN ('general_log', 'slow_log')) ORDER BY 1, 2`;

const MOST_SHOWN = 5;
const LAST_WORDS_MS = 10_000;

/** Runs CHECK TABLE on every table, which reads each of its indexes. Returns how many there are. */
export async function checkTables(server: PrivateServer, context: AgentContext): Promise<number> {
  const tables = await server.session.query<TableName>(TABLES);
  const problems: string[] = [];
  for (const [index, table] of tables.entries()) {
    context.report({ reason: "CheckingTables", message: `Checking table ${index + 1} of ${tables.length}.` });
    try {
      const problem = problemIn(await server.session.query<CheckRow>(`CHECK TABLE ${quoteTable(table)}`));
      if (problem) problems.push(`${showTable(table)} (${problem})`);
    } catch (error) {
      const lastWords = await corruptionLogged(server);
      if (!lastWords) throw error;
      problems.push(`${showTable(table)} (${lastWords})`);
      break;
    }
  }
  if (problems.length === 0) return tables.length;
  const more = problems.length > MOST_SHOWN ? ` and ${problems.length - MOST_SHOWN} more` : "";
  throw new Refusal(
    "TableDamaged",
    `The restored copy has damaged tables: ${problems.slice(0, MOST_SHOWN).join(", ")}${more}. Run CHECK TABLE on them in the live database, then take a new backup.`,
  );
}

/** A table of an engine that is off on the copy keeps its rows elsewhere, so it says nothing of the backup. */
function problemIn(rows: CheckRow[]): string | undefined {
  if (rows.some(({ Msg_text }) => /^Unknown storage engine/i.test(Msg_text))) return undefined;
  const failed = rows.some(
    ({ Msg_type, Msg_text }) => /^error$/i.test(Msg_type) || (Msg_type === "status" && Msg_text !== "OK"),
  );
  return failed
    ? rows
        .map(({ Msg_text }) => Msg_text)
        .join("; ")
        .slice(0, 300)
    : undefined;
}

/** InnoDB ends the whole server when it reads a bad page. */
async function corruptionLogged({ program }: PrivateServer): Promise<string | undefined> {
  await Promise.race([program.ended.catch(() => {}), sleep(LAST_WORDS_MS, undefined, { ref: false })]);
  return /\[ERROR\] (.*(?:corrupt|checksum mismatch).*)/i.exec(program.errors())?.[1]?.slice(0, 300);
}
