import { mkdir, rmdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { codeOf } from "../../../../shared/errors.ts";
import { namesIn, readRecord, remove, writeRecord } from "../../files/durable-files.ts";
import type { Site } from "../site.ts";
import {
  externalFoldersOf,
  tablespaceScratches,
  tablespacesOf,
  versionFoldersIn,
  walFolderFor,
} from "./external-folders.ts";

const LEFTOVERS = "leftovers.json";
const CLAIMED = "claimed.json";
const WAL_ENTRY = /^([0-9A-F]{8,}(\..+)?|archive_status|summaries|xlogtemp\.\d+)$/;
/** What a folder of WAL answers when it is a volume's root, or holds other things too. */
const STAYS = ["ENOTEMPTY", "EBUSY", "EACCES", "EPERM", "EROFS", "ENOENT"];

interface Places {
  locations: string[];
  wal?: string;
}

/** Call it before making or abandoning a folder outside the scratch folder: `clearScratch` deletes those not in use. */
export async function noteLeftovers(site: Site, paths: readonly string[]): Promise<string[]> {
  const noted = (await readRecord<string[]>(site.work(LEFTOVERS))) ?? [];
  const all = [...new Set([...noted, ...paths])];
  if (all.length === noted.length) return all;
  await mkdir(site.work(), { recursive: true });
  await writeRecord(site.work(LEFTOVERS), all);
  return all;
}

/** What lies where the new version's tablespaces and WAL will, and was not put there by this upgrade. */
export async function occupiedPaths(site: Site): Promise<string[]> {
  return (await readRecord(site.work(CLAIMED))) ? [] : occupants(site, await placesOf(site));
}

/** Makes the new version's tablespace and WAL folders this upgrade's, and empties them. Check `occupiedPaths` first. */
export async function claimNewPlaces(site: Site): Promise<void> {
  const places = await placesOf(site);
  await mkdir(site.work(), { recursive: true });
  await writeRecord(site.work(CLAIMED), places);
  for (const path of await occupants(site, places)) await remove(path);
}

/** Deletes all that this upgrade made or replaced, on every volume, unless the old or the new folder uses it. */
export async function clearScratch(site: Site): Promise<void> {
  const claimed = await readRecord<Places>(site.work(CLAIMED));
  const candidates = await noteLeftovers(site, [
    ...(await tablespaceScratches(site)),
    ...(claimed ? await occupants(site, claimed) : []),
    ...(claimed?.wal ? [claimed.wal] : []),
  ]);
  const inUse = [...(await externalFoldersOf(site.old)), ...(await externalFoldersOf(site.new))];
  for (const path of candidates.filter((candidate) => !inUse.includes(candidate))) {
    await (/^(PG_\d+_\d+|refloat-upgrade-.+)$/.test(basename(path)) ? remove(path) : removeWal(path));
  }
  await remove(site.work());
}

async function removeWal(folder: string): Promise<void> {
  for (const name of await namesIn(folder)) {
    if (WAL_ENTRY.test(name)) await remove(join(folder, name));
  }
  await rmdir(folder).catch((error) => {
    if (!STAYS.includes(codeOf(error) ?? "")) throw error;
  });
}

async function placesOf(site: Site): Promise<Places> {
  const locations = (await tablespacesOf(site.old)).map(({ location }) => location);
  return { locations, wal: await walFolderFor(site, site.new.version) };
}

async function occupants(site: Site, { locations, wal }: Places): Promise<string[]> {
  const found: string[] = [];
  for (const location of locations) {
    found.push(...(await versionFoldersIn(location, site.new.version)).map((name) => join(location, name)));
  }
  return wal && (await namesIn(wal)).length ? [...found, wal] : found;
}
