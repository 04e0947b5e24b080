import { accessSync, constants } from "node:fs";
import { open, readFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { codeOf } from "../errors.ts";

/** Only absence gives undefined: any other fault must not be mistaken for it. */
export async function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function readIfPresent(file: string): Promise<string | undefined> {
  return unlessMissing(readFile(file, "utf8"));
}

/** Flushes a file to the disk, or a folder's list of names. */
export async function syncPath(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** The first executable file of that name in a folder of PATH. */
export function findOnPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders
    .map((folder) => join(folder, program))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}
