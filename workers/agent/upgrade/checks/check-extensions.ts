import pg from "pg";
import { messageOf } from "../../../../shared/errors.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { described, type Endpoint, inEachDatabase, namesOf, queryServer } from "../../engines/postgres/session.ts";
import { about, blocker } from "../../protocol/findings.ts";

const INSTALLED = "SELECT extname AS name, current_database() AS database FROM pg_extension ORDER BY 1";
const LOOSE_LIBRARIES = `
  SELECT DISTINCT probin AS name, current_database() AS database
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang
  WHERE lanname = 'c' AND p.oid >= 16384 AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')`;

interface Use {
  name: string;
  database: string;
}

/** The extensions, and the libraries of functions outside any, that the new installation lacks. */
export async function checkExtensions(old: Endpoint, fresh: Endpoint, version: number): Promise<Finding[]> {
  const available = namesOf(await queryServer(fresh, "SELECT name FROM pg_available_extensions"));
  const installed = await inEachDatabase<Use>(old, (query) => query(INSTALLED));
  const missing = installed.filter(({ name }) => !available.includes(name));

  const unloadable: string[] = [];
  for (const use of await inEachDatabase<Use>(old, (query) => query(LOOSE_LIBRARIES))) {
    await queryServer(fresh, `LOAD ${pg.escapeLiteral(use.name)}`).catch((error) => {
      if (!(error instanceof pg.DatabaseError)) throw error;
      unloadable.push(`${described(use)} (${messageOf(error)})`);
    });
  }
  return [
    ...about(missing.map(described), (names) =>
      blocker(
        "Extensions",
        `PostgreSQL ${version} lacks the extension ${names}.`,
        "Use an image that has it, or run DROP EXTENSION.",
      ),
    ),
    ...about(unloadable, (names) =>
      blocker(
        "Extensions",
        `PostgreSQL ${version} cannot load the library ${names}.`,
        "Use an image that has it, or drop the functions that use it.",
      ),
    ),
  ];
}
