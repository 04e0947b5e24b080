import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { startProgram } from "../../../../shared/process/run-program.ts";
import type { StoredPacks } from "../../../../shared/repository/manifest.ts";
import { unlessMissing } from "../../../../shared/storage/files.ts";
import { type PackedFile, packFiles } from "../../files/tar.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { type Site, UNTRANSLATED } from "../../upgrade/site.ts";
import type { Tablespace } from "../../upgrade/volume/external-folders.ts";
import { readControlFile } from "./control-file.ts";
import { type Endpoint, replicationEnv, withSession } from "./session.ts";
import { segmentsSince } from "./wal.ts";

/** Stores one tar archive: the data folder's, or else a tablespace's. */
export type Send<Sent = StoredPacks> = (archive: AsyncIterable<Uint8Array>, tablespace?: string) => Promise<Sent>;

export interface BaseCopy<Sent = StoredPacks> {
  /** The LSN from which the copy is consistent. */
  position: string;
  main: Sent;
  tablespaces: Map<string, Sent>;
}

const NOT_COPIED =
  /^(postmaster\.(pid|opts)|backup_label|tablespace_map|lost\+found)$|(^|\/)(pgsql_tmp|pg_internal\.init)[^/]*$/;
const COPIED_EMPTY = /^pg_(wal|tblspc|replslot|dynshmem|notify|serial|snapshots|stat_tmp|subtrans)$/;

export async function copyWithBasebackup(
  site: Site,
  server: Endpoint,
  send: Send,
  context: AgentContext,
): Promise<BaseCopy> {
  const { bin, version } = site.old;
  const args = ["--pgdata=-", "--format=tar", "--wal-method=fetch", "--checkpoint=fast", "--verbose", "--no-password"];
  const copy = startProgram(join(bin, "pg_basebackup"), [...args, ...(version >= 13 ? ["--no-manifest"] : [])], {
    env: { ...UNTRANSLATED, ...(await replicationEnv(server, context)) },
    signal: context.signal,
  });
  const main = await send(copy.child.stdout as Readable).catch((error) => {
    copy.child.kill();
    throw error;
  });
  await copy.ended;
  const position = /end point: (\w+\/\w+)/.exec(copy.errors())?.[1];
  if (!position) throw new Error(`pg_basebackup did not say where its copy ends: ${copy.errors()}`);
  return { position, main, tablespaces: new Map() };
}

/**
 * pg_basebackup streams only a database without tablespaces, and would otherwise need room for a copy. So this
 * reads the files itself, between the server's backup functions. It stores no `tablespace_map`: with one,
 * recovery would write into the real locations.
 */
export function copyFiles<Sent>(
  site: Site,
  server: Endpoint,
  send: Send<Sent>,
  spaces: readonly Tablespace[],
): Promise<BaseCopy<Sent>> {
  const { old } = site;
  const [start, stop] =
    old.version >= 15
      ? ["pg_backup_start('refloat', true)", "pg_backup_stop(false)"]
      : ["pg_start_backup('refloat', true, false)", "pg_stop_backup(false, false)"];
  return withSession(server, "postgres", async (query) => {
    if (old.version >= 14) await query("SET idle_session_timeout = 0");
    const [begun] = await query<{ lsn: string }>(`SELECT ${start}::text AS lsn`);
    const tablespaces = new Map<string, Sent>();
    for (const { oid, location, versionFolder } of spaces) {
      if (!versionFolder) throw new Error(`${location} holds no files of PostgreSQL ${old.version}.`);
      tablespaces.set(oid, await send(packFiles(liveFolder(location, versionFolder)), oid));
    }

    let position = "";
    async function* files(): AsyncGenerator<PackedFile> {
      yield* liveFolder(old.path, "");
      const [ended] = await query<{ lsn: string; labelfile: string }>(`SELECT lsn::text, labelfile FROM ${stop}`);
      if (!begun || !ended) throw new Error("The server did not say where its backup begins and ends.");
      position = ended.lsn;
      await mkdir(site.work(), { recursive: true });
      await writeFile(site.work("backup_label"), ended.labelfile, { mode: 0o600 });
      yield { name: "backup_label", path: site.work("backup_label") };
      const { needed } = segmentsSince(begun.lsn, { ...(await readControlFile(old)), checkpoint: position });
      const histories = (await readdir(join(old.path, "pg_wal"))).filter((name) => name.endsWith(".history"));
      for (const name of [...histories, ...needed])
        yield { name: `pg_wal/${name}`, path: join(old.path, "pg_wal", name) };
    }
    const main = await send(packFiles(files()));
    return { position, main, tablespaces };
  });
}

/** Whatever the server changes or removes meanwhile, its WAL describes. */
async function* liveFolder(root: string, folder: string): AsyncGenerator<PackedFile> {
  if (folder) yield { name: folder, path: join(root, folder), live: true };
  if (COPIED_EMPTY.test(folder)) return;
  for (const entry of (await unlessMissing(readdir(join(root, folder), { withFileTypes: true }))) ?? []) {
    const name = join(folder, entry.name);
    if (NOT_COPIED.test(name)) continue;
    if (entry.isDirectory()) yield* liveFolder(root, name);
    else yield { name, path: join(root, name), live: true };
  }
}
