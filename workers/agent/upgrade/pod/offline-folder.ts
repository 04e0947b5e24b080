import { chmod, mkdir, readdir, readlink, rmdir, stat, symlink, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Refusal } from "../../../../shared/errors.ts";
import { readIfPresent } from "../../../../shared/storage/files.ts";
import { exists, move, namesIn, remove } from "../../files/durable-files.ts";
import { homeOf, type Layout, offlinePath } from "./layout.ts";

/*
 * Nothing keeps Kubernetes or an operator from starting a pod midway, and a lock file does not reach across
 * containers. So the data moves to the offline folder, and a guard takes its place: a PG_VERSION that names no version.
 * No server starts on such a folder, and no entrypoint takes it for an empty one. A home may be a volume's root,
 * so its entries move one by one; the suffix of the folder in the offline folder says which way they are going.
 */

const VERSION_FILE = "PG_VERSION";
const GUARD = "Refloat is upgrading this database\n";
const UNDER_WAY = /^pg(\d+)\.(closing|opening)$/;
/** Configuration may name files by their paths in the home, so links to them stay there. */
const NOT_LINKED = /^(base|global|pg_[a-z_]+|PG_VERSION|postmaster\..*|.*\.signal)$/;

/** The major version of the data in a folder, if it holds any. */
export async function versionIn(folder: string): Promise<number | undefined> {
  return Number(await readIfPresent(join(folder, VERSION_FILE))) || undefined;
}

/** Finishes the move that a killed task left half done. */
export async function finishMoves(layout: Layout): Promise<void> {
  for (const name of await namesIn(layout.offlineDir)) {
    const [, version, way] = UNDER_WAY.exec(name) ?? [];
    if (way) await (way === "closing" ? finishClosing : finishOpening)(layout, Number(version));
  }
}

/** Moves this version's data, if it is at home, to the offline folder. An empty home is guarded too. */
export async function takeOffline(layout: Layout, version: number): Promise<void> {
  const home = homeOf(layout, version);
  if ((await versionIn(home)) !== version) {
    if ((await entriesOf(layout, home)).length === 0) await putGuard(layout, home);
    return;
  }
  await requireOfflineRoom(layout, version);
  await mkdir(`${offlinePath(layout, version)}.closing`, { recursive: true });
  await finishClosing(layout, version);
}

/** Refuses data at home whose place in the offline folder is taken. */
export async function requireOfflineRoom(layout: Layout, version: number): Promise<void> {
  const [home, offline] = [homeOf(layout, version), offlinePath(layout, version)];
  if ((await versionIn(home)) !== version || !(await exists(offline))) return;
  const both = `${home} and ${offline} both hold a PostgreSQL ${version} folder.`;
  throw new Refusal("UpgradeBlocked", `${both} Move away the one that is not in use.`);
}

async function finishClosing(layout: Layout, version: number): Promise<void> {
  const [home, offline] = [homeOf(layout, version), offlinePath(layout, version)];
  const closing = `${offline}.closing`;
  await putGuard(layout, home);
  if (await startedSince(home, layout.stoppedAt)) {
    await putVersionFile(layout, home, `${version}\n`);
    await rmdir(closing);
    throw new Refusal("ClusterChanged", `Someone else started a server on ${home} during the upgrade.`);
  }
  for (const name of await entriesOf(layout, home)) {
    if (name !== VERSION_FILE) await move(join(home, name), join(closing, name));
  }
  // A pod's fsGroup may have opened the folder further than PostgreSQL allows.
  await chmod(closing, ((await stat(home)).mode & 0o777) === 0o750 ? 0o750 : 0o700);
  await putVersionFile(layout, closing, `${version}\n`);
  await move(closing, offline);
  for (const name of await readdir(offline)) {
    if (!NOT_LINKED.test(name)) await symlink(join(offline, name), join(home, name));
  }
}

/** A lock file from before the stop is that of a server which was killed. */
async function startedSince(home: string, stoppedAt = Number.POSITIVE_INFINITY): Promise<boolean> {
  const lock = await readIfPresent(join(home, "postmaster.pid"));
  return lock !== undefined && Number(lock.split("\n")[2]) * 1000 > stoppedAt;
}

/** Moves this version's data, if it is in the offline folder, to where a server starts on it. */
export async function bringOnline(layout: Layout, version: number): Promise<void> {
  const [home, offline] = [homeOf(layout, version), offlinePath(layout, version)];
  if (!(await exists(offline))) return;
  if (await versionIn(home)) {
    throw new Refusal("HomeTaken", `${home} already holds a database, so ${offline} stays where it is.`);
  }
  await putGuard(layout, home);
  await removeLinks(layout, home);
  await chmod(home, (await stat(offline)).mode & 0o777);
  await move(offline, `${offline}.opening`);
  await finishOpening(layout, version);
}

async function finishOpening(layout: Layout, version: number): Promise<void> {
  const opening = `${offlinePath(layout, version)}.opening`;
  // The guard goes last, replaced by the real file.
  const names = (await readdir(opening)).sort((a, b) => Number(a === VERSION_FILE) - Number(b === VERSION_FILE));
  for (const name of names) await move(join(opening, name), join(homeOf(layout, version), name));
  await rmdir(opening);
}

/** Removes the guarded home of a version that has no data any more. Only for layouts with one home a version. */
export async function removeGuard(layout: Layout, version: number): Promise<void> {
  const home = homeOf(layout, version);
  const isGuarded = (await readIfPresent(join(home, VERSION_FILE))) === GUARD;
  if (isGuarded && !(await exists(offlinePath(layout, version)))) await remove(home);
}

async function putGuard(layout: Layout, home: string): Promise<void> {
  await mkdir(home, { recursive: true, mode: 0o700 });
  await putVersionFile(layout, home, GUARD);
}

async function putVersionFile({ offlineDir }: Layout, folder: string, text: string): Promise<void> {
  await mkdir(offlineDir, { recursive: true });
  await writeFile(join(offlineDir, VERSION_FILE), text, { mode: 0o600, flush: true });
  await move(join(offlineDir, VERSION_FILE), join(folder, VERSION_FILE));
}

async function removeLinks(layout: Layout, home: string): Promise<void> {
  for (const entry of await readdir(home, { withFileTypes: true })) {
    const path = join(home, entry.name);
    if (entry.isSymbolicLink() && (await readlink(path)).startsWith(`${layout.offlineDir}/`)) await remove(path);
  }
}

async function entriesOf({ offlineDir }: Layout, home: string): Promise<string[]> {
  return (await namesIn(home)).filter((name) => name !== "lost+found" && name !== basename(offlineDir));
}
