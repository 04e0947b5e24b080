import { existsSync } from "node:fs";
import { readdir, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { deleteFiles } from "../../../../shared/repository/deletion/delete.ts";
import type { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { readIfPresent, syncPath } from "../../../../shared/storage/files.ts";
import { move } from "../../files/durable-files.ts";
import type { Position } from "../../protocol/member-report.ts";

/**
 * Present from before the data is made or replaced until the member has served; it holds `empty` or `partial`.
 * It lies among the data, so that a restore moves it away with the rest.
 */
export const INCOMPLETE_FILE = "member.incomplete";

/** Holds what restores have set aside, so no state transfer may delete it. */
export const WORK_FOLDER = ".refloat";
export const LOST_AND_FOUND = "lost+found";

const STATE_FILE = "grastate.dat";
const TRANSFER_FOLDERS = [".sst", "sst-xb-tmpdir"];
const NOT_DATA = [WORK_FOLDER, LOST_AND_FOUND, INCOMPLETE_FILE, `${INCOMPLETE_FILE}.new`];
const NO_UUID = "00000000-0000-0000-0000-000000000000";

export interface GaleraState {
  uuid: string;
  seqno: number;
}

/** `recover` asks the storage engine, which takes a start of the server, so it is called only after a crash. */
export async function readPosition(dataDir: string, recover: () => Promise<GaleraState>): Promise<Position> {
  const incomplete = await readIfPresent(join(dataDir, INCOMPLETE_FILE));
  if (incomplete !== undefined) return { kind: incomplete === "empty" ? "empty" : "partial" };
  const entries = await readdir(dataDir);
  if (TRANSFER_FOLDERS.some((name) => entries.includes(name))) return { kind: "partial" };
  if (entries.every((name) => NOT_DATA.includes(name))) return { kind: "empty" };
  if (!entries.includes("mysql")) return { kind: "partial" };

  const text = await readIfPresent(join(dataDir, STATE_FILE));
  if (text === undefined) return { kind: "restored" };
  const saved = {
    uuid: /^uuid:\s*(\S+)/m.exec(text)?.[1] ?? NO_UUID,
    seqno: Number(/^seqno:\s*(\S+)/m.exec(text)?.[1]),
  };
  if (saved.uuid !== NO_UUID && saved.seqno >= 0) return { kind: "known", ...saved };

  const recovered = await recover();
  // The engine still names the history that the data was restored from, so nothing was committed in the new one.
  if (saved.uuid !== NO_UUID && saved.uuid !== recovered.uuid) return { kind: "known", uuid: saved.uuid, seqno: 0 };
  return recovered.uuid === NO_UUID || recovered.seqno < 0 ? { kind: "restored" } : { kind: "known", ...recovered };
}

export function recoveredState(serverLog: string): GaleraState | undefined {
  const [, uuid, seqno] = /Recovered position:? ([0-9a-f-]{36}):(-?\d+)/.exec(serverLog) ?? [];
  return uuid ? { uuid, seqno: Number(seqno) } : undefined;
}

/** Galera then starts a cluster at exactly this state, whatever the storage engine remembers. */
export async function allowBootstrap(dataDir: string, { uuid, seqno }: GaleraState): Promise<void> {
  const text = `# GALERA saved state\nversion: 2.1\nuuid:    ${uuid}\nseqno:   ${seqno}\nsafe_to_bootstrap: 1\n`;
  await writeDurably(dataDir, STATE_FILE, text);
}

/** With this file Galera would form its last primary component again, without being told to. */
export async function forgetLastView(dataDir: string): Promise<void> {
  await rm(join(dataDir, "gvwstate.dat"), { force: true });
}

export async function clearData(dataDir: string, leaving: "empty" | "partial", proof: DeletionProof): Promise<void> {
  await writeDurably(dataDir, INCOMPLETE_FILE, leaving);
  for (const name of await readdir(dataDir)) {
    if (!NOT_DATA.includes(name)) await deleteFiles(join(dataDir, name), proof);
  }
}

/**
 * A donor takes each of its empty folders for a database, and sends a `db.opt` for it. The joiner's `--move-back`
 * fails if that file is there from the last transfer, or if the folder is root's. Nothing else is deleted here.
 */
export async function clearForTransfer(dataDir: string): Promise<void> {
  // What cannot be removed stays: a folder that has files or is a mount point, or what this user may not touch.
  for (const folder of [WORK_FOLDER, LOST_AND_FOUND]) await rm(join(dataDir, folder, "db.opt")).catch(() => {});
  await rmdir(join(dataDir, LOST_AND_FOUND)).catch(() => {});
}

/** Moves a freshly initialised folder's entries in. MySQL initialises only a folder that holds no file. */
export async function adoptData(dataDir: string, from: string): Promise<void> {
  for (const name of await readdir(from)) await rename(join(from, name), join(dataDir, name));
  await rm(from, { recursive: true });
}

export async function markComplete(dataDir: string): Promise<void> {
  if (!existsSync(join(dataDir, INCOMPLETE_FILE))) return;
  await rm(join(dataDir, INCOMPLETE_FILE));
  await syncPath(dataDir);
}

async function writeDurably(folder: string, name: string, text: string): Promise<void> {
  const draft = join(folder, `${name}.new`);
  await writeFile(draft, text, { flush: true });
  await move(draft, join(folder, name));
}
