import { copyFile, mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { lastLines, ProgramFailed } from "../run-program.ts";
import { unlessMissing } from "./durable-files.ts";
import { type DataFolder, runTool, type Site } from "./site.ts";

const POSTGRES_OWN =
  /^(base|global|pg_[a-z_]+|PG_VERSION|postmaster\..*|backup_.*|tablespace_map.*|current_logfiles|pgsql_tmp.*|lost\+found)$/;
const CONFIGURATION = /\.(conf|crt|key|pem|crl)$/;
/** Removed settings that installers wrote, and whose job went away with them. */
const OBSOLETE = ["stats_temp_directory"];

/** The files that people and operators put in a data folder, by their paths inside it. Logs are left out. */
export async function configurationFiles(root: string, inside = ""): Promise<string[]> {
  const found: string[] = [];
  for (const name of await readdir(join(root, inside))) {
    if (!inside && POSTGRES_OWN.test(name)) continue;
    const path = join(inside, name);
    const entry = await unlessMissing(stat(join(root, path)));
    if (entry?.isDirectory()) found.push(...(await configurationFiles(root, path)));
    if (entry?.isFile() && (inside ? CONFIGURATION.test(name) : !/\.(log|csv)$|^core\b/.test(name))) found.push(path);
  }
  return found;
}

/** Copies the old folder's configuration into the staged one, and refuses what the new version rejects. */
export async function carryConfiguration(site: Site): Promise<void> {
  const files = await configurationFiles(site.old.path);
  for (const file of files) {
    await mkdir(dirname(join(site.staged.path, file)), { recursive: true, mode: 0o700 });
    await copyFile(join(site.old.path, file), join(site.staged.path, file));
  }
  // Latin-1 gives every byte back as it was, whatever the file's encoding.
  const edit = async (change: (text: string) => string): Promise<void> => {
    for (const file of files.filter((name) => name.endsWith(".conf"))) {
      const path = join(site.staged.path, file);
      await writeFile(path, change(await readFile(path, "latin1")), "latin1");
    }
  };
  await edit((text) => unpinned(text, Buffer.from(site.old.home ?? site.old.path).toString("latin1")));

  const unknown = (await complaints(site.staged))?.matchAll(/unrecognized configuration parameter "(\w+)"/g) ?? [];
  for (const [, name = ""] of unknown) {
    if (OBSOLETE.includes(name) || (await isAtDefault(site, name))) await edit((text) => without(text, name));
  }
  const rejected = await complaints(site.staged);
  if (rejected === undefined) return;
  throw new Refusal(
    "SettingRejected",
    `PostgreSQL ${site.staged.version} rejects the configuration: ` +
      `${lastLines(rejected.replaceAll(`${site.staged.path}/`, ""), 8)}. ` +
      "Remove or change the setting, with ALTER SYSTEM RESET or in its file.",
  );
}

/** Takes out what ties a configuration to the old folder, which will be deleted. */
export function unpinned(text: string, oldPath: string): string {
  const lines = without(text, "data_directory").split("\n");
  const unpin = (line: string): string => {
    // These two count a relative path from the working directory, not the data folder. Their defaults are right.
    if (line.includes(`'${oldPath}/pg_hba.conf'`)) return without(line, "hba_file");
    if (line.includes(`'${oldPath}/pg_ident.conf'`)) return without(line, "ident_file");
    return /^\s*(ssl_\w+|include\w*|log_directory)\b/i.test(line) ? line.replace(`'${oldPath}/`, "'") : line;
  };
  return lines.map(unpin).join("\n");
}

function without(text: string, setting: string): string {
  return text.replace(new RegExp(`^[ \\t]*${setting}(?=[ \\t=])`, "gim"), "# Left out by the upgrade: $&");
}

/** `postgres -C` reads the whole configuration without starting a server. */
async function complaints(folder: DataFolder): Promise<string | undefined> {
  try {
    await settingOf(folder, "port");
    return undefined;
  } catch (error) {
    if (error instanceof ProgramFailed && error.status !== null) return error.output;
    throw error;
  }
}

async function isAtDefault({ old, work }: Site, name: string): Promise<boolean> {
  const unconfigured = { ...old, path: work("unconfigured") };
  await mkdir(unconfigured.path, { recursive: true });
  await writeFile(join(unconfigured.path, "postgresql.conf"), "");
  try {
    return (await settingOf(old, name)) === (await settingOf(unconfigured, name));
  } catch (error) {
    if (error instanceof ProgramFailed && error.status !== null) return false;
    throw error;
  }
}

function settingOf(folder: DataFolder, name: string): Promise<string> {
  return runTool(folder, "postgres", ["-C", name, "-D", folder.path, "-c", "lc_messages=C", "-c", "log_line_prefix="]);
}
