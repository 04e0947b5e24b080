import { chmod, mkdir, readdir, readFile, readlink, rmdir, stat, symlink, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Refusal } from "../../../../shared/errors.ts";
import { unlessMissing } from "../../../../shared/storage/files.ts";
import { exists, move, remove } from "../../files/durable-files.ts";
import { homeOf, type Layout, shelvedPath } from "./layout.ts";

/*
 * Nothing keeps Kubernetes or an operator from starting a pod midway, and a lock file does not reach across
 * containers. So the data moves to the shelf, and a guard takes its place: a PG_VERSION that names no version.
 * No server starts on such a folder, and no entrypoint takes it for an empty one. A home may be a volume's root,
 * so its entries move one by one; the suffix of the folder on the shelf says which way they are going.
 */

const VERSION_FILE = "PG_VERSION";
const GUARD = "Refloat is upgrading this database\n";
const UNDER_WAY = /^pg(\d+)\.(closing|opening)$/;
/** Configuration may name files by their paths in the home, so links to them stay there. */
const NOT_LINKED = /^(base|global|pg_[a-z_]+|PG_VERSION|postmaster\..*|.*\.signal)$/;

/** The major version of the data in a folder, if it holds any. */
export async function versionIn(folder: string): Promise<number | undefined> {
  return Number(await unlessMissing(readFile(join(folder, VERSION_FILE), "utf8"))) || undefined;
}

async function isGuarded(home: string): Promise<boolean> {
  return (await unlessMissing(readFile(join(home, VERSION_FILE), "utf8"))) === GUARD;
}

/** Finishes the move that a killed task left half done. */
export async function settleShelf(layout: Layout): Promise<void> {
  for (const name of (await unlessMissing(readdir(layout.shelf))) ?? []) {
    const [, version, way] = UNDER_WAY.exec(name) ?? [];
    if (way) await (way === "closing" ? finishClosing : finishOpening)(layout, Number(version));
  }
}

/** Moves this version's data, if it is at home, to the shelf. An empty home is guarded too. */
export async function shelve(layout: Layout, version: number): Promise<void> {
  const home = homeOf(layout, version);
  if ((await versionIn(home)) !== version) {
    if ((await entriesOf(layout, home)).length === 0) await putGuard(layout, home);
    return;
  }
  await requireRoomOnShelf(layout, version);
  await mkdir(`${shelvedPath(layout, version)}.closing`, { recursive: true });
  await finishClosing(layout, version);
}

/** Refuses data at home whose place on the shelf is taken. */
export async function requireRoomOnShelf(layout: Layout, version: number): Promise<void> {
  const [home, shelved] = [homeOf(layout, version), shelvedPath(layout, version)];
  if ((await versionIn(home)) !== version || !(await exists(shelved))) return;
  const both = `${home} and ${shelved} both hold a PostgreSQL ${version} folder.`;
  throw new Refusal("UpgradeBlocked", `${both} Move away the one that is not in use.`);
}

async function finishClosing(layout: Layout, version: number): Promise<void> {
  const [home, shelved] = [homeOf(layout, version), shelvedPath(layout, version)];
  const closing = `${shelved}.closing`;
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
  await move(closing, shelved);
  for (const name of await readdir(shelved)) {
    if (!NOT_LINKED.test(name)) await symlink(join(shelved, name), join(home, name));
  }
}

/** A lock file from before the stop is that of a server which was killed. */
async function startedSince(home: string, stoppedAt = Number.POSITIVE_INFINITY): Promise<boolean> {
  const lock = await unlessMissing(readFile(join(home, "postmaster.pid"), "utf8"));
  return lock !== undefined && Number(lock.split("\n")[2]) * 1000 > stoppedAt;
}

/** Moves this version's data, if it is on the shelf, to where a server starts on it. */
export async function unshelve(layout: Layout, version: number): Promise<void> {
  const [home, shelved] = [homeOf(layout, version), shelvedPath(layout, version)];
  if (!(await exists(shelved))) return;
  if (await versionIn(home)) {
    throw new Refusal("HomeTaken", `${home} already holds a database, so ${shelved} stays where it is.`);
  }
  await putGuard(layout, home);
  await removeLinks(layout, home);
  await chmod(home, (await stat(shelved)).mode & 0o777);
  await move(shelved, `${shelved}.opening`);
  await finishOpening(layout, version);
}

async function finishOpening(layout: Layout, version: number): Promise<void> {
  const opening = `${shelvedPath(layout, version)}.opening`;
  // The guard goes last, replaced by the real file.
  const names = (await readdir(opening)).sort((a, b) => Number(a === VERSION_FILE) - Number(b === VERSION_FILE));
  for (const name of names) await move(join(opening, name), join(homeOf(layout, version), name));
  await rmdir(opening);
}

/** Removes the guarded home of a version that has no data any more. Only for layouts with one home a version. */
export async function removeGuard(layout: Layout, version: number): Promise<void> {
  const home = homeOf(layout, version);
  if ((await isGuarded(home)) && !(await exists(shelvedPath(layout, version)))) await remove(home);
}

async function putGuard(layout: Layout, home: string): Promise<void> {
  await mkdir(home, { recursive: true, mode: 0o700 });
  await putVersionFile(layout, home, GUARD);
}

async function putVersionFile({ shelf }: Layout, folder: string, text: string): Promise<void> {
  await mkdir(shelf, { recursive: true });
  await writeFile(join(shelf, VERSION_FILE), text, { mode: 0o600, flush: true });
  await move(join(shelf, VERSION_FILE), join(folder, VERSION_FILE));
}

async function removeLinks(layout: Layout, home: string): Promise<void> {
  for (const entry of await readdir(home, { withFileTypes: true })) {
    const path = join(home, entry.name);
    if (entry.isSymbolicLink() && (await readlink(path)).startsWith(`${layout.shelf}/`)) await remove(path);
  }
}

async function entriesOf({ shelf }: Layout, home: string): Promise<string[]> {
  const names = (await unlessMissing(readdir(home))) ?? [];
  return names.filter((name) => name !== "lost+found" && name !== basename(shelf));
}
