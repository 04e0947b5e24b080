import { copyFile, link, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { discardBackup, findManifest, readManifest, writeManifest } from "../../../shared/archive/manifest.ts";
import { type DatabaseIdentity, MANIFEST_FORMAT } from "../../../shared/archive/manifest-schema.ts";
import { writeParts } from "../../../shared/archive/parts.ts";
import { snapshotFolders } from "../../../shared/archive/snapshot-layout.ts";
import { Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import type { AgentContext } from "../protocol.ts";
import { startProgram } from "../run-program.ts";
import { packFolder } from "../tar.ts";
import { withTaskStore } from "../task-store.ts";
import { configurationFiles } from "./carry-configuration.ts";
import { type ControlFile, readControlFile } from "./control-file.ts";
import { exists, readRecord, remove, writeRecord } from "./durable-files.ts";
import { settleOldFolder, withOldServer } from "./old-server.ts";
import { queryServer, replicationEnv } from "./session.ts";
import { type Site, siteOf, UNTRANSLATED, type UpgradeInput } from "./site.ts";
import { unloggedFiles } from "./unlogged-files.ts";
import { segmentsSince } from "./wal.ts";
import { holdWal } from "./wal-slot.ts";

export interface SnapshotPlace {
  storage: Storage;
  folder: string;
}

export interface SnapshotInput extends UpgradeInput {
  snapshot: SnapshotPlace;
}

/** Inside the tail: the files of unlogged tables, which no WAL describes and recovery empties. */
export const UNLOGGED_FOLDER = "refloat_unlogged";
const SNAPSHOT_END = "snapshot-end.json";

/** Streams the snapshot's base from the running server, and holds back the WAL that follows it. */
export async function snapshotBase(
  input: SnapshotInput & { database: DatabaseIdentity },
  context: AgentContext,
): Promise<void> {
  const { signal } = context;
  const { old } = siteOf(input, context);
  const { base } = snapshotFolders(input.snapshot.folder);
  await withTaskStore(input.snapshot.storage, context, async (store) => {
    await discardBackup(store, base);
    await withOldServer(input, context, async (server) => {
      await holdWal(server, input.id);
      const args = [
        "--pgdata=-",
        "--format=tar",
        "--wal-method=fetch",
        "--checkpoint=fast",
        "--verbose",
        "--no-password",
      ];
      const copy = startProgram(
        join(old.bin, "pg_basebackup"),
        [...args, ...(old.version >= 13 ? ["--no-manifest"] : [])],
        {
          env: { ...UNTRANSLATED, ...(await replicationEnv(server, context)) },
          signal,
        },
      );
      const onProgress = (bytes: number): void =>
        context.report({ message: `Sent ${formatBytes(bytes)} of the snapshot to ${store.url(base)}.` });
      const stored = await writeParts(store, base, copy.child.stdout as Readable, { signal, onProgress }).catch(
        (error) => {
          copy.child.kill();
          throw error;
        },
      );
      await copy.ended;

      const position = /end point: (\w+\/\w+)/.exec(copy.errors())?.[1];
      const [now] = await queryServer<{ version: string; at: Date }>(
        server,
        "SELECT current_setting('server_version') AS version, now() AS at",
      );
      if (!position || !now) throw new Error(`pg_basebackup did not say where its copy ends: ${copy.errors()}`);
      const control = await readControlFile(old);
      await writeManifest(store, base, {
        format: MANIFEST_FORMAT,
        owner: input.id,
        database: input.database,
        engine: "postgres",
        version: now.version,
        container: "tar",
        timeline: historyOf(control),
        position,
        consistentAt: now.at.toISOString(),
        settings: { wal_segment_size: String(control.segmentBytes) },
        ...stored,
      });
    });
  });
}

/** After the stop, stores all that changed since the base. Its manifest completes the snapshot. */
export async function snapshotTail(input: SnapshotInput, context: AgentContext): Promise<void> {
  const { old, work } = siteOf(input, context);
  const { base, tail } = snapshotFolders(input.snapshot.folder);
  await withTaskStore(input.snapshot.storage, context, async (store) => {
    if (await findManifest(store, tail)) return;
    await discardBackup(store, tail);
    // Only a clean shutdown's checkpoint is known to come after the last commit.
    await settleOldFolder(input, context);
    const control = await readControlFile(old);
    const manifest = await readManifest(store, base);
    if (historyOf(control) !== manifest.timeline) {
      throw new Refusal("SnapshotBroken", "The database changed its timeline after the snapshot began.");
    }

    const gathered = work("tail");
    await remove(gathered);
    const gather = async (file: string, under = ""): Promise<void> => {
      const [source, target] = [join(old.path, file), join(gathered, under, file)];
      await mkdir(dirname(target), { recursive: true, mode: 0o700 });
      // WAL may lie on a volume of its own, which no link reaches.
      await link(source, target).catch(() => copyFile(source, target));
    };
    for (const file of await walFiles(old.path, manifest.position, control)) await gather(file);
    for (const file of await unloggedFiles(old.path)) await gather(file, UNLOGGED_FOLDER);
    for (const file of await configurationFiles(old.path)) await copyInto(gathered, old.path, file);
    const stored = await writeParts(store, tail, packFolder(gathered), { signal: context.signal });
    await remove(gathered);
    await writeRecord(work(SNAPSHOT_END), control.nextXid);
    // The control file keeps whole seconds.
    const consistentAt = new Date(control.checkpointTime.getTime() + 1000).toISOString();
    await writeManifest(store, tail, { ...manifest, position: control.checkpoint, consistentAt, ...stored });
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

function historyOf({ systemId, timeline }: ControlFile): string {
  return `${systemId}/${timeline}`;
}

/** A copy, since configuration may be a symbolic link to something that the snapshot does not hold. */
async function copyInto(target: string, source: string, file: string): Promise<void> {
  await mkdir(dirname(join(target, file)), { recursive: true, mode: 0o700 });
  await copyFile(join(source, file), join(target, file));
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
