import { chmod, mkdir, stat, symlink } from "node:fs/promises";
import { join } from "node:path";
import { copyFiles } from "../../engines/postgres/copy-base.ts";
import type { Endpoint } from "../../engines/postgres/session.ts";
import { remove } from "../../files/durable-files.ts";
import { unpackInto } from "../../files/tar.ts";
import { unpinConfiguration } from "../carry-configuration.ts";
import type { DataFolder, Site } from "../site.ts";
import { type Tablespace, tablespacesOf } from "../volume/external-folders.ts";

interface Request {
  /** Its `old` is the folder to copy. */
  site: Site;
  server: Endpoint;
  target: DataFolder;
  placeOf(tablespace: Tablespace): Promise<string>;
  signal: AbortSignal;
  onProgress(bytes: number): void;
}

/** Copies a running server's folder, with the WAL that a server needs to recover it. A slot must hold that WAL. */
export async function copyFolder({ site, server, target, placeOf, signal, onProgress }: Request): Promise<void> {
  const spaces = await tablespacesOf(site.old);
  const places = new Map<string | undefined, string>([[undefined, target.path]]);
  for (const space of spaces) places.set(space.oid, await placeOf(space));
  let bytes = 0;
  async function* counted(archive: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of archive) {
      signal.throwIfAborted();
      bytes += chunk.length;
      onProgress(bytes);
      yield chunk;
    }
  }
  const unpack = async (archive: AsyncIterable<Uint8Array>, tablespace?: string): Promise<void> => {
    const place = places.get(tablespace) as string;
    await remove(place);
    await mkdir(place, { recursive: true, mode: 0o700 });
    await unpackInto(place, counted(archive));
  };
  await copyFiles(site, server, unpack, spaces);
  for (const { oid } of spaces) await symlink(places.get(oid) as string, join(target.path, "pg_tblspc", oid));
  await unpinConfiguration(target, site.old);
  await chmod(target.path, (await stat(join(target.path, "global"))).mode & 0o750);
}
