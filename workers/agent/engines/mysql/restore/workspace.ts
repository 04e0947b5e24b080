import { randomUUID } from "node:crypto";
import { mkdir, readdir, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { BackupPoint } from "../../../../../shared/repository/manifest-schema.ts";
import type { BackupFacts } from "../../../../../shared/repository/stored-backup.ts";
import { readIfPresent, syncPath } from "../../../../../shared/storage/files.ts";
import { exists } from "../../../files/durable-files.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { guardEntries, holdPlaces, isGuarded, SYSTEM_FOLDER, SYSTEM_TABLESPACE } from "./guard.ts";

/** Where the staged copy stands, and what opens it. */
export interface StagedCopy {
  timeline: string;
  position: string;
  omitted: string;
  skipped: string;
  settings: Record<string, string>;
  /** The UUID of that timeline's server. */
  server: string;
  base: BackupPoint;
  /** More may be archived on that timeline. */
  open?: boolean;
  /** Sentences for the user, such as on the events that were held back. */
  remarks?: string[];
}

/** A restore's own record on the volume. A task that is run again reads its place from it. */
export interface Journal {
  /**
   * Where the data is: still in place, on its way out, on its way in, swapped, on one of the two ways back,
   * or `kept` for its safety backup, once the restore has no more use for it.
   */
  phase: "staged" | "removing" | "installing" | "swapped" | "withdrawing" | "returning" | "kept";
  /** Missing while a restore in place has not built it yet. */
  copy?: StagedCopy;
  /** A server is writing to the staged copy. If this is found set, it was killed and the copy is unfit. */
  replaying?: boolean;
  /** The backup's settings, which the old data shares if the restored data is to start at all. */
  settings?: Record<string, string>;
  /** What a restore to the end of history must hold. */
  end?: LiveEnd;
  /** What of `end` the copy lacks, where the user has accepted the loss. */
  shortfall?: string;
  stoppedAt?: number;
  /** The UUID of the server that is replaced. */
  oldServer?: string;
  /** What the old data is, if it needs a safety backup. */
  replaced?: BackupFacts;
  /** Why the old data's last transactions could not be archived. */
  unarchived?: string;
  /** The old data was deleted to make room. */
  erased?: boolean;
}

/** One restore's folders on a member's volume. */
export class Workspace {
  readonly dataDir: string;
  readonly workDir: string;
  readonly root: string;
  readonly staged: string;
  readonly previous: string;
  readonly relay: string;
  readonly serverFiles: string;

  constructor(owner: string, context: AgentContext) {
    this.dataDir = resolve(context.setting("dataDir"));
    this.workDir = resolve(context.setting("workDir"));
    this.root = join(this.workDir, `restore-${owner}`);
    this.staged = join(this.root, "staged");
    this.previous = join(this.root, "previous");
    this.serverFiles = join(this.root, "server-files");
    this.relay = join(this.root, "relay");
  }

  async readJournal(): Promise<Journal | undefined> {
    const text = await readIfPresent(join(this.root, "journal.json"));
    return text === undefined ? undefined : (JSON.parse(text) as Journal);
  }

  async writeJournal(journal: Journal): Promise<Journal> {
    const path = join(this.root, "journal.json");
    await mkdir(this.root, { recursive: true });
    await writeFile(`${path}.new`, JSON.stringify(journal), { flush: true });
    await rename(`${path}.new`, path);
    await syncPath(this.root);
    return journal;
  }

  /** The database's own entries in a folder. On Kubernetes the data folder is the volume's root, and holds ours too. */
  async entriesOf(folder: string): Promise<string[]> {
    await mkdir(folder, { recursive: true });
    const others = ["lost+found", ...(await guardEntries(folder))];
    return (await readdir(folder)).filter((name) => !others.includes(name) && join(folder, name) !== this.workDir);
  }

  /** Renames entry by entry, since a mount point cannot be renamed. Running it again finishes the job. */
  async moveEntries(from: string, to: string): Promise<void> {
    await mkdir(to, { recursive: true });
    const names = await this.entriesOf(from);
    if (await isGuarded(from)) await this.moveFromBehindGuard(names, to);
    else if (await isGuarded(to)) await this.moveBehindGuard(from, names);
    else for (const name of names) await rename(join(from, name), join(to, name));
    await Promise.all([syncPath(from), syncPath(to)]);
  }

  /** Clears a guarded data folder, which the data has left, of what a server wrote while it failed to start there. */
  async sweep(): Promise<void> {
    if (await isGuarded(this.dataDir)) await this.moveEntries(this.dataDir, join(this.root, "strays", randomUUID()));
  }

  private async moveBehindGuard(from: string, names: string[]): Promise<void> {
    // The system tablespace comes before anything that a new one would overwrite.
    for (const name of names.sort((a, b) => Number(b === SYSTEM_TABLESPACE) - Number(a === SYSTEM_TABLESPACE))) {
      const [source, target] = [join(from, name), join(this.dataDir, name)];
      // The system folder leaves file by file, so a part of it may have stayed.
      if (name === SYSTEM_FOLDER && (await readdir(target)).length > 0) {
        for (const file of await readdir(source)) await rename(join(source, file), join(target, file));
        await syncPath(target);
        await rmdir(source);
      } else await rename(source, target);
    }
  }

  /** Leaves the stand-ins. An entry that has been moved before was written again by a server that failed to start. */
  private async moveFromBehindGuard(names: string[], to: string): Promise<void> {
    const inSystem = names.includes(SYSTEM_FOLDER) ? await readdir(join(this.dataDir, SYSTEM_FOLDER)) : [];
    const paths = [
      ...names.filter((name) => name !== SYSTEM_FOLDER && name !== SYSTEM_TABLESPACE),
      ...inSystem.map((name) => join(SYSTEM_FOLDER, name)),
      ...names.filter((name) => name === SYSTEM_TABLESPACE),
    ];
    const strays = join(this.root, "strays", randomUUID());
    for (const path of paths) {
      const target = join((await exists(join(to, path))) ? strays : to, path);
      await mkdir(dirname(target), { recursive: true });
      await rename(join(this.dataDir, path), target);
    }
    await holdPlaces(this.dataDir);
    if (inSystem.length > 0)
      await Promise.all([this.dataDir, to].map((folder) => syncPath(join(folder, SYSTEM_FOLDER))));
  }

  /** For scratch files. The old data goes only with a proof. */
  async remove(folder: string = this.root): Promise<void> {
    if (folder === this.root && (await readdir(this.previous).catch(() => [])).length > 0)
      throw new Error(`${this.previous} still holds a database's files`);
    await rm(folder, { recursive: true, force: true });
  }
}

/** Flushes a folder and all below it to the disk. */
export async function syncTree(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await syncTree(join(folder, entry.name));
    else if (entry.isFile()) await syncPath(join(folder, entry.name));
  }
  await syncPath(folder);
}

/** A server whose whole history a restore to the end promises, and how far it is known to have come. */
export interface LiveEnd {
  server: string;
  position: string;
}
