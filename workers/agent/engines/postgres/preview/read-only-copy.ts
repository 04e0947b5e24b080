import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { PREVIEW_USER } from "../../../../../shared/resources/operations/preview.ts";
import { namesIn, remove } from "../../../files/durable-files.ts";
import type { DataFolder } from "../../../upgrade/site.ts";
import type { Engine, ReadOnlyServer } from "../../engine.ts";
import { withPrivateServer } from "../private-server.ts";
import { withScratchFolder, withSuperuser } from "../restore/copy-server.ts";
import { queryServer } from "../session.ts";
import { unloggedFiles } from "../unlogged-files.ts";
import { lockDown } from "./lock-down.ts";

/** A statement whose client has stopped reading its rows is not at work. */
const RUNNING = `SELECT FROM pg_stat_activity WHERE usename = session_user AND pid <> pg_backend_pid()
  AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'`;

export const withReadOnlyCopy: Engine["withReadOnlyCopy"] = (source, ends, task, use) =>
  withScratchFolder(source, ends, task, async (scratch) => {
    const { folder, workspace, context, settings } = scratch;
    await withSuperuser(scratch, lockDown);
    const options = { settings, signal: context.signal, scratch: workspace.root };
    await serveReadOnly(folder, options, (server) => use(server, scratch));
  });

/** Serves a copy that is locked down as a standby without a primary, on which no role can write. */
export async function serveReadOnly(
  folder: DataFolder,
  { settings: given, signal, scratch }: { settings: Record<string, string>; signal: AbortSignal; scratch: string },
  use: (server: ReadOnlyServer) => Promise<void>,
): Promise<void> {
  await dropInitForks(folder.path);
  await writeFile(join(folder.path, "standby.signal"), "");
  const hba_file = join(scratch, "reader.conf");
  await writeFile(hba_file, `local all ${PREVIEW_USER} trust\n`);
  // The last setting lets the reader read every large object.
  const settings = { ...given, hot_standby: "on", hba_file, lo_compat_privileges: "on" };
  const options = { login: { user: PREVIEW_USER }, signal, settings, recovers: true };
  await withPrivateServer(folder, options, (reader, ended) => {
    // A client may have taken every connection, and then goes by its traffic alone.
    const isBusy = async (): Promise<boolean> => (await queryServer(reader, RUNNING).catch(() => [])).length > 0;
    return use({ socket: join(reader.host, `.s.PGSQL.${reader.port}`), ended, isBusy });
  });
}

/** A standby deletes the files of each relation that has such a fork. `lockDown` has marked them as logged. */
async function dropInitForks(dataDir: string): Promise<void> {
  const spaces = (await namesIn(join(dataDir, "pg_tblspc"))).map((oid) => join("pg_tblspc", oid));
  for (const root of ["base", ...spaces].map((name) => join(dataDir, name)))
    for (const file of await unloggedFiles(root)) if (file.endsWith("_init")) await remove(join(root, file));
}
