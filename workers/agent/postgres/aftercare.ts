import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import pg from "pg";
import { deleteFiles } from "../../../shared/deletion/delete.ts";
import { DeletionProof } from "../../../shared/deletion/proof.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { AgentContext } from "../protocol.ts";
import { readSystemId } from "./control-file.ts";
import { exists, move } from "./durable-files.ts";
import { firstFew } from "./findings.ts";
import { clearScratch, noteLeftovers } from "./leftovers.ts";
import { outlyingOf, tablespaceScratches } from "./outlying.ts";
import { stopStrayServer } from "./private-server.ts";
import { databaseNames, type Endpoint, loginOf, namesOf, withSession } from "./session.ts";
import { siteOf, type UpgradeInput } from "./site.ts";

/** A statement that waits for a lock makes the clients behind it wait too. */
const IMPATIENT = "SET lock_timeout = '3s'";
const OUTDATED_EXTENSIONS = `
  SELECT quote_ident(name) AS name FROM pg_available_extensions
  WHERE installed_version <> default_version ORDER BY 1`;
/** pg_upgrade carries statistics over from this version on, but never the extended ones. */
const CARRIES_STATISTICS = 18;
const LACKS_STATISTICS = `(NOT EXISTS (SELECT FROM pg_statistic WHERE starelid = c.oid)
  OR EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = c.oid)
  OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indexprs IS NOT NULL
    AND NOT EXISTS (SELECT FROM pg_statistic WHERE starelid = indexrelid)))`;
// Partitioned tables are among them: neither vacuumdb nor autovacuum analyzes those.
const TABLES = `
  SELECT c.oid::regclass::text AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE relkind IN ('r', 'm', 'p') AND relispopulated AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND ($1 OR ${LACKS_STATISTICS}) ORDER BY relkind = 'p', relpages`;

/** Updates extensions and builds planner statistics, while the new version serves. */
export async function refreshDatabase(
  input: UpgradeInput & Required<Pick<UpgradeInput, "server">>,
  context: AgentContext,
): Promise<void> {
  const server = { ...input.server, ...(await loginOf(input, context)) };
  const all = input.to < CARRIES_STATISTICS;
  const databases = await databaseNames(server);
  const list = async (sql: string, values?: unknown[]): Promise<Map<string, string[]>> => {
    const lists = new Map<string, string[]>();
    for (const name of databases)
      lists.set(name, namesOf(await withSession(server, name, (query) => query(sql, values))));
    return lists;
  };
  const run = (
    objects: Map<string, string[]>,
    statement: (name: string) => string,
    jobs = input.jobs,
  ): Promise<string[]> => runOnEach(server, objects, statement, jobs, context.signal);

  const outdated = await run(await list(OUTDATED_EXTENSIONS), (name) => `ALTER EXTENSION ${name} UPDATE`, 1);
  context.report({ message: "Building planner statistics." });
  const tables = await list(TABLES, [all]);
  // A quick, rough pass comes first where the planner has nothing at all.
  if (all) await run(tables, (name) => `SET LOCAL default_statistics_target = 5; ANALYZE ${name}`);
  const unanalyzed = await run(tables, (name) => `ANALYZE ${name}`);

  const left = [
    ...(outdated.length > 0 ? [`Run ALTER EXTENSION ... UPDATE yourself for ${firstFew(outdated)}.`] : []),
    ...(unanalyzed.length > 0 ? [`Run ANALYZE yourself on ${firstFew(unanalyzed)}.`] : []),
  ];
  if (left.length > 0) throw new Refusal(outdated.length > 0 ? "ExtensionNotUpdated" : "NotAnalyzed", left.join(" "));
}

/** Runs a statement on each object of each database, and returns the objects on which it failed. */
async function runOnEach(
  server: Endpoint,
  objects: Map<string, string[]>,
  statement: (name: string) => string,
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
          await query(statement(name)).catch((error) => {
            if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
            // A table that was dropped meanwhile needs nothing.
            if (error.code !== "42P01") failed.push(`${name} in database "${database}" (${messageOf(error)})`);
          });
        }
      });
    await Promise.all(Array.from({ length: Math.min(jobs, names.length) }, lane));
  }
  return failed;
}

/** Deletes the upgrade's scratch folders, and with `dropOld` the old version's folder, tablespaces and WAL. */
export async function tidyVolume(
  input: UpgradeInput & { dropOld: boolean; systemId?: string },
  context: AgentContext,
): Promise<void> {
  const site = siteOf(input, context);
  for (const folder of [site.staged, site.old]) await stopStrayServer(folder);
  // Whatever the input says, the old folder goes only if a new one has taken over.
  if (input.dropOld && (await exists(site.old.path)) && (await exists(join(site.new.path, "PG_VERSION")))) {
    const proof = DeletionProof.succeeded(input.systemId, await readSystemId(site.new.path));
    await noteLeftovers(site, [...(await outlyingOf(site.old)), ...(await tablespaceScratches(site))]);
    await mkdir(site.work(), { recursive: true });
    // Renamed first, so that a half-deleted folder never bears a name that a member starts on.
    await move(site.old.path, site.work("dropped"));
    await deleteFiles(site.work("dropped"), proof);
  }
  await clearScratch(site);
}
