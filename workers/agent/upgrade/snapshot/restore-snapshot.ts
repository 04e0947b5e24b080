import { chmod, mkdir, stat, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { parseLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { codeOf, messageOf, Refusal } from "../../../../shared/errors.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { readManifest } from "../../../../shared/repository/manifest.ts";
import type { Manifest } from "../../../../shared/repository/manifest-schema.ts";
import { readParts } from "../../../../shared/repository/parts.ts";
import {
  snapshotFolders,
  tablespaceFolder,
  tablespacesIn,
  UNLOGGED_FOLDER,
} from "../../../../shared/repository/snapshot-layout.ts";
import { readControlFile } from "../../engines/postgres/control-file.ts";
import { requireStopped } from "../../engines/postgres/private-server.ts";
import type { Login } from "../../engines/postgres/session.ts";
import { exists, move, remove } from "../../files/durable-files.ts";
import { moveFilesOver } from "../../files/move-over.ts";
import { unpackInto } from "../../files/tar.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import { unpinConfiguration } from "../carry-configuration.ts";
import { type DataFolder, runTool, type Site } from "../site.ts";
import { scratchIn, tablespacesOf, walFolderFor, walOf } from "../volume/external-folders.ts";
import { noteLeftovers } from "../volume/leftovers.ts";
import { type NextTimeline, replaySnapshot, type SnapshotFork } from "./new-timeline.ts";
import type { SnapshotPlace } from "./snapshot.ts";

/** Inside the scratch folder of a tablespace's or the WAL's volume. */
const RESTORED = "restored";

export interface Restoration {
  snapshot: SnapshotPlace;
  /** The folder to build. */
  target: DataFolder;
  /** The folder whose name it will take. */
  becomes: DataFolder;
  login: Login;
  /** Not for a roll-back, after which the old version goes on as if it had only been stopped. */
  next?: NextTimeline;
}

/**
 * Builds, from the snapshot alone, a cleanly shut down folder that holds the last commit before the stop.
 * Its tablespaces and WAL stay in scratch folders, out of any other server's way, until `bringHome`.
 */
export async function restoreSnapshot(
  site: Site,
  request: Restoration,
  context: AgentContext,
): Promise<SnapshotFork | undefined> {
  const { target, becomes, login } = request;
  const { signal } = context;
  await requireStopped(target);
  const { position } = await fetchSnapshot(site, request, context);
  await unpinConfiguration(target, becomes);
  // No archive holds the folder's own mode, which is what grants group access.
  await chmod(target.path, (await stat(join(target.path, "global"))).mode & 0o750);

  context.report({ message: "Replaying the snapshot's WAL." });
  const fork = await replaySnapshot(target, { login, signal }, request.next);
  // Replay ends without complaint wherever the WAL does, so how far it came has to be looked at.
  const { checkpoint } = await readControlFile(target);
  if (parseLsn(checkpoint) <= parseLsn(position)) {
    throw new Refusal("SnapshotBroken", `The snapshot's WAL ends at ${checkpoint}, short of the stop at ${position}.`);
  }
  await moveFilesOver(join(target.path, UNLOGGED_FOLDER), target.path);
  await remove(join(target.path, UNLOGGED_FOLDER));
  await runTool(target, "initdb", ["--sync-only", "--pgdata", target.path], { signal });
  return fork;
}

/** Moves a restored folder's tablespaces and WAL to their real places. What lies there goes into scratch. */
export async function bringHome(site: Site, folder: DataFolder): Promise<void> {
  const settle = async (staging: string, name: string, link: string): Promise<void> => {
    const scratch = dirname(staging);
    const home = dirname(scratch);
    if (basename(staging) !== RESTORED || scratch !== scratchIn(site, home)) return;
    await noteLeftovers(site, [join(home, name)]);
    if (await exists(join(staging, name))) {
      if (await exists(join(home, name))) await move(join(home, name), join(scratch, `replaced-${name}`));
      await move(join(staging, name), join(home, name));
    }
    await remove(site.work("link"));
    await symlink(link === "pg_wal" ? join(home, name) : home, site.work("link"));
    await move(site.work("link"), join(folder.path, link));
  };
  for (const { oid, location, versionFolder } of await tablespacesOf(folder)) {
    // A run that was killed may have moved the files and not yet the link.
    const name = versionFolder ?? (await readControlFile(folder)).versionFolder;
    await settle(location, name, join("pg_tblspc", oid));
  }
  const wal = await walOf(folder);
  if (wal) await settle(dirname(wal), basename(wal), "pg_wal");
}

/** Returns the tail's manifest. */
function fetchSnapshot(site: Site, { snapshot, target }: Restoration, context: AgentContext): Promise<Manifest> {
  const { signal } = context;
  const { base, tail } = snapshotFolders(snapshot.folder);
  return withTaskStore(snapshot.storage, context, async (store) => {
    const download = async (folder: string, dir: string): Promise<void> => {
      const manifest = await readManifest(store, folder);
      await remove(dir);
      await mkdir(dir, { recursive: true, mode: 0o700 });
      const onProgress = (bytes: number): void =>
        context.report({ message: `Fetched ${formatBytes(bytes)} from ${store.url(folder)}.` });
      await unpackInto(dir, readParts(store, folder, manifest, { signal, onProgress }));
    };
    const manifest = await readManifest(store, tail);
    await download(base, target.path);
    const wal = await walFolderFor(site, target.version);
    if (wal) await moveWalOut(target, join(await stagingIn(site, dirname(wal)), basename(wal)));
    for (const [oid, location] of Object.entries(tablespacesIn(manifest))) {
      const staging = await stagingIn(site, location);
      await download(tablespaceFolder(base, oid), staging);
      await symlink(staging, join(target.path, "pg_tblspc", oid));
    }
    const tailDir = `${target.path}-tail`;
    await download(tail, tailDir);
    await moveFilesOver(tailDir, target.path);
    await remove(tailDir);
    return manifest;
  });
}

/** Where a copy keeps what belongs in a tablespace's or the WAL's folder, until `bringHome`. */
export async function stagingIn(site: Site, home: string): Promise<string> {
  const scratch = scratchIn(site, home);
  await noteLeftovers(site, [scratch]);
  await mkdir(scratch, { recursive: true, mode: 0o700 }).catch((error) => {
    if (codeOf(error) !== "EACCES" && codeOf(error) !== "EROFS") throw error;
    throw new Refusal(
      "VolumeMissing",
      `The snapshot has files for ${home}: ${messageOf(error)}. Mount a volume there.`,
    );
  });
  return join(scratch, RESTORED);
}

async function moveWalOut(folder: DataFolder, wal: string): Promise<void> {
  const inside = join(folder.path, "pg_wal");
  await remove(wal);
  await mkdir(wal, { recursive: true, mode: 0o700 });
  await moveFilesOver(inside, wal);
  await remove(inside);
  await symlink(wal, inside);
}
