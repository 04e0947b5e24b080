import { createHash } from "node:crypto";
import { lstatSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { exists, move, readRecord, remove, writeRecord } from "../../files/durable-files.ts";
import type { DataFolder, Site } from "../site.ts";
import { relationRoots } from "./external-folders.ts";

const CONTROL = "global/pg_control";
/** pg_upgrade renames the control file before it links the first file, so that no server starts on shared files. */
const DISABLED_CONTROL = "global/pg_control.old";
const BARRED_CONTROL = "global/pg_control.barred";
const FINGERPRINT = "old-files.json";

/** Fingerprints the old files. Call it when pg_upgrade has ended, before any server starts on the linked files. */
export async function recordOldFiles(site: Site): Promise<void> {
  await writeRecord(site.work(FINGERPRINT), await fingerprint(site));
}

/** Whether the old folder still is what it was when the old server last stopped. */
export async function oldFilesIntact(site: Site): Promise<boolean> {
  if (await exists(join(site.old.path, CONTROL))) return true;
  if (!(await exists(join(site.old.path, DISABLED_CONTROL)))) return false;
  const recorded = await readRecord<string>(site.work(FINGERPRINT));
  if (recorded !== undefined) return recorded === (await fingerprint(site));
  // pg_upgrade did not end, so nothing has run on the links, unless the record was lost along with the scratch folder.
  return exists(site.staged.path);
}

/** Whether pg_upgrade has linked this folder's files into another. */
export async function isDisabled({ path }: DataFolder): Promise<boolean> {
  return !(await exists(join(path, CONTROL))) && exists(join(path, DISABLED_CONTROL));
}

/** Lets a server start on an intact old folder again. The folder that shares its files must never start afterwards. */
export async function reopenOldFolder(site: Site): Promise<void> {
  const control = join(site.old.path, CONTROL);
  if (!(await exists(control))) await move(join(site.old.path, DISABLED_CONTROL), control);
  await remove(site.work(FINGERPRINT));
}

/** Keeps a server from starting on the old folder while an online upgrade swaps its copy in. */
export function barOldFolder({ old }: Site): Promise<void> {
  return move(join(old.path, CONTROL), join(old.path, BARRED_CONTROL));
}

export async function unbarOldFolder({ old }: Site): Promise<void> {
  if (await exists(join(old.path, BARRED_CONTROL))) await move(join(old.path, BARRED_CONTROL), join(old.path, CONTROL));
}

/** A linked file is one inode under two names: whatever the new server writes to it shows in its size or its time. */
async function fingerprint(site: Site): Promise<string> {
  const hash = createHash("sha256");
  for (const { path } of await relationRoots(site)) {
    for (const file of (await readdir(path, { recursive: true })).sort()) {
      // The database is down, and a trip through the thread pool takes several times as long as the call.
      const entry = lstatSync(join(path, file), { bigint: true });
      if (entry.isFile()) hash.update(`${file} ${entry.size} ${entry.mtimeNs}\n`);
    }
  }
  return hash.digest("hex");
}
