import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { startProgram } from "../../../../shared/process/run-program.ts";
import { type ControlFile, readControlFile } from "../../engines/postgres/control-file.ts";
import { exists, readRecord, writeRecord } from "../../files/durable-files.ts";
import { type DataFolder, ownFailure, type Site, UNTRANSLATED } from "../site.ts";

/** The new folder as it was handed over: compared, and never yet open to a client. */
export interface Seal extends Pick<ControlFile, "systemId" | "nextXid" | "timeline" | "redo"> {
  /** What was compared. */
  tally: string;
}

const SEAL = "seal.json";

export async function sealStagedFolder(site: Site, tally: string): Promise<Seal> {
  const { systemId, nextXid, timeline, redo } = await readControlFile(site.staged);
  const seal = { systemId, nextXid, timeline, redo, tally };
  await writeRecord(site.work(SEAL), seal);
  return seal;
}

/** Undefined unless this upgrade's folder lies under the new version's name. */
export async function sealOfNewFolder(site: Site): Promise<Seal | undefined> {
  const handedOver = (await exists(join(site.new.path, "PG_VERSION"))) && !(await exists(site.staged.path));
  return handedOver ? readRecord<Seal>(site.work(SEAL)) : undefined;
}

/** Whether a stopped folder may hold a commit made since its seal. It errs towards yes. */
export async function writtenSince(seal: Seal, folder: DataFolder): Promise<boolean> {
  const control = await readControlFile(folder).catch((error) => void ownFailure(error));
  // A lost or damaged control file may be the very reason why the server does not start.
  if (control?.systemId !== seal.systemId) return commitInWal(folder, seal);
  if (control.nextXid !== seal.nextXid) return true;
  // After a crash, what followed the last checkpoint is in the WAL alone.
  return !control.cleanlyShutDown && commitInWal(folder, control);
}

async function commitInWal(folder: DataFolder, { timeline, redo }: Pick<Seal, "timeline" | "redo">): Promise<boolean> {
  const args = [`--path=${join(folder.path, "pg_wal")}`, `--timeline=${timeline}`, `--start=${redo}`];
  const dump = startProgram(join(folder.bin, "pg_waldump"), args, { env: UNTRANSLATED });
  let [sawCheckpoint, sawCommit] = [false, false];
  for await (const line of createInterface({ input: dump.child.stdout as Readable })) {
    sawCheckpoint ||= /^rmgr: XLOG .* desc: CHECKPOINT/.test(line);
    sawCommit ||= /^rmgr: Transaction .* desc: (COMMIT|PREPARE)/.test(line);
  }
  // Without an end to stop at, pg_waldump reports the end of the WAL as an error.
  await dump.ended.catch((error) => {
    if (!sawCheckpoint || dump.child.signalCode) throw error;
  });
  return sawCommit || !sawCheckpoint;
}
