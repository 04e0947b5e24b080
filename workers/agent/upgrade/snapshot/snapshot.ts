import { join } from "node:path";
import { type WalTimeline, walTimelines } from "../../../../shared/engines/postgres/history-file.ts";
import { formatLsn, historyFileName, parseLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { timelinePrefix } from "../../../../shared/recovery/timeline-id.ts";
import { discardBackup, discardUnfinished } from "../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { findManifest, readManifest, writeManifest } from "../../../../shared/repository/manifest.ts";
import {
  type BackupPoint,
  type DatabaseIdentity,
  packsOf,
  pointSchema,
} from "../../../../shared/repository/manifest-schema.ts";
import { findSnapshotFacts } from "../../../../shared/repository/open-snapshot.ts";
import { packField } from "../../../../shared/repository/packed-field.ts";
import { checkPacksPresent, confirmPacks } from "../../../../shared/repository/packs/check-packs.ts";
import { writeParts } from "../../../../shared/repository/parts.ts";
import {
  snapshotFolders,
  tablespaceFolder,
  tablespaceSetting,
  UNLOGGED_FOLDER,
} from "../../../../shared/repository/snapshot-layout.ts";
import { readIfPresent } from "../../../../shared/storage/files.ts";
import type { Storage } from "../../../../shared/storage/object-store.ts";
import { readableAtOnce } from "../../../../shared/storage/storage-class.ts";
import { type ControlFile, readControlFile } from "../../engines/postgres/control-file.ts";
import { copyFiles, copyWithBasebackup, type Send } from "../../engines/postgres/copy-base.ts";
import { StoredWal } from "../../engines/postgres/restore/stored-wal.ts";
import { queryServer } from "../../engines/postgres/session.ts";
import { unloggedFiles } from "../../engines/postgres/unlogged-files.ts";
import { segmentsSince } from "../../engines/postgres/wal.ts";
import { holdWal } from "../../engines/postgres/wal-slot.ts";
import { exists, readRecord, remove, writeRecord } from "../../files/durable-files.ts";
import { packFiles } from "../../files/tar.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import { configurationFiles } from "../carry-configuration.ts";
import { settleOldFolder, withOldServer } from "../old-server.ts";
import { type Site, siteOf, type UpgradeInput } from "../site.ts";
import { relationRoots, tablespacesOf } from "../volume/external-folders.ts";

export interface SnapshotPlace {
  storage: Storage;
  folder: string;
}

export interface SnapshotInput extends UpgradeInput {
  snapshot: SnapshotPlace;
}

const SNAPSHOT_END = "snapshot-end.json";

/** Streams the snapshot's base from the running server, and holds back the WAL that follows it. */
export async function snapshotBase(
  input: SnapshotInput & { database: DatabaseIdentity; kind?: string; definition?: string },
  context: AgentContext,
): Promise<void> {
  const { signal } = context;
  const site = siteOf(input, context);
  const { base, tail } = snapshotFolders(input.snapshot.folder);
  await withTaskStore(readableAtOnce(input.snapshot.storage), context, async (store) => {
    await discardBackup(store, base, DeletionProof.worthless((await findManifest(store, tail)) !== undefined));
    await withOldServer(input, context, async (server) => {
      await holdWal(server, input.id);
      const send: Send = (archive, tablespace) => {
        const folder = tablespace ? tablespaceFolder(base, tablespace) : base;
        const onProgress = (bytes: number): void =>
          context.report({ message: `Sent ${formatBytes(bytes)} of the snapshot to ${store.url(folder)}.` });
        return writeParts(store, folder, archive, { signal, onProgress });
      };
      const spaces = await tablespacesOf(site.old);
      const copy = await (spaces.length > 0
        ? copyFiles(site, server, send, spaces)
        : copyWithBasebackup(site, server, send, context));

      const [now] = await queryServer<{ version: string; at: Date }>(
        server,
        "SELECT current_setting('server_version') AS version, now() AS at",
      );
      if (!now) throw new Error("The server did not tell its version.");
      const control = await readControlFile(site.old);
      const fields = {
        owner: input.id,
        database: input.database,
        kind: input.kind,
        engine: "postgres",
        version: now.version,
        container: "tar",
        timeline: historyOf(control),
        position: copy.position,
        consistentAt: now.at.toISOString(),
        settings: { wal_segment_size: String(control.segmentBytes), ...tablespaceSetting(spaces) },
      } as const;
      for (const [oid, stored] of copy.tablespaces) {
        await confirmPacks(store, tablespaceFolder(base, oid), stored.packs);
        await writeManifest(store, tablespaceFolder(base, oid), { ...fields, ...stored });
      }
      await confirmPacks(store, base, copy.main.packs);
      const definition =
        input.definition && (await packField("definition", JSON.parse(input.definition), copy.main.dataKey));
      await writeManifest(store, base, { ...fields, definition, ...copy.main });
    });
  });
}

/** After the stop, stores all that changed since the base. Its manifest completes the snapshot. With `asBackup`, it gives its place in the history. */
export async function snapshotTail(
  input: SnapshotInput & { asBackup?: boolean },
  context: AgentContext,
): Promise<{ point?: BackupPoint }> {
  const site = siteOf(input, context);
  const { old, work } = site;
  const { base, tail } = snapshotFolders(input.snapshot.folder);
  return withTaskStore(readableAtOnce(input.snapshot.storage), context, async (store) => {
    const result = async (): Promise<{ point?: BackupPoint }> =>
      input.asBackup ? { point: pointSchema.parse(await findSnapshotFacts(store, input.snapshot.folder)) } : {};
    if (await findManifest(store, tail)) return result();
    await discardUnfinished(store, tail);
    // Only a clean shutdown's checkpoint is known to come after the last commit.
    await settleOldFolder(input, context);
    const control = await readControlFile(old);
    const manifest = await readManifest(store, base);
    if (historyOf(control) !== manifest.timeline) {
      throw new Refusal("SnapshotBroken", "The database changed its timeline after the snapshot began.");
    }

    if (tablespaceSetting(await tablespacesOf(old)).tablespaces !== manifest.settings.tablespaces) {
      throw new Refusal("SnapshotBroken", "A tablespace was created or dropped after the snapshot began.");
    }

    const inside = [...(await walFiles(old.path, manifest.position, control)), ...(await configurationFiles(old.path))];
    const files = inside.map((name) => ({ name, path: join(old.path, name) }));
    for (const root of await relationRoots(site)) {
      for (const file of await unloggedFiles(root.path)) {
        files.push({ name: join(UNLOGGED_FOLDER, root.inside, file), path: join(root.path, file) });
      }
    }
    const stored = await writeParts(store, tail, packFiles(files), { signal: context.signal });
    await writeRecord(work(SNAPSHOT_END), control.nextXid);
    // The control file keeps whole seconds.
    const consistentAt = new Date(control.checkpointTime.getTime() + 1000).toISOString();
    // Another attempt would not copy the base again, so a part that it has lost ends the upgrade.
    const spaces = (await tablespacesOf(old)).map(({ oid }) => tablespaceFolder(base, oid));
    await Promise.all([
      checkPacksPresent(store, base, packsOf(manifest)),
      ...spaces.map(async (folder) => checkPacksPresent(store, folder, packsOf(await readManifest(store, folder)))),
      confirmPacks(store, tail, stored.packs),
    ]);
    const place = input.asBackup && {
      ...(await placeInHistory(old.path, control, manifest.database)),
      superuser: input.user,
    };
    const settings = { ...manifest.settings, ...place };
    await writeManifest(store, tail, {
      ...manifest,
      definition: undefined,
      position: control.checkpoint,
      consistentAt,
      settings,
      ...stored,
    });
    return result();
  });
}

/** Refuses to go on if someone ran the old server after the tail was stored. The first check settles it. */
export async function checkSnapshotCurrent(site: Site): Promise<void> {
  const nextXid = await readRecord<string>(site.work(SNAPSHOT_END));
  if (nextXid === undefined) return;
  const control = await readControlFile(site.old);
  if (!control.cleanlyShutDown || control.nextXid !== nextXid) {
    throw new Refusal("SnapshotBroken", "The database ran again after the snapshot ended, which lacks what it wrote.");
  }
  await remove(site.work(SNAPSHOT_END));
}

/** The timeline as the archive names it, and where the WAL ends: after the shutdown's checkpoint. */
async function placeInHistory(
  dataDir: string,
  control: ControlFile,
  database: DatabaseIdentity,
): Promise<Record<string, string>> {
  const wal = await StoredWal.open(dataDir, control);
  const history = (await readIfPresent(join(wal.folder, historyFileName(control.timeline)))) ?? "";
  const { id } = walTimelines(timelinePrefix(database), control.systemId, control.timeline, history).at(
    -1,
  ) as WalTimeline;
  return { backup_timeline: id, backup_position: formatLsn(await wal.scan(parseLsn(control.checkpoint))) };
}

function historyOf({ systemId, timeline }: ControlFile): string {
  return `${systemId}/${timeline}`;
}

async function walFiles(dataDir: string, start: string, control: ControlFile): Promise<string[]> {
  const { needed, spill } = segmentsSince(start, control);
  for (const name of needed) {
    if (await exists(join(dataDir, "pg_wal", name))) continue;
    throw new Refusal(
      "SnapshotBroken",
      `The server removed WAL segment ${name}, which the snapshot needs. Raise max_slot_wal_keep_size.`,
    );
  }
  const spilled = spill && (await exists(join(dataDir, "pg_wal", spill))) ? [spill] : [];
  return [...needed, ...spilled].map((name) => join("pg_wal", name));
}
