import { mkdir, readdir, rename, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readManifest } from "../../../shared/archive/manifest.ts";
import type { Manifest } from "../../../shared/archive/manifest-schema.ts";
import { readParts } from "../../../shared/archive/parts.ts";
import { snapshotFolders } from "../../../shared/archive/snapshot-layout.ts";
import { Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import type { AgentContext } from "../protocol.ts";
import { unpackInto } from "../tar.ts";
import { withTaskStore } from "../task-store.ts";
import { readControlFile } from "./control-file.ts";
import { remove, unlessMissing } from "./durable-files.ts";
import { requireStopped, withPrivateServer } from "./private-server.ts";
import type { Login } from "./session.ts";
import { type DataFolder, runTool } from "./site.ts";
import { type SnapshotPlace, UNLOGGED_FOLDER } from "./snapshot.ts";
import { parseLsn } from "./wal.ts";

/** Builds, from the snapshot alone, a cleanly shut down folder that holds the last commit before the stop. */
export async function restoreSnapshot(
  snapshot: SnapshotPlace,
  target: DataFolder,
  login: Login,
  context: AgentContext,
): Promise<void> {
  const { signal } = context;
  const { base, tail } = snapshotFolders(snapshot.folder);
  const tailDir = `${target.path}-tail`;
  await requireStopped(target);
  const { position } = await withTaskStore(snapshot.storage, context, async (store) => {
    const download = async (folder: string, dir: string): Promise<Manifest> => {
      const manifest = await readManifest(store, folder);
      await remove(dir);
      await mkdir(dir, { recursive: true, mode: 0o700 });
      const onProgress = (bytes: number): void =>
        context.report({ message: `Fetched ${formatBytes(bytes)} from ${store.url(folder)}.` });
      await unpackInto(dir, readParts(store, folder, manifest, { signal, onProgress }));
      return manifest;
    };
    await download(base, target.path);
    return download(tail, tailDir);
  });
  await moveFilesOver(tailDir, target.path);
  await remove(tailDir);

  context.report({ message: "Replaying the snapshot's WAL." });
  await withPrivateServer(target, { login, signal }, async () => {});
  // Replay ends without complaint wherever the WAL does, so how far it came has to be looked at.
  const { checkpoint } = await readControlFile(target);
  if (parseLsn(checkpoint) <= parseLsn(position)) {
    throw new Refusal("SnapshotBroken", `The snapshot's WAL ends at ${checkpoint}, short of the stop at ${position}.`);
  }
  await moveFilesOver(join(target.path, UNLOGGED_FOLDER), target.path);
  await remove(join(target.path, UNLOGGED_FOLDER));
  await runTool(target, "initdb", ["--sync-only", "--pgdata", target.path], { signal });
}

async function moveFilesOver(source: string, target: string): Promise<void> {
  for (const file of (await unlessMissing(readdir(source, { recursive: true }))) ?? []) {
    if ((await stat(join(source, file))).isDirectory()) continue;
    await mkdir(dirname(join(target, file)), { recursive: true, mode: 0o700 });
    await rename(join(source, file), join(target, file));
  }
}
