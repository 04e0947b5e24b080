import { chmod, cp, lstat, mkdir, readdir, rename, rmdir, stat, symlink, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { Refusal } from "../../../../../shared/errors.ts";
import { deleteFiles } from "../../../../../shared/repository/deletion/delete.ts";
import type { DeletionProof } from "../../../../../shared/repository/deletion/proof.ts";
import type { TransferOptions } from "../../../../../shared/repository/parts.ts";
import { tablespacesIn } from "../../../../../shared/repository/snapshot-layout.ts";
import type { StoredBackup } from "../../../../../shared/repository/stored-backup.ts";
import { syncPath, unlessMissing } from "../../../../../shared/storage/files.ts";
import { exists, move, namesIn, readRecord, remove, syncTree, writeRecord } from "../../../files/durable-files.ts";
import type { Redirect } from "../../../files/file-tree.ts";
import { type PackedFile, packFiles } from "../../../files/tar-pack.ts";
import { unpackInto } from "../../../files/tar-unpack.ts";
import { Workspace } from "../../../restore/workspace.ts";
import { targetOf } from "../../../upgrade/volume/external-folders.ts";
import { DRAFT_GUARD, isGuarded, KEPT_VERSION, liftGuard, placeGuard, storedVersion, VERSION_FILE } from "./guard.ts";

/*
 * Tablespaces and the WAL may be on volumes of their own, and no rename leaves a filesystem. So the staged copy and the
 * old data each have a folder inside every such place, and their links lead there until they are at home.
 */

/** PostgreSQL's tools pass over names that begin so. */
export const SIDE_FOLDER = "pgsql_tmp.refloat";

/** These belong to the server and not to its data, so they stay where they are: its configuration, certificates and logs. */
const SERVER_FILES = /\.conf(\.backup)?$|^conf\.d$|^(pg_)?log$|^patroni\.|^current_logfiles$|\.(crt|key|pem|crl)$|^\./;
const OWN_CONFIGURATION = ["postgresql.conf", "postgresql.auto.conf"];

/** What the data folder showed before anything was moved. */
export interface Home {
  /** By its link, such as `pg_wal` or `pg_tblspc/16384`, each place outside the data folder. */
  places: Record<string, string>;
  slots: string[];
  /** The highest number that PostgreSQL has given a timeline here. */
  timeline: number;
}

export class PostgresWorkspace extends Workspace {
  /** Missing for a copy that has no home, and keeps everything in its own folder. */
  readHome(): Promise<Home | undefined> {
    return readRecord<Home>(join(this.root, "home.json"));
  }

  async keepServerFiles(): Promise<void> {
    const numbers = (await namesIn(join(this.dataDir, "pg_wal"))).map((name) =>
      Number.parseInt(/^[0-9A-F]{8}/.exec(name)?.[0] ?? "0", 16),
    );
    const home: Home = {
      places: await placesOf(this.dataDir),
      slots: await namesIn(join(this.dataDir, "pg_replslot")),
      timeline: numbers.reduce((highest, number) => Math.max(highest, number), 0),
    };
    await mkdir(this.root, { recursive: true });
    await writeRecord(join(this.root, "home.json"), home);
  }

  placeGuard(): Promise<void> {
    return placeGuard(this.dataDir);
  }

  liftGuard(): Promise<void> {
    return liftGuard(this.dataDir);
  }

  isGuarded(): Promise<boolean> {
    return isGuarded(this.dataDir);
  }

  async entriesOf(folder: string): Promise<string[]> {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const others = ["lost+found", SIDE_FOLDER, DRAFT_GUARD, ...((await isGuarded(folder)) ? [VERSION_FILE] : [])];
    return (await readdir(folder)).filter(
      (name) => !others.includes(name) && !SERVER_FILES.test(name) && join(folder, name) !== this.workDir,
    );
  }

  /** A home without a configuration of its own gets the backup's. */
  async readyToInstall(): Promise<void> {
    const names = await namesIn(this.dataDir);
    if (
      OWN_CONFIGURATION.some((name) => names.includes(name)) &&
      !(await exists(join(this.root, "takes-configuration")))
    )
      return;
    await writeFile(join(this.root, "takes-configuration"), "");
    await mkdir(this.dataDir, { recursive: true, mode: 0o700 });
    await chmod(this.dataDir, 0o700).catch(() => {});
    for (const name of await readdir(this.staged))
      if (SERVER_FILES.test(name) && !names.includes(name))
        await move(join(this.staged, name), join(this.dataDir, name));
  }

  async moveEntries(from: string, to: string): Promise<void> {
    await mkdir(to, { recursive: true, mode: 0o700 });
    // The links are mended where they are now, and only then moved.
    for (const holder of [from, to]) {
      for (const [link, place] of Object.entries(await placesOf(holder))) {
        await this.#notePlace(place);
        const [source, target] = [this.#inPlace(place, from), this.#inPlace(place, to)];
        await mkdir(target, { recursive: true, mode: 0o700 });
        const isOwn = await this.#ownEntries(link, [from, to]);
        for (const name of (await namesIn(source)).filter(isOwn)) await rename(join(source, name), join(target, name));
        await Promise.all([unlessMissing(syncPath(source)), syncPath(target)]);
        await relink(join(holder, link), target);
      }
    }
    const versionName = (await isGuarded(to)) ? KEPT_VERSION : VERSION_FILE;
    for (const name of await this.entriesOf(from))
      await rename(join(from, name), join(to, name === VERSION_FILE || name === KEPT_VERSION ? versionName : name));
    await Promise.all([syncPath(from), syncPath(to)]);
  }

  /**
   * Unpacks a tar stream that has its tablespaces and its WAL inside. Each goes beside the place that it will have.
   * `tablespaces` may be filled in until the stream's first byte.
   */
  unpack(folder: string, bytes: AsyncIterable<Uint8Array>, tablespaces: Record<string, string>): Promise<void> {
    return this.spreadOut(folder, tablespaces, (redirect) => unpackInto(folder, bytes, redirect));
  }

  /** The same for any way to `fill` the folder. */
  async spreadOut<T>(
    folder: string,
    tablespaces: Record<string, string>,
    fill: (redirect: Redirect) => Promise<T>,
  ): Promise<T> {
    const home = await this.readHome();
    const links = new Map<string, string>();
    const elsewhere = async (link: string): Promise<string | undefined> => {
      const place = link === "pg_wal" ? home?.places[link] : home && tablespaces[link.slice("pg_tblspc/".length)];
      if (place && !(links.has(link) && (await exists(links.get(link) ?? ""))))
        links.set(link, await this.#openPlace(place, folder, link));
      return links.get(link);
    };
    const result = await fill(async (name) => {
      const [, link, rest = ""] = /^(?:\.\/)?(pg_wal|pg_tblspc\/\d+)(?:\/(.*))?$/.exec(name) ?? [];
      const root = link && (await elsewhere(link));
      return root ? { root, name: rest } : undefined;
    });
    await mkdir(join(folder, "pg_tblspc"), { recursive: true, mode: 0o700 });
    for (const [link, target] of links) await relink(join(folder, link), target);
    return result;
  }

  /** Gives the tablespaces that a replay made inside the staged copy their own places. */
  async placeTablespaces(tablespaces: Record<string, string>): Promise<void> {
    if (!(await this.readHome())) return;
    for (const [oid, place] of Object.entries(tablespaces)) {
      const inside = join(this.staged, "pg_tblspc", oid);
      if (!(await unlessMissing(lstat(inside)))?.isDirectory()) continue;
      const target = await this.#openPlace(place, this.staged, `pg_tblspc/${oid}`);
      await cp(inside, target, { recursive: true });
      await remove(inside);
      await relink(inside, target);
    }
  }

  /** The folders that hold the staged copy, one for each volume. */
  async stagedFolders(): Promise<string[]> {
    return [this.staged, ...(await this.#sideFolders(this.staged))];
  }

  async flushStaged(): Promise<void> {
    for (const folder of await this.stagedFolders()) await unlessMissing(syncTree(folder));
  }

  /** With its links followed, and the configuration that it ran with. */
  override packPrevious(): AsyncIterable<Buffer> {
    const { previous, dataDir } = this;
    async function* walk(folder: string): AsyncGenerator<PackedFile> {
      for (const child of (await readdir(join(previous, folder))).sort()) {
        const name = join(folder, child);
        yield { name, path: join(previous, name) };
        if ((await stat(join(previous, name))).isDirectory()) yield* walk(name);
      }
    }
    async function* files(): AsyncGenerator<PackedFile> {
      for (const name of await namesIn(dataDir))
        if (name.endsWith(".conf")) yield { name, path: join(dataDir, name), live: true };
      yield* walk("");
    }
    return packFiles(files());
  }

  override async unpackPrevious(backup: StoredBackup, options: TransferOptions): Promise<void> {
    await this.unpack(this.previous, backup.read(options), tablespacesIn(backup.facts));
    for (const name of await readdir(this.previous))
      if (SERVER_FILES.test(name)) await remove(join(this.previous, name));
  }

  override async deletePrevious(proof: DeletionProof): Promise<void> {
    for (const folder of [...(await this.#sideFolders(this.previous)), this.previous]) await deleteFiles(folder, proof);
  }

  override async remove(folder: string = this.root): Promise<void> {
    for (const side of folder === this.root ? await this.#sideFolders(this.previous) : [])
      if ((await namesIn(side)).length > 0) throw new Error(`${side} still holds a database's files`);
    for (const side of await this.#sideFolders(folder)) {
      await remove(side);
      // Only if it is empty.
      await rmdir(dirname(side)).catch(() => {});
    }
    await super.remove(folder);
  }

  async #openPlace(place: string, folder: string, link: string): Promise<string> {
    const names = await unlessMissing(readdir(place));
    const isOwn = Object.values((await this.readHome())?.places ?? {}).includes(place);
    if (!names || (!isOwn && names.some((name) => name.startsWith("PG_")))) {
      const problem = names ? "holds another database's tablespace" : "does not exist";
      const mend = "Give the server an empty folder there, or bring tables back with --table.";
      throw new Refusal("TablespaceUnusable", `The backup has ${link} in ${place}, which ${problem}. ${mend}`);
    }
    await this.#notePlace(place);
    await mkdir(this.#inPlace(place, folder), { recursive: true, mode: 0o700 });
    return this.#inPlace(place, folder);
  }

  /** A tablespace's location may also hold the folders of other major versions. */
  async #ownEntries(link: string, folders: string[]): Promise<(name: string) => boolean> {
    if (link === "pg_wal") return (name) => name !== SIDE_FOLDER && name !== "lost+found";
    const version = (await Promise.all(folders.map(storedVersion))).find(Boolean);
    return (name) => name.startsWith(version ? `PG_${version}_` : "PG_");
  }

  #inPlace(place: string, folder: string): string {
    return folder === this.dataDir ? place : join(place, SIDE_FOLDER, relative(this.workDir, folder));
  }

  async #sideFolders(folder: string): Promise<string[]> {
    return (await this.#places()).map((place) => this.#inPlace(place, folder));
  }

  async #places(): Promise<string[]> {
    return (await readRecord<string[]>(join(this.root, "places.json"))) ?? [];
  }

  /** Comes before anything is put there, so that nothing is ever left behind unknown. */
  async #notePlace(place: string): Promise<void> {
    const known = await this.#places();
    await mkdir(this.root, { recursive: true });
    if (!known.includes(place)) await writeRecord(join(this.root, "places.json"), [...known, place]);
  }
}

/** By its link, where each of a folder's tablespaces, and its WAL, is when that folder is at home. */
export async function placesOf(folder: string): Promise<Record<string, string>> {
  const places: Record<string, string> = {};
  const spaces = (await namesIn(join(folder, "pg_tblspc"))).filter((name) => /^\d+$/.test(name));
  for (const link of ["pg_wal", ...spaces.map((oid) => `pg_tblspc/${oid}`)]) {
    const target = await targetOf(join(folder, link));
    if (!target) continue;
    // The last such folder is the place's own: a data folder's work folder may have that name too.
    const side = target.lastIndexOf(`/${SIDE_FOLDER}/`);
    places[link] = side < 0 ? target : target.slice(0, side);
  }
  return places;
}

async function relink(link: string, target: string): Promise<void> {
  await remove(`${link}.new`);
  await symlink(target, `${link}.new`);
  await move(`${link}.new`, link);
}
