import { link, mkdir, readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { unlessMissing } from "../../../../shared/storage/files.ts";
import { exists, move, remove } from "../../files/durable-files.ts";
import type { Site } from "../../upgrade/site.ts";
import { relationRoots } from "../../upgrade/volume/external-folders.ts";

/** The files of unlogged relations, which are those with an `_init` fork, by their paths inside a folder of relations. */
export async function unloggedFiles(root: string): Promise<string[]> {
  const files = await readdir(root, { recursive: true });
  const relationOf = (file: string): string => file.replace(/(_[a-z]+)?(\.\d+)?$/, "");
  const unlogged = new Set(files.filter((file) => file.endsWith("_init")).map(relationOf));
  return files.filter((file) => unlogged.has(relationOf(file)));
}

/**
 * If a task is killed while its server runs on the old folder, recovery empties the unlogged tables, though
 * nothing wrote to them. So the first call keeps links to their files, and later calls put back what has gone.
 * The old folder must be cleanly shut down.
 */
export async function keepUnloggedFiles(site: Site): Promise<void> {
  for (const { path, scratch } of await relationRoots(site)) {
    const [kept, partial] = [join(scratch, "unlogged", "base"), join(scratch, "unlogged.tmp")];
    await remove(partial);
    if (!(await exists(kept))) {
      for (const folder of [partial, dirname(kept)]) await mkdir(folder, { recursive: true });
      for (const file of await unloggedFiles(path)) {
        await mkdir(dirname(join(partial, file)), { recursive: true });
        await link(join(path, file), join(partial, file));
      }
      await move(partial, kept);
    }
    for (const file of await unloggedFiles(kept)) {
      const [original, present] = [join(kept, file), join(path, file)];
      if ((await stat(original)).ino === (await unlessMissing(stat(present)))?.ino) continue;
      await link(original, partial);
      await move(partial, present);
    }
  }
}
