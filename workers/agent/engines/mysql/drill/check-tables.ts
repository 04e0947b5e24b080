import { setTimeout as sleep } from "node:timers/promises";
import { quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Program } from "../../../run-program.ts";
import { STORED_TABLES } from "../server/contents.ts";
import type { PrivateServer } from "../server/private-server.ts";

interface CheckRow {
  Msg_type: string;
  Msg_text: string;
}

const CORRUPTION = /\[ERROR\] .*InnoDB\W+(.*(?:page corruption|checksum mismatch|is corrupt).*)/i;
const MOST_SHOWN = 5;
const LAST_WORDS_MS = 10_000;

/** Runs CHECK TABLE on every table, which reads each of its indexes. Returns how many there are. */
export async function checkTables(server: PrivateServer, context: AgentContext): Promise<number> {
  const tables = await server.session.query<TableName>(STORED_TABLES);
  const log = new CorruptionLog(server.program);
  const problems: string[] = [];
  for (const [index, table] of tables.entries()) {
    context.report({ reason: "CheckingTables", message: `Checking table ${index + 1} of ${tables.length}.` });
    const problem = await log.during(
      server.session.query<CheckRow>(`CHECK TABLE ${quoteTable(table)}`).then(problemIn),
    );
    if (problem) problems.push(`${showTable(table)} (${problem})`);
    if (log.corruption) break;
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

/** MySQL does not answer for a bad page. It logs it a hundred times over, and then ends. */
class CorruptionLog {
  corruption?: string;
  private readonly program: Program;
  private interrupt?: (corruption: string) => void;

  constructor(program: Program) {
    this.program = program;
    let line = "";
    program.child.stderr?.on("data", (text: string) => {
      const lines = (line + text).split("\n");
      line = lines.pop() ?? "";
      this.corruption ??= CORRUPTION.exec(lines.join("\n"))?.[1]?.slice(0, 300);
      if (this.corruption) this.interrupt?.(this.corruption);
    });
  }

  /** What the check found, or the log if that tells first. */
  async during(check: Promise<string | undefined>): Promise<string | undefined> {
    try {
      return await new Promise((resolve, reject) => {
        this.interrupt = resolve;
        check.then((problem) => resolve(problem ?? this.corruption), reject);
      });
    } catch (error) {
      await Promise.race([this.program.ended.catch(() => {}), sleep(LAST_WORDS_MS, undefined, { ref: false })]);
      if (this.corruption) return this.corruption;
      throw error;
    }
  }
}
