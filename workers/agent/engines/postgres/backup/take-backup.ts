import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { formatLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { showRelation } from "../../../../../shared/engines/postgres/relation-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { Inventory } from "../../../../../shared/repository/inventory.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import {
  type BackupInput,
  type BackupResult,
  type Copied,
  commitBackup,
  findOwnManifest,
  resultOf,
  uploading,
} from "../../../backup/store-backup.ts";
import { StreamUpload, shapeOf } from "../../../backup/store-stream.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import type { Access } from "../../access.ts";
import { listDatabases } from "../archive/name-book.ts";
import { flushCommits, type Primary, promotionOf, readFlushed, withPrimary } from "../server/primary.ts";
import { Session } from "../server/session.ts";
import { type BaseBackup, streamBaseBackup } from "./base-backup.ts";

/** How long a replica gets to replay what the primary had when the backup began. */
const REPLICA_PATIENCE_MS = 5000;

const TABLES = `SELECT nspname AS schema, relname AS table, pg_relation_filepath(c.oid) AS path, relpersistence = 'u' AS unlogged
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'm') AND relpersistence <> 't' AND c.oid >= 16384`;

type Listed = Inventory["tables"][number] & { unlogged: boolean };

/** Copies a replica that is up to date, or else the primary. The task needs no volume, so it never has to move. */
export function takeBackup(input: BackupInput, context: AgentContext): Promise<BackupResult> {
  // Each read from the server is a new buffer, which only a collection frees. A small young generation is collected sooner.
  setFlagsFromString("--semi-space-growth-factor=1");
  return withTaskStore(input.storage, context, async (store) => {
    const stored = await findOwnManifest(store, input);
    if (stored) return resultOf(stored);
    return withPrimary(input.access, context, async (primary) => {
      const replica = await currentReplica(primary, input.access, context);
      let warning: BackupResult["warning"];
      try {
        const copied = await copy(store, replica ?? primary.session, primary, input, context).catch(async (error) => {
          if (!replica || !(error instanceof Refusal && error.reason === "PageChecksumFailed")) throw error;
          const message = `${replica.address.name} has damaged pages, so the primary was copied. Rebuild that replica before a fail-over makes it the primary.`;
          warning = { reason: "ReplicaDamaged", message };

          return copy(store, primary.session, primary, input, context);
        });
        const server = {
          timeline: copied.timeline,
          version: copied.version,
          primary: primary.session.address.name,
          origin: await promotionOf(primary),
        };
        return { ...resultOf(await commitBackup(store, input, copied, context.signal), server), warning };
      } finally {
        replica?.close();
      }
    });
  });
}

async function copy(
  store: ObjectStore,
  source: Session,
  primary: Primary,
  input: BackupInput,
  context: AgentContext,
): Promise<Copied> {
  context.report({ message: `Copying ${source.address.name}.` });
  const [upload, before] = await Promise.all([StreamUpload.open(store, input, context.signal), listTables(source)]);
  const found: BaseBackup = { tablespaces: {}, tablespaceBytes: 0, position: 0 };
  const options = { ...shapeOf({ engine: "postgres", container: "tar" }), ...uploading(context) };
  const stored = await upload.store(streamBaseBackup(source, primary, found, context.signal), options);
  // Commits bear the primary's time.
  const { now } = await readFlushed(primary.session);
  // A table that had the same file before and after had it at the copy's position too.
  const after = new Set((await listTables(source)).map((table) => JSON.stringify(table)));
  const tables = before.filter((table) => after.has(JSON.stringify(table)));
  const hasSpaces = Object.keys(found.tablespaces).length > 0;
  return {
    engine: "postgres",
    version: primary.version,
    container: "tar",
    timeline: primary.timeline.id,
    position: formatLsn(found.position),
    consistentAt: new Date(Math.ceil(now)).toISOString(),
    settings: {
      system_identifier: primary.systemId,
      timeline_number: `${primary.number}`,
      superuser: source.endpoint.user,
      copied_from: source.address.name ?? "",
      ...(hasSpaces && {
        tablespaces: JSON.stringify(found.tablespaces),
        tablespace_bytes: `${found.tablespaceBytes}`,
      }),
    },
    empty: before.length + after.size === 0 || undefined,
    inventory: {
      tables: tables.map(({ unlogged, ...table }) => table),
      unlogged: tables.filter(({ unlogged }) => unlogged).map(showRelation),
      events: [],
    },
    ...stored,
  };
}

async function listTables(session: Session): Promise<Listed[]> {
  const tables: Listed[] = [];
  for (const { name: database } of await listDatabases(session)) {
    // A database may be dropped meanwhile, or closed to Refloat by pg_hba.conf. Its files are copied all the same.
    const rows = await session.inDatabase(database, (query) => query<Listed>(TABLES)).catch(() => []);
    for (const row of rows) tables.push({ ...row, database, path: row.unlogged ? undefined : (row.path ?? undefined) });
  }
  return tables;
}

/** A replica that streams the primary's timeline, and has all that the primary had committed when this was asked. */
async function currentReplica(
  primary: Primary,
  access: Access,
  { readSecret, signal }: AgentContext,
): Promise<Session | undefined> {
  const others = access.members.filter((address) => address !== primary.session.address);
  if (others.length === 0) return undefined;
  const { lsn } = await flushCommits(primary.session);
  // Until a restartpoint on the present timeline, a replica's copy would begin on an earlier one.
  const sql = `SELECT pg_last_wal_replay_lsn() >= $1 AS "isCurrent" FROM pg_stat_wal_receiver, pg_control_system() s, pg_control_checkpoint() c
    WHERE status = 'streaming' AND received_tli = $2 AND c.timeline_id = $2 AND s.system_identifier::text = $3 AND current_setting('full_page_writes')::bool`;
  for (const address of others) {
    const session = await Session.open(address, access, readSecret).catch(() => undefined);
    for (
      const deadline = performance.now() + REPLICA_PATIENCE_MS;
      session && performance.now() < deadline;
      await sleep(50, undefined, { signal })
    ) {
      const [state] = await session
        .query<{ isCurrent: boolean }>(sql, [formatLsn(lsn), primary.number, primary.systemId])
        .catch(() => []);
      if (state?.isCurrent) return session;
      if (!state) break;
    }
    session?.close();
  }
  return undefined;
}
