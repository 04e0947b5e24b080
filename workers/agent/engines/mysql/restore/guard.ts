import { mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { GUARD_FILE } from "../../../../../shared/engines/mysql/guard-file.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { syncPath, unlessMissing } from "../../../../../shared/storage/files.ts";
import { exists, move, remove } from "../../../files/durable-files.ts";

/*
 * Nothing keeps a person or a GitOps tool from scaling a StatefulSet up midway, and no lock reaches across containers.
 * So a guard lies in the data folder. While files are away, stand-ins stay for two of them: without `ibdata1` MariaDB
 * would begin a new database, and without a folder `mysql` an image's entrypoint would.
 */

const TEXT =
  "Refloat is restoring this database, and keeps its server from starting. It removes this file when it is done.\n";
const DRAFT = `${GUARD_FILE}.new`;
export const SYSTEM_TABLESPACE = "ibdata1";
export const SYSTEM_FOLDER = "mysql";

export function isGuarded(dataDir: string): Promise<boolean> {
  return isStandIn(join(dataDir, GUARD_FILE));
}

/** Whether the data's own files have left. The system tablespace is the last to go, and the first to come. */
export function isVacated(dataDir: string): Promise<boolean> {
  return isStandIn(join(dataDir, SYSTEM_TABLESPACE));
}

export async function placeGuard(dataDir: string): Promise<void> {
  if (await isGuarded(dataDir)) return;
  if (await exists(join(dataDir, GUARD_FILE))) {
    const why = "A restore in place needs MySQL 8.0.30 or MariaDB 10.5, or later.";
    throw new Refusal(
      "UnsupportedServer",
      `${why} Upgrade the server, bring tables back with --table, or make a clone.`,
    );
  }
  await mkdir(dataDir, { recursive: true });
  await writeStandIn(join(dataDir, GUARD_FILE));
  if (!(await exists(join(dataDir, SYSTEM_FOLDER)))) await holdPlaces(dataDir);
}

/** Call it once the data's own files have left. */
export async function holdPlaces(dataDir: string): Promise<void> {
  await mkdir(join(dataDir, SYSTEM_FOLDER), { recursive: true });
  if (!(await exists(join(dataDir, SYSTEM_TABLESPACE)))) await writeStandIn(join(dataDir, SYSTEM_TABLESPACE));
}

export async function liftGuard(dataDir: string): Promise<void> {
  const standIns = await guardEntries(dataDir);
  // The guard itself is the first of them, and goes last.
  for (const name of standIns.reverse()) await remove(join(dataDir, name));
  if (standIns.length > 0) await syncPath(dataDir);
}

/** The entries of a data folder that are the guard's, and not the database's. */
export async function guardEntries(dataDir: string): Promise<string[]> {
  if (!(await isGuarded(dataDir))) return [];
  const isEmpty = (await unlessMissing(readdir(join(dataDir, SYSTEM_FOLDER))))?.length === 0;
  return [
    GUARD_FILE,
    DRAFT,
    ...((await isVacated(dataDir)) ? [SYSTEM_TABLESPACE] : []),
    ...(isEmpty ? [SYSTEM_FOLDER] : []),
  ];
}

async function isStandIn(path: string): Promise<boolean> {
  // The real files are large.
  return (await unlessMissing(stat(path)))?.size === TEXT.length && (await readFile(path, "utf8")) === TEXT;
}

async function writeStandIn(path: string): Promise<void> {
  const draft = join(dirname(path), DRAFT);
  await writeFile(draft, TEXT, { flush: true });
  await move(draft, path);
}
