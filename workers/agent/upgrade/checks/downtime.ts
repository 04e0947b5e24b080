import { randomBytes } from "node:crypto";
import { readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../../../shared/storage/files.ts";
import { unloggedFiles } from "../../engines/postgres/unlogged-files.ts";
import type { Site, TransferMethod } from "../site.ts";
import { relationRoots } from "../volume/external-folders.ts";

/** What a rehearsal measured, on the machine and the volume that the upgrade will use. */
export interface Workload {
  /** Seconds that `initdb`, `pg_upgrade --check` and `pg_upgrade` on the schema alone took. */
  initdb: number;
  check: number;
  upgrade: number;
  files: number;
  /** Only what the transfer method copies. */
  copiedBytes: number;
  writtenPerSecond: number;
  /** What goes into the snapshot while the database is down. */
  shippedBytes: number;
}

/** Stopping and starting the member, and starting two tasks. */
const HANDOVER_SECONDS = 3;
/** The comparison and the snapshot start two more servers. */
const CHECKS_WORTH = 1.5;
const SECONDS_PER_FILE = 0.0005;
const SHIPPED_PER_SECOND = 50 * 2 ** 20;
const PROBE_BYTES = 16 * 2 ** 20;

export function estimateDowntime(load: Workload): number {
  const programs = load.initdb + CHECKS_WORTH * load.check + load.upgrade;
  const transfer = load.files * SECONDS_PER_FILE + load.copiedBytes / load.writtenPerSecond;
  return Math.ceil(HANDOVER_SECONDS + programs + transfer + load.shippedBytes / SHIPPED_PER_SECOND);
}

export async function measureTransfer(
  site: Site,
  { method, bytes, snapshotting }: { method: TransferMethod; bytes: number; snapshotting?: boolean },
): Promise<Omit<Workload, "initdb" | "check" | "upgrade">> {
  let [files, shippedBytes] = [0, 0];
  for (const { path } of await relationRoots(site)) {
    files += (await readdir(path, { recursive: true })).length;
    for (const file of snapshotting ? await unloggedFiles(path) : []) {
      shippedBytes += (await unlessMissing(stat(join(path, file))))?.size ?? 0;
    }
  }
  const copies = method === "Copy" || method === "CopyFileRange";
  const writtenPerSecond = copies ? await writeSpeed(site.work("speed")) : Number.POSITIVE_INFINITY;
  return { files, shippedBytes, copiedBytes: copies ? bytes : 0, writtenPerSecond };
}

async function writeSpeed(path: string): Promise<number> {
  const bytes = randomBytes(PROBE_BYTES);
  const start = performance.now();
  await writeFile(path, bytes, { flush: true });
  return PROBE_BYTES / ((performance.now() - start) / 1000);
}
