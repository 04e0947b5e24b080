import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { flushingXidIn, readCommit, sequenceFileIn } from "../../../../shared/engines/postgres/wal-records.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { readControlFile } from "../../engines/postgres/control-file.ts";
import { StoredWal } from "../../engines/postgres/restore/stored-wal.ts";
import { exists, move } from "../../files/durable-files.ts";
import { bringOnline, takeOffline } from "../pod/offline-folder.ts";
import type { DataFolder, Site } from "../site.ts";
import { barOldFolder } from "../volume/old-folder.ts";
import type { OnlineInput } from "./request.ts";
import type { Mark } from "./source.ts";

const SHUTDOWN_MS = 600_000;

/** Gives the sealed copy its real name, once the old server has stopped and is proved to have committed nothing more. */
export async function swap(
  site: Site,
  { layout, from, to }: OnlineInput,
  mark: Mark,
  signal: AbortSignal,
): Promise<void> {
  const isRunning = (): Promise<boolean> => exists(join(site.old.path, "postmaster.pid"));
  for (const deadline = performance.now() + SHUTDOWN_MS; await isRunning(); await sleep(2, undefined, { signal })) {
    if (performance.now() > deadline) throw new Error("The old server did not shut down cleanly.");
  }
  const control = await readControlFile(site.old);
  // A server makes its lock file before it reads its control file, so none can start unseen after this.
  await barOldFolder(site);
  if (await isRunning()) throw new Refusal("ClusterChanged", "Someone else started the old version during the swap.");
  await proveNothingAfter(mark, site.old, control);
  if (layout) await takeOffline(layout, from);
  await move(site.staged.path, site.new.path);
  if (layout) await bringOnline(layout, to);
}

/** The swap does not rest on the fence: the old server's own WAL must show that the fence held. */
async function proveNothingAfter(
  { lsn, xid }: Mark,
  old: DataFolder,
  control: Awaited<ReturnType<typeof readControlFile>>,
): Promise<void> {
  let isWritten = false;
  // A backup that ends just now flushes too.
  const flushes = new Set<number | undefined>([xid % 2 ** 32]);
  const wal = await StoredWal.open(old.path, control);
  const end = await wal.scan(lsn, (record) => {
    flushes.add(flushingXidIn(record, old.version));
    const ending = readCommit(record, old.version);
    isWritten ||= ending
      ? ending.kind === "prepare" || !flushes.has(ending.xid)
      : !!sequenceFileIn(record, old.version);
  });
  if (!control.cleanlyShutDown || end <= parseLsn(control.checkpoint))
    throw new Refusal(
      "SwapRefused",
      "The old server's WAL does not end with a clean shutdown, so the copy may lack a commit.",
    );
  if (isWritten)
    throw new Refusal("SwapRefused", "The old server took a write after the copy's last, so the copy was not used.");
}
