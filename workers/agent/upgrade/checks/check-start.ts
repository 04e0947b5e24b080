import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, Refusal } from "../../../../shared/errors.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type PrivateServerOptions, withPrivateServer } from "../../engines/postgres/private-server.ts";
import { queryServer } from "../../engines/postgres/session.ts";
import { about, blocker } from "../../protocol/findings.ts";
import { blankConfiguration, settingOf } from "../carry-configuration.ts";
import type { DataFolder } from "../site.ts";

const PRELOAD_SETTINGS = ["shared_preload_libraries", "session_preload_libraries"];

/**
 * Starts the staged folder with the database's own `pg_hba.conf`, which no other private server reads.
 * What stops it is taken out of its configuration, so that the rehearsal can go on.
 */
export async function checkStart(staged: DataFolder, options: PrivateServerOptions): Promise<Finding[]> {
  const libraries: string[] = [];
  const findings: Finding[] = [];
  const own = { ...options, settings: { ...options.settings, hba_file: await settingOf(staged, "hba_file") } };
  const preloadsInSessions = (await settingOf(staged, "session_preload_libraries")) !== "";
  for (;;) {
    try {
      await withPrivateServer(staged, own, async () => {});
      if (preloadsInSessions) await withPrivateServer(staged, options, (fresh) => queryServer(fresh, "SELECT"));
    } catch (error) {
      const library = /could not (?:access file|load library) "(.+?)"/.exec(messageOf(error))?.[1];
      if (library && (await stopPreloading(staged, library))) {
        libraries.push(library);
        continue;
      }
      if (!(error instanceof Refusal)) throw error;
      findings.push(blocker("Settings", error.message.replace(/ Mend what it names\.$/, ""), "Mend what it names."));
      await blankConfiguration(staged);
    }
    break;
  }
  const lacking = about(libraries, (names) =>
    blocker(
      "Extensions",
      `PostgreSQL ${staged.version} cannot preload the library ${names}.`,
      `Use an image that has it, or take it out of ${PRELOAD_SETTINGS.join(" and ")}.`,
    ),
  );
  return [...lacking, ...findings];
}

/** False if no setting names the library. */
async function stopPreloading(staged: DataFolder, library: string): Promise<boolean> {
  for (const setting of PRELOAD_SETTINGS) {
    const listed = (await settingOf(staged, setting)).split(",");
    const others = listed.filter((entry) => entry.trim().replaceAll('"', "") !== library);
    if (others.length === listed.length) continue;
    const value = others.join(",").replaceAll("'", "''");
    await appendFile(join(staged.path, "postgresql.auto.conf"), `\n${setting} = '${value}'\n`);
    return true;
  }
  return false;
}
