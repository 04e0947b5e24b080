import pg from "pg";
import { Refusal } from "../../../shared/errors.ts";
import { abridged, firstFew } from "../../../shared/format.ts";
import type { Query } from "../engines/postgres/session.ts";
import { databaseNames, type Endpoint, loginOf, namesOf, withSession } from "../engines/postgres/session.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import type { UpgradeInput } from "./site.ts";
import { updateExtension } from "./update-extension.ts";

type Act = (query: Query, name: string) => Promise<unknown>;

/** A statement that waits for a lock makes the clients behind it wait too. */
const IMPATIENT = "SET lock_timeout = '3s'";
const IS_GONE =
  "SELECT WHERE to_regclass($1) IS NULL AND NOT EXISTS (SELECT FROM pg_extension WHERE quote_ident(extname) = $1)";
const OUTDATED_EXTENSIONS = `
  SELECT quote_ident(name) AS name FROM pg_available_extensions
  WHERE installed_version <> default_version ORDER BY 1`;
/** pg_upgrade carries statistics over from this version on, but never the extended ones. */
const CARRIES_STATISTICS = 18;
const LACKS_STATISTICS = `(NOT EXISTS (SELECT FROM pg_statistic WHERE starelid = c.oid)
  OR EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = c.oid)
  OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indexprs IS NOT NULL
    AND NOT EXISTS (SELECT FROM pg_statistic WHERE starelid = indexrelid)))`;
const READS_FOREIGN_TABLES =
  "relhassubclass AND EXISTS (SELECT FROM pg_inherits JOIN pg_foreign_table ON ftrelid = inhrelid)";
// Partitioned tables are among them: neither vacuumdb nor autovacuum analyzes those.
const TABLES = `
  SELECT c.oid::regclass::text AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE relkind IN ('r', 'm', 'p') AND relispopulated AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND ($1 OR ${LACKS_STATISTICS}) AND NOT ($2 AND ${READS_FOREIGN_TABLES}) ORDER BY relkind = 'p', relpages`;

/** Updates extensions and builds planner statistics, while the new version serves. */
export async function refreshDatabase(
  input: UpgradeInput & Required<Pick<UpgradeInput, "server">>,
  context: AgentContext,
): Promise<void> {
  const server = { ...input.server, ...(await loginOf(input, context)) };
  context.report({ message: "Updating extensions and building planner statistics." });
  const { outdated, unanalyzed } = await updateAndAnalyze(server, input, context.signal);
  const left = [
    ...(outdated.length > 0 ? [`Run ALTER EXTENSION ... UPDATE yourself for ${firstFew(outdated)}.`] : []),
    ...(unanalyzed.length > 0 ? [`Run ANALYZE yourself on ${firstFew(unanalyzed)}.`] : []),
  ];
  if (left.length > 0) throw new Refusal(outdated.length > 0 ? "ExtensionNotUpdated" : "NotAnalyzed", left.join(" "));
}

/** Returns what failed, each with its error. A `secluded` server must read no other, as a foreign partition would. */
export async function updateAndAnalyze(
  server: Endpoint,
  input: Pick<UpgradeInput, "to" | "jobs"> & { secluded?: boolean },
  signal: AbortSignal,
): Promise<{ outdated: string[]; unanalyzed: string[] }> {
  const all = input.to < CARRIES_STATISTICS;
  const databases = await databaseNames(server);
  const list = async (sql: string, values?: unknown[]): Promise<Map<string, string[]>> => {
    const lists = new Map<string, string[]>();
    for (const name of databases)
      lists.set(name, namesOf(await withSession(server, name, (query) => query(sql, values))));
    return lists;
  };
  const run = (objects: Map<string, string[]>, act: Act, jobs = input.jobs): Promise<string[]> =>
    runOnEach(server, objects, act, jobs, signal);

  const outdated = await run(await list(OUTDATED_EXTENSIONS), updateExtension, 1);
  const tables = await list(TABLES, [all, input.secluded ?? false]);
  // A quick, rough pass comes first where the planner has nothing at all.
  if (all) await run(tables, (query, name) => query(`SET LOCAL default_statistics_target = 5; ANALYZE ${name}`));
  return { outdated, unanalyzed: await run(tables, (query, name) => query(`ANALYZE ${name}`)) };
}

/** Acts on each object of each database, and returns the objects on which it failed. */
async function runOnEach(
  server: Endpoint,
  objects: Map<string, string[]>,
  act: Act,
  jobs: number,
  signal: AbortSignal,
): Promise<string[]> {
  const failed: string[] = [];
  for (const [database, names] of objects) {
    const waiting = names.values();
    const lane = (): Promise<void> =>
      withSession(server, database, async (query) => {
        await query(IMPATIENT);
        for (const name of waiting) {
          signal.throwIfAborted();
          await act(query, name).catch(async (error) => {
            if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
            // A table that was dropped meanwhile needs nothing. The same error can come from a function in its index.
            if (error.code === "42P01" && (await query(IS_GONE, [name])).length > 0) return;
            const cause = [error.message, error.detail, error.where].filter(Boolean).join("; ").replaceAll("\n", " ");
            failed.push(`${name} in database "${database}" (${abridged(cause, 400)})`);
          });
        }
      });
    await Promise.all(Array.from({ length: Math.min(jobs, names.length) }, lane));
  }
  return failed;
}
