import { access, constants, lstat, readlink, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { unlessMissing } from "../../../../shared/storage/files.ts";
import { namesIn } from "../../files/durable-files.ts";
import type { DataFolder, Site } from "../site.ts";

/* What a data folder keeps outside itself, behind links: its tablespaces and its WAL. */

export interface Tablespace {
  oid: string;
  location: string;
  /** Such as `PG_14_202107181`. Each major version has its own in a location. Absent if that cannot be reached. */
  versionFolder?: string;
}

/** A folder of relations' files. */
export interface RelationRoot {
  path: string;
  /** How the data folder reaches it: `base`, or through `pg_tblspc`. */
  inside: string;
  /** This upgrade's scratch folder on the same filesystem. */
  scratch: string;
}

export async function tablespacesOf(folder: DataFolder): Promise<Tablespace[]> {
  const found: Tablespace[] = [];
  for (const oid of (await namesIn(join(folder.path, "pg_tblspc"))).sort()) {
    const location = await targetOf(join(folder.path, "pg_tblspc", oid));
    if (location) found.push({ oid, location, versionFolder: (await versionFoldersIn(location, folder.version))[0] });
  }
  return found;
}

export async function versionFoldersIn(location: string, version: number): Promise<string[]> {
  return (await namesIn(location)).filter((name) => name.startsWith(`PG_${version}_`));
}

/** Where `pg_wal` leads, if it is a link out of the folder. */
export async function walOf(folder: DataFolder): Promise<string | undefined> {
  const target = await targetOf(join(folder.path, "pg_wal"));
  return target && !isWithin(target, folder.path) ? target : undefined;
}

/** Where another version keeps its WAL on the volume of the old one's: `/pgwal/pg18_wal` for `/pgwal/pg14_wal`. */
export async function walFolderFor({ old }: Site, version: number): Promise<string | undefined> {
  const wal = await walOf(old);
  if (!wal) return undefined;
  if (!(await takesSiblings(wal))) return join(wal, `pg${version}_wal`);
  const name = basename(wal);
  return join(dirname(wal), /pg\d+/.test(name) ? name.replace(/pg\d+/, `pg${version}`) : `${name}_pg${version}`);
}

/** Whether another folder can be created beside this one. It cannot beside the root of a volume. */
async function takesSiblings(path: string): Promise<boolean> {
  const [own, parent] = await Promise.all([unlessMissing(stat(path)), unlessMissing(stat(dirname(path)))]);
  if (own && own.dev !== parent?.dev) return false;
  return access(dirname(path), constants.W_OK).then(
    () => true,
    () => false,
  );
}

/** The folders outside it that a data folder cannot do without. */
export async function externalFoldersOf(folder: DataFolder): Promise<string[]> {
  const wal = await walOf(folder);
  const spaces = (await tablespacesOf(folder)).flatMap(({ location, versionFolder }) =>
    versionFolder ? [join(location, versionFolder)] : [],
  );
  return wal ? [...spaces, wal] : spaces;
}

export async function relationRoots(site: Site): Promise<RelationRoot[]> {
  const roots = [{ path: join(site.old.path, "base"), inside: "base", scratch: site.work() }];
  for (const { oid, location, versionFolder } of await tablespacesOf(site.old)) {
    if (!versionFolder) continue;
    const inside = join("pg_tblspc", oid, versionFolder);
    roots.push({ path: join(location, versionFolder), inside, scratch: scratchIn(site, location) });
  }
  return roots;
}

/** Neither a link nor a rename leaves a filesystem, so each volume gets a scratch folder of its own. */
export function scratchIn(site: Site, home: string): string {
  return join(home, `refloat-${basename(site.work())}`);
}

export async function tablespaceScratches(site: Site): Promise<string[]> {
  return (await tablespacesOf(site.old)).map(({ location }) => scratchIn(site, location));
}

export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(`${folder}/`);
}

export async function targetOf(link: string): Promise<string | undefined> {
  const isLink = (await unlessMissing(lstat(link)))?.isSymbolicLink();
  return isLink ? resolve(dirname(link), await readlink(link)) : undefined;
}
