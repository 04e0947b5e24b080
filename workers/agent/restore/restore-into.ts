import { mkdir, readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { SiteLog } from "../../../shared/storage/site-log.ts";
import type { EngineContext } from "../engines/engine.ts";
import { freeBytes } from "../files/free-space.ts";
import { neededBytes, withChecked } from "./checked.ts";
import { endToReach } from "./live-end.ts";
import { mayEndEarly } from "./other-sites.ts";
import type { BackupPlace, RestoreInput } from "./request.ts";

export interface RestoreIntoInput extends Pick<RestoreInput, "pitr"> {
  backup: BackupPlace;
  /** The folder to restore into, which must be missing or empty. */
  dir: string;
}

export interface RestoreIntoContext extends Pick<EngineContext, "readSecret" | "report" | "signal" | "engine"> {
  /** The folder that a `filesystem` storage stands for. */
  claimDir?: string;
}

export interface RestoredFolder {
  dir: string;
  engine: string;
  version: string;
  timeline: string;
  position: string;
  /** Transactions that were skipped, or lost in a gap that was crossed. */
  omitted: string;
  /** Sentences on its scheduled events and prepared transactions. */
  remarks: string[];
  /** Server options that the folder cannot be opened without. */
  settings: Record<string, string>;
  /** The command that starts a server on it. */
  start: string[];
}

const WORK_FOLDER = ".refloat";

/**
 * Makes a data folder that a stock server opens, with the accounts that the database had at that point.
 * It needs no Kubernetes, only the database's programs on PATH. A run that fails leaves the folder empty.
 */
export async function restoreInto(input: RestoreIntoInput, given: RestoreIntoContext): Promise<RestoredFolder> {
  const dir = resolve(input.dir);
  await refuseUnlessEmpty(dir);
  const workDir = join(dir, WORK_FOLDER);
  const folders: Record<string, string | undefined> = {
    dataDir: dir,
    workDir,
    claimDir: given.claimDir,
  };
  const sites = new SiteLog();
  const context: EngineContext = {
    ...given,
    sites,
    setting(name) {
      const folder = folders[name];
      if (!folder)
        throw new Refusal("InvalidStorage", "The backup is on a claim. Give the folder that holds its files.");
      return folder;
    },
  };
  const workspace = context.engine.workspace("into", context);
  return withChecked(input, context, async (checked) => {
    try {
      await workspace.remove(workDir);
      await mkdir(dir, { recursive: true, mode: 0o700 });
      await refuseWithoutRoom(dir, neededBytes(checked));
      const copy = await context.engine.buildCopy(workspace, { passwords: {} }, checked, context);
      const { timeline, position, omitted } = copy;
      const early = checked.replay && mayEndEarly(checked.replay, endToReach(checked, []), context);
      const remarks = [...sites.remarks(), ...(early ? [early] : []), ...(copy.remarks ?? [])];
      await workspace.readyToInstall();
      await workspace.moveEntries(workspace.staged, dir);
      const { engine, version } = checked.backup.facts;
      const settings = context.engine.fileSettings(copy.settings);
      const start = context.engine.startCommand(dir, checked.backup.facts, settings);
      return { dir, engine, version, timeline, position, omitted, remarks, settings, start };
    } finally {
      await workspace.remove(workDir);
    }
  });
}

/** What a killed run left does not count. */
async function refuseUnlessEmpty(dir: string): Promise<void> {
  const names = await readdir(dir).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return [];
    throw new Refusal("FolderUnusable", `${dir} cannot be used as a folder: ${error.message}. Choose another.`);
  });
  const other = names.find((name) => name !== WORK_FOLDER && name !== "lost+found");
  if (other) throw new Refusal("FolderNotEmpty", `${dir} already holds ${other}. Choose a new or empty folder.`);
}

async function refuseWithoutRoom(dir: string, needed: number): Promise<void> {
  const free = await freeBytes(dir);
  if (free >= needed) return;
  const sizes = `The restore needs about ${formatBytes(needed)}, and ${dir} has ${formatBytes(free)} free.`;
  throw new Refusal("NoSpace", `${sizes} Choose a folder with more room.`);
}
