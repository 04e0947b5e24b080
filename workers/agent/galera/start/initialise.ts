import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { OPTION_MODIFIERS } from "../../../../shared/engines/mysql/option-file.ts";
import { findInstallation } from "../../engines/mysql/server/installation.ts";
import { withPrivateFolder } from "../../engines/mysql/server/private-folder.ts";
import { withPrivateServer } from "../../engines/mysql/server/private-server.ts";
import { hasZoneFiles, isNamedZone, loadTimeZones } from "../../engines/mysql/server/time-zones.ts";
import { runProgram } from "../../run-program.ts";
import { adoptData } from "./data-folder.ts";
import type { ServerSettings } from "./server-files.ts";

/**
 * The settings that shape a data folder. The others are left out, since a server that initialises stops at those
 * that need a plugin, or tables such as the time zones'.
 */
const LAYOUT =
  /^(lower_case_table_names|aria_block_size|aria_log_dir_path|innodb_(page_size|data_file_path|data_home_dir|undo_directory|undo_tablespaces|log_group_home_dir|log_file_size|log_files_in_group|redo_log_capacity))$/;

/** Fills an empty data folder, laid out as the configuration asks and with the image's time zones. */
export async function initialise(settings: ServerSettings, signal: AbortSignal): Promise<void> {
  const draft = join(settings.dataDir, "initialising");
  await mkdir(draft);
  const layout = layoutArgs(await configuredOptions(settings, signal));
  const { program, args } = settings.installation.flavour.initialise(draft);
  await runProgram(program, [...args, ...layout], { signal });
  await addTimeZones(draft, layout, signal);
  await adoptData(settings.dataDir, draft);
}

/** Restored data may come from a server without time zones, and then would not start under a named one. */
export async function provideConfiguredZone(settings: ServerSettings, signal: AbortSignal): Promise<void> {
  const options = await configuredOptions(settings, signal);
  if (isNamedZone(options.get("default_time_zone"))) await addTimeZones(settings.dataDir, layoutArgs(options), signal);
}

async function addTimeZones(dataDir: string, args: string[], signal: AbortSignal): Promise<void> {
  if (!hasZoneFiles()) return;
  const options = { installation: await findInstallation(), dataDir, settings: {}, args, signal };
  await withPrivateServer(options, (server) => loadTimeZones(server, signal));
}

function layoutArgs(options: Map<string, string>): string[] {
  return [...options].flatMap(([name, value]) => (LAYOUT.test(name) ? `--loose-${name}=${value}` : []));
}

/** The server itself reads the text, since only it knows all its sections and follows `!include`. */
function configuredOptions(settings: ServerSettings, signal: AbortSignal): Promise<Map<string, string>> {
  return withPrivateFolder(async (folder) => {
    const file = join(folder, "configured.cnf");
    await writeFile(file, `[mysqld]\n${settings.configuration}\n`, { mode: 0o600 });
    const args = [`--defaults-file=${file}`, "--print-defaults"];
    const printed = await runProgram(settings.installation.server, args, { signal });
    const options = [...printed.matchAll(/(?<=\s)--([\w-]+)(?:=(\S*))?/g)];
    return new Map(
      options.map(([, name = "", value = "1"]) => [name.replaceAll("-", "_").replace(OPTION_MODIFIERS, ""), value]),
    );
  });
}
