import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Refusal } from "../../../../../shared/errors.ts";
import { runProgram } from "../../../../../shared/process/run-program.ts";
import { unlessMissing } from "../../../../../shared/storage/files.ts";
import type { CopySource } from "../../../restore/request.ts";
import { inScratch, type Scratch } from "../../../restore/scratch.ts";
import type { LiveEnd } from "../../../restore/workspace.ts";
import type { DataFolder } from "../../../upgrade/site.ts";
import type { EngineContext } from "../../engine.ts";
import { readControlFile } from "../control-file.ts";
import { withPrivateServer } from "../private-server.ts";
import { dataFolderAt } from "../programs.ts";
import { type Endpoint, queryServer } from "../session.ts";
import { PostgresWorkspace } from "./workspace.ts";

const AUTO_CONF = "postgresql.auto.conf";
/** The server that wrote the WAL may have had more of these than the copy's control file shows. */
const LEAST_PREPARED = 200;
const MOST_SLOTS = "200";

/** Runs something with the settings of a server that reads none of the database's configuration, and loads no library. */
export async function withoutConfiguration<T>(
  folder: DataFolder,
  use: (settings: Record<string, string>) => Promise<T>,
): Promise<T> {
  const { settings, segmentBytes } = await readControlFile(folder);
  const [own, aside, empty] = [
    join(folder.path, AUTO_CONF),
    join(folder.path, "..", AUTO_CONF),
    join(folder.path, "..", "empty.conf"),
  ];
  await writeFile(empty, "");
  await unlessMissing(rename(own, aside));
  try {
    return await use({
      ...settings,
      config_file: empty,
      ident_file: empty,
      max_prepared_transactions: `${Math.max(LEAST_PREPARED, Number(settings.max_prepared_transactions))}`,
      max_replication_slots: MOST_SLOTS,
      ...(folder.version >= 18 && { max_active_replication_origins: MOST_SLOTS }),
      hot_standby: "off",
      // Only a copy that has shut down cleanly is used, and it is flushed then.
      fsync: "off",
      // Another tool's archive_command is to get the new timeline once the real server runs.
      archive_mode: "on",
      wal_keep_size: `${Math.ceil((4 * segmentBytes) / 1024 ** 2)}`,
      max_wal_size: `${Math.max(256, (8 * segmentBytes) / 1024 ** 2)}`,
      checkpoint_completion_target: "0",
      ...((await hasInPlaceTablespaces(folder)) && { allow_in_place_tablespaces: "on" }),
      // No trigger fires, and no statement with a password is logged.
      session_replication_role: "replica",
      log_min_error_statement: "panic",
      log_checkpoints: "off",
      password_encryption: "scram-sha-256",
    });
  } finally {
    await unlessMissing(rename(aside, own));
  }
}

/** The setting came with 13.8 and 14.5, and a server does not start with one that it does not know. */
async function hasInPlaceTablespaces({ bin, version }: DataFolder): Promise<boolean> {
  const since = { 13: 8, 14: 5 }[version];
  return !since || Number(/\d+\.(\d+)/.exec(await runProgram(join(bin, "postgres"), ["--version"]))?.[1]) >= since;
}

/** The copy may be of another database, or from before an account was made. */
export async function asSuperuser(endpoint: Endpoint, users: (string | undefined)[]): Promise<Endpoint> {
  const tried = new Set([...users, "postgres"].filter((user) => user !== undefined));
  for (const user of tried) {
    const sql = "SELECT FROM pg_roles WHERE rolname = session_user AND rolsuper";
    const found = await queryServer({ ...endpoint, user }, sql).catch((error) =>
      error instanceof Refusal ? [] : Promise.reject(error),
    );
    if (found.length > 0) return { ...endpoint, user };
  }
  throw new Refusal(
    "NoSuperuser",
    `The restored data has no superuser named ${[...tried].join(" or ")}. Set spec.connection.user to one that it has.`,
  );
}

/** Restores into the task's scratch space and starts a server on the result, which `use` may spoil. */
export function withScratchServer<T>(
  source: CopySource,
  ends: LiveEnd[] | undefined,
  task: EngineContext,
  use: (scratch: Scratch<PostgresWorkspace> & { server: Endpoint; folder: DataFolder }) => Promise<T>,
): Promise<T> {
  return withScratchFolder(source, ends, task, (scratch) =>
    withSuperuser(scratch, (server) => use({ ...scratch, server })),
  );
}

/** A copy in scratch space, and the settings under which a server runs on it. */
export interface ScratchFolder extends Scratch<PostgresWorkspace> {
  folder: DataFolder;
  settings: Record<string, string>;
}

export function withScratchFolder<T>(
  source: CopySource,
  ends: LiveEnd[] | undefined,
  task: EngineContext,
  use: (scratch: ScratchFolder) => Promise<T>,
): Promise<T> {
  return inScratch(source, { ends, open: PostgresWorkspace }, task, async (scratch) => {
    const folder = await dataFolderAt(scratch.workspace.staged, scratch.facts.version);
    return withoutConfiguration(folder, (settings) =>
      use({ ...scratch, folder, settings: { ...settings, archive_mode: "off" } }),
    );
  });
}

export function withSuperuser<T>(
  { folder, settings, facts, context }: ScratchFolder,
  use: (server: Endpoint) => Promise<T>,
): Promise<T> {
  return withPrivateServer(folder, { login: { user: "" }, signal: context.signal, settings }, async (endpoint) =>
    use(await asSuperuser(endpoint, [facts.settings.superuser])),
  );
}
