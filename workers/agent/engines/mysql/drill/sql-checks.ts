import { codeOf, messageOf } from "../../../../../shared/errors.ts";
import type { SqlCheck } from "../../../../../shared/resources/policy/drills.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { CHECK_TIMEOUT_SECONDS, type CheckFinding, judgeRow, runEachCheck } from "../../../restore/sql-checks.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { createReader } from "../server/reader.ts";
import { isServerError, Session } from "../server/session.ts";

const USER = "refloat_check";
const MISSING = ["ER_NO_SUCH_TABLE", "ER_BAD_DB_ERROR", "ER_BAD_FIELD_ERROR", "ER_VIEW_INVALID"];
/** These messages quote only the query. Any other may quote a value, as that of a cast or a JSON function does. */
const ABOUT_THE_QUERY = /^ER_(PARSE_ERROR|NON_UNIQ_ERROR|SP_DOES_NOT_EXIST|NO_DB_ERROR|\w*ACCESS_DENIED_ERROR)$/;
const NAMES_SYSTEM_SCHEMA = /\b(mysql|sys|performance_schema)`?\s*\./i;

/** Runs every check, as an account that can only read the user's own databases. Returns what failed, if any did. */
export async function runSqlChecks(
  server: PrivateServer,
  checks: readonly SqlCheck[],
  context: AgentContext,
): Promise<{ reason: string; message: string } | undefined> {
  if (checks.length === 0) return undefined;
  const password = await createReader(server.session, USER, "SELECT, SHOW VIEW");
  return runEachCheck(checks, context, (check) => runCheck(server, password, check));
}

async function runCheck(server: PrivateServer, password: string, check: SqlCheck): Promise<CheckFinding | undefined> {
  const { sql, timeoutSeconds = CHECK_TIMEOUT_SECONDS } = check;
  const session = await Session.open({ socketPath: server.socket, user: USER, password, connectTimeout: 600_000 });
  const id = Number(await session.value("SELECT CONNECTION_ID()"));
  await session.query("SET time_zone = '+00:00'");
  await session.query("SET SESSION TRANSACTION READ ONLY");
  // The time limit is enforced here, since a query can lift the server's own limit.
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<CheckFinding>((resolve) => {
    const finding = { reason: "CheckTimedOut" as const, problem: `took more than ${timeoutSeconds} s` };
    timer = setTimeout(resolve, timeoutSeconds * 1000, finding);
  });
  try {
    return await Promise.race([late, session.firstRow(sql).then(judgeRow, (error) => judgeError(error, sql))]);
  } finally {
    clearTimeout(timer);
    session.destroy();
    await server.session.query(`KILL ${id}`).catch(() => {});
  }
}

function judgeError(error: unknown, sql: string): CheckFinding {
  if (!isServerError(error)) throw error;
  const cause = messageOf(error).slice(0, 300);
  if (MISSING.includes(codeOf(error) ?? "")) return { reason: "CheckFailed", problem: `failed: ${cause}` };
  // The account was given every database that there is.
  if (cause.startsWith("SELECT command denied") && !NAMES_SYSTEM_SCHEMA.test(sql))
    return { reason: "CheckFailed", problem: "reads a database that the copy does not have" };
  const { code = "", errno } = error as { code?: string; errno?: number };
  const shown = ABOUT_THE_QUERY.test(code) ? cause : `error ${errno} ${code}`.trim();
  return { reason: "CheckInvalid", problem: `was refused: ${shown}` };
}
