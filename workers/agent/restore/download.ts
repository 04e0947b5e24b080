import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { isPartFault, partNamedIn } from "../../../shared/repository/packs/part-faults.ts";
import type { StoredBackup } from "../../../shared/repository/stored-backup.ts";
import { readRecord, remove, writeRecord } from "../files/durable-files.ts";
import type { Redirect } from "../files/file-tree.ts";
import { flushingBehind } from "../files/flush-behind.ts";
import { stagePages } from "../files/stage-pages.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { progressOf } from "./checked.ts";
import type { Purpose } from "./request.ts";
import type { Workspace } from "./workspace.ts";

/** While it is there, the staged folder holds some of that backup's files and nothing else. */
const UNDER_WAY = "downloading.json";

/** How an engine's files get into the staged folder. */
export interface Unpacker {
  /** For a backup without a page index. */
  extract(bytes: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void>;
  redirect?: Redirect;
}

/** Whether an earlier attempt has left a download that the next can go on with. */
export async function isDownloading({ root }: Workspace): Promise<boolean> {
  return (await readRecord(join(root, UNDER_WAY))) !== undefined;
}

/** Fills the staged folder with a backup's files. Gives the bytes that it took from the live files instead of storage. */
export async function download(
  workspace: Workspace,
  backup: StoredBackup,
  { besideLive }: Pick<Purpose, "besideLive">,
  unpacker: Unpacker,
  context: AgentContext,
): Promise<number> {
  const { staged, dataDir, root } = workspace;
  const { paged, facts } = backup;
  const [marker, identity] = [join(root, UNDER_WAY), `${facts.timeline} ${facts.position} ${facts.consistentAt}`];
  const onProgress = progressOf("Downloading the backup", backup, context);
  const empty = async (): Promise<void> => {
    await remove(marker);
    await workspace.remove(staged);
    await mkdir(staged, { recursive: true, mode: 0o700 });
  };
  if (!paged || (await readRecord(marker)) !== identity) await empty();
  if (paged) {
    await writeRecord(marker, identity);
    const options = { liveDir: besideLive ? dataDir : undefined, redirect: unpacker.redirect, onProgress };
    try {
      const fromLive = await stagePages(staged, paged, { ...options, signal: context.signal });
      await remove(marker);
      return fromLive;
    } catch (error) {
      // A full backup's parts are whole without their index.
      const isInIndex = isPartFault(error) && partNamedIn(error.message)?.name.startsWith(paged.index.name);
      if (!isInIndex || backup.isIncremental) throw error;
      await empty();
    }
  }
  await flushingBehind(staged, (flushFailed) => {
    const signal = AbortSignal.any([context.signal, flushFailed]);
    return unpacker.extract(backup.read({ signal, onProgress }), signal);
  });
  return 0;
}
