import { appendFile, copyFile, mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { lastLines } from "../../../shared/process/run-program.ts";
import type { Finding } from "../../../shared/resources/operations/rehearsal.ts";
import { unlessMissing } from "../../../shared/storage/files.ts";
import { about, blocker } from "../protocol/findings.ts";
import { crosses, type DataFolder, ownFailure, runTool, type Site } from "./site.ts";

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

/** Copies the old folder's configuration into the staged one. What the new version rejects is reported and left out. */
export async function carryConfiguration(site: Site): Promise<Finding[]> {
  const { old, staged } = site;
  for (const file of await configurationFiles(old.path)) {
    await mkdir(dirname(join(staged.path, file)), { recursive: true, mode: 0o700 });
    await copyFile(join(old.path, file), join(staged.path, file));
  }
  await unpinConfiguration(staged, old);

  const rejected: string[] = [];
  const removed = new Set<string>();
  // The server names one kind of error at a time.
  for (let output = await complaints(staged); output !== undefined; output = await complaints(staged)) {
    const text = output.replaceAll(`${staged.path}/`, "");
    const named = [...text.matchAll(/(?:LOG|ERROR|FATAL): +(.*parameter "([\w.]+)".*)(?:\n(?:DETAIL|HINT): +(.*))?/g)];
    const unseen = named.filter(([, , name = ""]) => !removed.has(name));
    if (unseen.length === 0) {
      rejected.push(lastLines(text, 8));
      await blankConfiguration(staged);
      break;
    }
    for (const [, complaint = "", name = "", hint] of unseen) {
      const gone = complaint.startsWith("unrecognized");
      const harmless = gone && (OBSOLETE.includes(name) || (await isAtDefault(site, name)));
      if (!harmless) rejected.push(hint ? `${complaint} (${hint})` : complaint);
      await editConfiguration(staged, (content) => without(content, name));
      removed.add(name);
    }
  }
  await keepRoomForOrigins(site);
  return about(rejected, (names) =>
    blocker(
      "Settings",
      `PostgreSQL ${staged.version} rejects the configuration: ${names}.`,
      "Remove or change the setting, with ALTER SYSTEM RESET or in its file.",
    ),
  );
}

/** Each subscription takes a replication origin. Before 18 there were as many of those as of slots. */
async function keepRoomForOrigins({ old, staged }: Site): Promise<void> {
  if (!crosses({ from: old.version, to: staged.version }, 18)) return;
  const [slots, origins] = await Promise.all(
    ["max_replication_slots", "max_active_replication_origins"].map((name) => settingOf(staged, name)),
  );
  if (Number(slots) > Number(origins))
    await appendFile(join(staged.path, "postgresql.auto.conf"), `\nmax_active_replication_origins = ${slots}\n`);
}

/** Lets a rehearsal go on with a configuration that it has already refused. */
export async function blankConfiguration({ path }: DataFolder): Promise<void> {
  for (const file of ["postgresql.conf", "postgresql.auto.conf"]) await writeFile(join(path, file), "");
}

/** Lets a folder start under another name than that of `former`, for which its configuration was written. */
export function unpinConfiguration(folder: DataFolder, former: DataFolder): Promise<void> {
  return editConfiguration(folder, (text) =>
    unpinned(text, Buffer.from(former.home ?? former.path).toString("latin1")),
  );
}

async function editConfiguration(folder: DataFolder, change: (text: string) => string): Promise<void> {
  for (const file of (await configurationFiles(folder.path)).filter((name) => name.endsWith(".conf"))) {
    const path = join(folder.path, file);
    // Latin-1 gives every byte back as it was, whatever the file's encoding.
    const text = await readFile(path, "latin1");
    if (change(text) !== text) await writeFile(path, change(text), "latin1");
  }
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
function complaints(folder: DataFolder): Promise<string | undefined> {
  return settingOf(folder, "port").then(
    () => undefined,
    (error) => ownFailure(error).output,
  );
}

async function isAtDefault({ old, work }: Site, name: string): Promise<boolean> {
  const unconfigured = { ...old, path: work("unconfigured") };
  await mkdir(unconfigured.path, { recursive: true });
  await writeFile(join(unconfigured.path, "postgresql.conf"), "");
  const value = (folder: DataFolder): Promise<unknown> => settingOf(folder, name).catch(ownFailure);
  return (await value(old)) === (await value(unconfigured));
}

export async function settingOf(folder: DataFolder, name: string): Promise<string> {
  const args = ["-C", name, "-D", folder.path, "-c", "lc_messages=C", "-c", "log_line_prefix="];
  return (await runTool(folder, "postgres", args)).trim();
}
