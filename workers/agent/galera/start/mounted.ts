import { readdir, readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../../../shared/storage/files.ts";

export type Files = Readonly<Record<string, string | undefined>>;

/**
 * Reads a mounted Secret or ConfigMap as of one moment: the kubelet writes each version to a new folder and then
 * moves a link. The result is the same object for as long as the version is.
 */
export function mounted(dir: string): () => Promise<Files> {
  let last: { version?: string; files: Files } = { files: {} };
  const currentVersion = (): Promise<string | undefined> => unlessMissing(readlink(join(dir, "..data")));
  return async () => {
    for (let version = await currentVersion(); version && version !== last.version; ) {
      const files = await unlessMissing(readFolder(join(dir, version)));
      const after = await currentVersion();
      // An older folder may have been half deleted.
      if (after === version) last = { version, files: files ?? {} };
      version = after;
    }
    return last.files;
  };
}

async function readFolder(folder: string): Promise<Files> {
  const entries = (await readdir(folder)).map(async (name) => [name, await readFile(join(folder, name), "utf8")]);
  return Object.fromEntries(await Promise.all(entries));
}
