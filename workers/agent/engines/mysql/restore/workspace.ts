import { randomUUID } from "node:crypto";
import { copyFile, mkdir, readdir, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { syncPath } from "../../../../../shared/storage/files.ts";
import { exists } from "../../../files/durable-files.ts";
import { Workspace } from "../../../restore/workspace.ts";
import {
  guardEntries,
  holdPlaces,
  isGuarded,
  liftGuard,
  placeGuard,
  SYSTEM_FOLDER,
  SYSTEM_TABLESPACE,
} from "./guard.ts";

/** These files belong to the server, not to its data: `SET PERSIST` values, its probes' password and its certificates. */
const SERVER_FILES = /^mysqld-auto\.cnf$|^\.my-healthcheck\.cnf$|\.pem$/;

export async function copyServerFiles(from: string, to: string): Promise<void> {
  await mkdir(to, { recursive: true });
  for (const name of await readdir(from).catch(() => [])) {
    if (SERVER_FILES.test(name)) await copyFile(join(from, name), join(to, name));
  }
}

export class MysqlWorkspace extends Workspace {
  readonly serverFiles: string = join(this.root, "server-files");

  placeGuard(): Promise<void> {
    return placeGuard(this.dataDir);
  }

  liftGuard(): Promise<void> {
    return liftGuard(this.dataDir);
  }

  isGuarded(): Promise<boolean> {
    return isGuarded(this.dataDir);
  }

  keepServerFiles(): Promise<void> {
    return copyServerFiles(this.dataDir, this.serverFiles);
  }

  async readyToInstall(): Promise<void> {
    await this.sweep();
    // The server makes itself a new UUID, which names the new timeline.
    await rm(join(this.staged, "auto.cnf"), { force: true });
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
}
