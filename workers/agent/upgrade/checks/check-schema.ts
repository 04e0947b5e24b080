import { join } from "node:path";
import { lastLines, startProgram } from "../../../../shared/process/run-program.ts";
import { clientEnv, databaseNames, type Endpoint } from "../../engines/postgres/session.ts";
import { ownFailure, runTool, type Site, UNTRANSLATED } from "../site.ts";

// Created here, a tablespace would write into the location of the real one.
const DUMP_OPTIONS = [
  "--binary-upgrade",
  "--quote-all-identifiers",
  "--lock-wait-timeout=60000",
  "--no-sync",
  "--no-tablespaces",
];
const MADE_BY_INITDB = ["postgres", "template1"];

/** What the new version answered to the statements of one dump. */
export interface Rejections {
  what: string;
  errors: string[];
}

/** Makes the dumps and restores that pg_upgrade will make, but goes on after an error. */
export async function loadSchema(
  site: Site,
  old: Endpoint,
  fresh: Endpoint,
  signal: AbortSignal,
): Promise<Rejections[]> {
  const file = join(site.work(), "schema");
  const dump = (tool: string, args: string[], database?: string): Promise<string> =>
    runTool(site.staged, tool, [...DUMP_OPTIONS, ...args, `--file=${file}`], { signal, env: clientEnv(old, database) });
  const load = async (what: string, tool: string, args: string[]): Promise<Rejections> => {
    const env = { ...UNTRANSLATED, ...clientEnv(fresh) };
    const program = startProgram(join(site.staged.bin, tool), args, {
      signal,
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    const failed = await program.ended.catch((error) => {
      // A server that was killed under it is no verdict on the schema.
      if (/server closed the connection|terminating connection/.test(ownFailure(error).output)) throw error;
      return error;
    });
    const errors = errorsIn(program.errors());
    return { what, errors: failed && errors.length === 0 ? [lastLines(failed.output, 4)] : errors };
  };

  await dump("pg_dumpall", ["--globals-only", "--no-role-passwords"]);
  const rejections = [await load("the roles", "psql", ["--no-psqlrc", "--quiet", "--echo-errors", `--file=${file}`])];
  // Another check refuses a name with a line break, which pg_dump cannot write.
  for (const database of (await databaseNames(old)).filter((name) => !/[\n\r]/.test(name))) {
    await dump("pg_dump", ["--schema-only", "--format=custom"], database);
    const clean = MADE_BY_INITDB.includes(database) ? ["--clean"] : [];
    const entry = database === "postgres" ? "template1" : "postgres";
    const args = ["--create", ...clean, "--no-tablespaces", `--dbname=${entry}`, file];
    rejections.push(await load(`the schema of database "${database}"`, "pg_restore", args));
  }
  return rejections;
}

/** Each error, with the first line of the statement that met it, less those that only follow from an earlier one. */
export function errorsIn(output: string): string[] {
  const errors = output
    .split(/ERROR: +/)
    .slice(1)
    .map((text) => ({
      error: text.split("\n", 1)[0] ?? "",
      statement: /^(?:Command was: |.*STATEMENT: +)?((?:CREATE|ALTER|GRANT|REVOKE|COMMENT) .*)/m.exec(text)?.[1],
    }));
  return errors
    .filter(
      ({ error, statement }, index) =>
        index === 0 || statement?.startsWith("CREATE") || !/does not exist|could not find/.test(error),
    )
    .map(({ error, statement }) => (statement ? `${error}, in ${withoutSecrets(statement).slice(0, 200)}` : error));
}

/** A subscription's connection string holds its password. */
function withoutSecrets(statement: string): string {
  return statement.replace(/ CONNECTION E?'.*/, " CONNECTION ...");
}
