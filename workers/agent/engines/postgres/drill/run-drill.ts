import pg from "pg";
import { quoteIdentifier, showRelation } from "../../../../../shared/engines/postgres/relation-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { abridged, firstFew } from "../../../../../shared/format.ts";
import type { SqlCheck } from "../../../../../shared/resources/policy/drills.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { DrillInput, DrillResult } from "../../../restore/drill.ts";
import { CHECK_TIMEOUT_SECONDS, type CheckFinding, judgeRow, runEachCheck } from "../../../restore/sql-checks.ts";
import type { EngineContext } from "../../engine.ts";
import { withScratchServer } from "../restore/copy-server.ts";
import { databaseNames, type Endpoint, inEachDatabase, type Query, queryServer, withSession } from "../session.ts";

const READER = "refloat_check";
const RELATIONS = `SELECT c.oid, nspname AS schema, relname AS table, relkind = 'i' AS "isIndex" FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relpersistence <> 't' AND (relkind IN ('r', 'm') AND relispopulated
    OR relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AND relkind = 'i' AND EXISTS (SELECT FROM pg_index WHERE indexrelid = c.oid AND indisvalid))`;
/** Internal errors, and those of input and output. Others say nothing of the data. */
const DAMAGE = /^(XX|58)/;
const MISSING = ["42P01", "42703", "3F000", "3D000"];
const TIMED_OUT = "57014";

/** Restores a backup into scratch space and examines it. The task is told nothing of the live database. */
export function runDrill(input: DrillInput, task: EngineContext): Promise<DrillResult> {
  const startedAt = performance.now();
  return withScratchServer(input, undefined, task, async ({ server, copy, context }) => {
    const recoverySeconds = Math.round((performance.now() - startedAt) / 100) / 10;
    const tables = (await inEachDatabase(server, (query, database) => checkDatabase(query, database, context))).length;
    if (input.checks.length > 0)
      await queryServer(server, `DROP ROLE IF EXISTS ${READER}; CREATE ROLE ${READER} LOGIN BYPASSRLS`);
    const failure = await runEachCheck(input.checks, context, (check) => runCheck(server, check));
    return { recoverySeconds, position: copy.position, tables, failure };
  });
}

/** Reads every table, and with amcheck, checks its pages and compares each index with it. Returns the user's tables. */
async function checkDatabase(query: Query, database: string, { report, signal }: AgentContext): Promise<string[]> {
  const schema = await installAmcheck(query);
  const has = async (name: string): Promise<boolean> =>
    schema !== undefined &&
    (await query("SELECT FROM pg_proc WHERE proname = $1 AND pronamespace = $2::regnamespace", [name, schema])).length >
      0;
  const [checksIndexes, checksTables] = [await has("bt_index_check"), await has("verify_heapam")];
  const tables: string[] = [];
  for (const { oid, isIndex, ...name } of await query<{ oid: number; schema: string; table: string; isIndex: boolean }>(
    RELATIONS,
  )) {
    signal.throwIfAborted();
    const shown = showRelation({ database, ...name });
    const isUsers = oid >= 16384;
    if (isUsers) report({ reason: "CheckingTables", message: `Checking the tables of database ${database}.` });
    if (isUsers && !isIndex) tables.push(shown);
    let problem: string | undefined;
    try {
      if (isIndex && checksIndexes) await query(`SELECT ${schema}.bt_index_check($1, true)`, [oid]);
      if (!isIndex)
        await query(`SELECT count(*) FROM ONLY ${quoteIdentifier(name.schema)}.${quoteIdentifier(name.table)}`);
      if (!isIndex && checksTables)
        problem = (
          await query<{ msg: string }>(
            `SELECT msg FROM ${schema}.verify_heapam($1, on_error_stop => true, check_toast => true)`,
            [oid],
          )
        )[0]?.msg;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      if (DAMAGE.test(error.code ?? "")) problem = error.message;
    }
    if (problem)
      throw new Refusal(
        "TableDamaged",
        `${shown} is damaged in the restored copy: ${abridged(problem, 300)}. Check it in the live database too, and take a new backup.`,
      );
  }
  return tables;
}

/** Its schema, quoted. Undefined where the image has no amcheck. */
async function installAmcheck(query: Query): Promise<string | undefined> {
  if ((await query("SELECT FROM pg_available_extensions WHERE name = 'amcheck'")).length === 0) return undefined;
  await query(
    "CREATE SCHEMA IF NOT EXISTS refloat_amcheck; CREATE EXTENSION IF NOT EXISTS amcheck SCHEMA refloat_amcheck",
  );
  return (
    await query<{ name: string }>(
      "SELECT extnamespace::regnamespace::text AS name FROM pg_extension WHERE extname = 'amcheck'",
    )
  )[0]?.name;
}

/** The catalogs are left out, since they hold the live database's password hashes. Without mappings, no foreign table answers. */
const LET_READ = `DO $$ DECLARE name text; BEGIN
  DELETE FROM pg_user_mapping;
  EXECUTE format('GRANT CONNECT ON DATABASE %I TO ${READER}', current_database());
  FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' LOOP
    EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO ${READER}; GRANT SELECT ON ALL TABLES IN SCHEMA %1$I TO ${READER}', name);
  END LOOP;
END $$`;

async function runCheck(server: Endpoint, check: SqlCheck): Promise<CheckFinding | undefined> {
  const { sql, timeoutSeconds = CHECK_TIMEOUT_SECONDS } = check;
  const own = (await databaseNames(server)).filter((name) => name !== "postgres" && name !== "template1");
  const database = check.database ?? (own.length > 1 ? undefined : (own[0] ?? "postgres"));
  if (!database) return { reason: "CheckInvalid", problem: `must name its database, one of: ${firstFew(own)}` };
  try {
    await withSession(server, database, (query) => query(LET_READ));
    return await withSession({ ...server, user: READER }, database, async (query) => {
      await query(
        `SET search_path = public; SET timezone = UTC; SET statement_timeout = ${timeoutSeconds * 1000}; BEGIN READ ONLY`,
      );
      // With a parameter the server takes only one statement.
      const [row] = await query<object>(
        `SELECT * FROM (${sql.replace(/[\s;]+$/, "")}\n) AS found (refloat_value) LIMIT $1`,
        [1],
      );
      const value = (row as { refloat_value?: unknown } | undefined)?.refloat_value;
      if (value === false) return { reason: "CheckFailed", problem: "gave false" };
      return judgeRow(row && [value === null ? null : value === true ? "1" : String(value)]);
    });
  } catch (error) {
    if (!(error instanceof pg.DatabaseError)) throw error;
    const { code = "", message } = error;
    if (code === TIMED_OUT) return { reason: "CheckTimedOut", problem: `took more than ${timeoutSeconds} s` };
    if (MISSING.includes(code)) return { reason: "CheckFailed", problem: `failed: ${abridged(message, 300)}` };
    // Errors of this class quote only the query. Any other may quote a value.
    return {
      reason: "CheckInvalid",
      problem: `was refused: ${code.startsWith("42") ? abridged(message, 300) : `error ${code}`}`,
    };
  }
}
