import { copyFile, mkdir, rename, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../../../shared/errors.ts";
import { namesIn, remove } from "./durable-files.ts";

/** Moves each file to the same place under `target`, which may be on other filesystems. */
export async function moveFilesOver(source: string, target: string): Promise<void> {
  for (const file of await namesIn(source, { recursive: true })) {
    const [from, to] = [join(source, file), join(target, file)];
    if ((await stat(from)).isDirectory()) continue;
    await mkdir(dirname(to), { recursive: true, mode: 0o700 });
    await rename(from, to).catch(async (error) => {
      if (codeOf(error) !== "EXDEV") throw error;
      await copyFile(from, to);
      await remove(from);
    });
  }
}
