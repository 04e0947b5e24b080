import { constants, copyFile, link, mkdir, readdir, realpath, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf, Refusal } from "../../../../shared/errors.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { exists, namesIn, remove } from "../../files/durable-files.ts";
import { about, blocker } from "../../protocol/findings.ts";
import { TRANSFER_METHODS } from "../pg-upgrade.ts";
import type { DataFolder, Site, UpgradeInput } from "../site.ts";
import { isWithin, relationRoots, tablespacesOf, walOf } from "../volume/external-folders.ts";
import { occupiedPaths } from "../volume/leftovers.ts";

export async function checkPrograms(folders: readonly DataFolder[], { from, to }: UpgradeInput): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { bin, version } of folders) {
    if (await exists(join(bin, "postgres"))) continue;
    const mend = `Use a spec.image, or a program folder, that has both ${from} and ${to}, or choose another spec.toPostgresVersion.`;
    findings.push(blocker("Programs", `PostgreSQL ${version} is not installed in ${bin}.`, mend));
  }
  return findings;
}

export async function requireDatabase({ old }: Site): Promise<void> {
  if (await exists(join(old.path, "PG_VERSION"))) return;
  throw new Refusal("UpgradeBlocked", `${old.path} holds no database. Check spec.fromPostgresVersion.`);
}

/** What the volumes alone show to be hopeless. */
export async function checkFolders(site: Site): Promise<Finding[]> {
  const taken = (await namesIn(site.new.path)).length ? [site.new.path] : [];
  return [...checkUnused([...taken, ...(await occupiedPaths(site))]), ...(await checkExternalFolders(site))];
}

/** `found` lies where the new version's files will. */
export function checkUnused(found: readonly string[]): Finding[] {
  return about(found, (names) => blocker("Folders", `${names} already exists and may hold data.`, "Move it away."));
}

async function checkExternalFolders({ old }: Site): Promise<Finding[]> {
  const wal = await walOf(old);
  const unreachable = wal && !(await exists(wal)) ? [wal] : [];
  const nested: string[] = [];
  const spaces = await tablespacesOf(old);
  for (const { location, versionFolder } of spaces) {
    if (!versionFolder) unreachable.push(location);
    else if (isWithin(await realpath(location), await realpath(old.path))) nested.push(location);
  }
  const entries = await readdir(join(old.path, "pg_tblspc"));
  const inPlace = entries.filter((entry) => /^\d+$/.test(entry) && !spaces.some(({ oid }) => oid === entry));
  return [
    ...about(unreachable, (names) =>
      blocker("Folders", `The task cannot see the database's files in ${names}.`, "Keep them on the member's volumes."),
    ),
    ...about([...nested, ...inPlace.map((oid) => join(old.path, "pg_tblspc", oid))], (names) =>
      blocker(
        "Folders",
        `Tablespaces lie inside the old data folder, which will be deleted: ${names}.`,
        "Move their contents to another tablespace and drop them.",
      ),
    ),
  ];
}

/** Tries the method on every filesystem that holds tables. pg_upgrade itself tries only the data folder's. */
export async function checkTransferMethod(site: Site, { method, to }: UpgradeInput): Promise<Finding[]> {
  const refuse = (problem: string): Finding[] => [
    blocker(
      "TransferMethod",
      `spec.transferMethod ${method} ${problem}.`,
      `Use ${method === "Link" ? "" : "Link or "}Copy.`,
    ),
  ];
  const { since } = TRANSFER_METHODS[method];
  if (to < since) return refuse(`needs PostgreSQL ${since} or later`);
  if (method !== "Link" && method !== "Clone") return [];
  for (const { path, scratch } of await relationRoots(site)) {
    const [source, target] = [join(scratch, "probe"), join(scratch, "probe-copy")];
    await mkdir(scratch, { recursive: true });
    await remove(target);
    await writeFile(source, "probe");
    try {
      await (method === "Link" ? link(source, target) : copyFile(source, target, constants.COPYFILE_FICLONE_FORCE));
    } catch (error) {
      if (codeOf(error) === "ENOSPC") throw error;
      return refuse(`does not work on the filesystem of ${dirname(path)} (${codeOf(error)})`);
    }
  }
  return [];
}
