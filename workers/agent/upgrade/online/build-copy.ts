import { formatBytes } from "../../../../shared/format.ts";
import { readControlFile } from "../../engines/postgres/control-file.ts";
import { rollBackPrepared } from "../../engines/postgres/preview/lock-down.ts";
import { stopStrayServer, withPrivateServer } from "../../engines/postgres/private-server.ts";
import { inEachDatabase, type Login, queryServer } from "../../engines/postgres/session.ts";
import { remove } from "../../files/durable-files.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { updateAndAnalyze } from "../aftercare.ts";
import { tally } from "../checks/inventory.ts";
import { runUpgrade } from "../pg-upgrade.ts";
import type { DataFolder, Site } from "../site.ts";
import { stagingIn } from "../snapshot/restore-snapshot.ts";
import { completeStaged, prepareStaged } from "../upgrade-data.ts";
import { externalFoldersOf, tablespaceScratches } from "../volume/external-folders.ts";
import { copyFolder } from "./copy-folder.ts";
import { unpublish } from "./publications.ts";
import type { OnlineInput } from "./request.ts";
import type { Source } from "./source.ts";
import { type Suspended, suspend } from "./suspend.ts";

/** The staged folder, upgraded and stopped. */
export interface BuiltCopy {
  /** It holds every commit before this LSN of the live server, and none after. */
  position: string;
  login: Login;
  tally: string;
  suspended: Suspended;
  /** By database, the tables of the extensions that were updated. */
  updated: Map<string, number[]>;
}

const TABLES_OF_OUTDATED = `SELECT current_database() AS database, coalesce(array_agg(objid), '{}') AS oids
  FROM pg_depend JOIN pg_extension e ON e.oid = refobjid JOIN pg_available_extensions ON name = extname
  WHERE classid = 'pg_class'::regclass AND deptype = 'e' AND installed_version <> default_version`;

/** The physical copy, which is of the old version until pg_upgrade has linked its files into the staged folder. */
export function physicalCopyOf(site: Site): DataFolder {
  return { ...site.old, path: site.work("copy"), home: undefined };
}

export async function buildCopy(
  site: Site,
  source: Source,
  input: OnlineInput,
  context: AgentContext,
): Promise<BuiltCopy> {
  const { signal, report } = context;
  const copy = physicalCopyOf(site);
  await copyFolder({
    site,
    server: source.endpoint,
    target: copy,
    placeOf: ({ location }) => stagingIn(site, location),
    signal,
    onProgress: (bytes) => report({ message: `Copied ${formatBytes(bytes)} of the live files.` }),
  });
  source.isCopied = true;
  // The replay of a CREATE TABLESPACE would write into the live server's folders.
  await source.requireUnchanged();

  report({ message: "Recovering the copy." });
  const settings = { ...(await readControlFile(copy)).settings, fsync: "off", archive_mode: "off" };
  const options = { login: { user: input.user }, signal, settings };
  const { position, prepared } = await withPrivateServer(copy, options, async (old) => {
    const [replayed] = await queryServer<{ lsn?: string }>(old, "SELECT pg_last_wal_replay_lsn()::text AS lsn");
    if (!replayed?.lsn) throw new Error("The copy's server did not say how far it has recovered.");
    // A slot sends such a transaction whole when it commits.
    await inEachDatabase(old, rollBackPrepared);
    await unpublish(old, signal);
    return { position: replayed.lsn, prepared: await prepareStaged(site, old, input, signal) };
  });
  const { login } = prepared;

  report({ message: `Running pg_upgrade from ${input.from} to ${input.to} on the copy.` });
  await runUpgrade({ ...site, old: copy }, { ...input, method: "Link" }, login, signal);
  for (const folder of [...(await externalFoldersOf(copy)), copy.path]) await remove(folder);

  report({ message: "Updating the copy's extensions, and building its statistics." });
  return withPrivateServer(site.staged, { login, signal }, async (fresh) => {
    const found = tally(await completeStaged(fresh, prepared, input));
    const tables = await inEachDatabase(fresh, (query) =>
      query<{ database: string; oids: number[] }>(TABLES_OF_OUTDATED),
    );
    // What fails here is tried again, and reported, once the new version serves.
    await updateAndAnalyze(fresh, { ...input, secluded: true }, signal);
    const updated = new Map(tables.map(({ database, oids }) => [database, oids]));
    return { position, login, tally: found, updated, suspended: await suspend(fresh) };
  });
}

/** Frees the room that an attempt has taken. */
export async function discardCopy(site: Site): Promise<void> {
  const folders = [physicalCopyOf(site), site.staged];
  for (const folder of folders) await stopStrayServer(folder);
  for (const path of [...folders.map(({ path }) => path), ...(await tablespaceScratches(site))]) await remove(path);
}
