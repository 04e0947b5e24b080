import { rm } from "node:fs/promises";
import { expect } from "vitest";
import { command } from "../../cluster/support/command.ts";
import type { Mariadb } from "./mariadb.ts";
import { checksums } from "./shop.ts";

/** Seconds. What earlier runs left unwritten is flushed first, so that this one does not pay for it. */
export async function timed(work: () => Promise<unknown>) {
  await command("sync", []);
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

/** Seconds until a server answers on the folder, and until that is on the disk too. With `keep`, its files stay. */
export async function timeRestore(
  dataDir: string,
  start: (dataDir: string) => Promise<Mariadb>,
  { rows, keep }: { rows?: unknown; keep?: boolean } = {},
) {
  let restored: Mariadb | undefined;
  try {
    const seconds = await timed(async () => {
      restored = await start(dataDir);
    });
    const answeredAt = performance.now();
    await command("sync", ["--file-system", dataDir]);
    const flushed = seconds + (performance.now() - answeredAt) / 1000;
    if (rows && restored) expect(await checksums(restored)).toEqual(rows);
    return { seconds, flushed };
  } finally {
    await restored?.kill();
    for (const folder of [...(keep ? [] : [dataDir]), `${dataDir}-work`])
      await rm(folder, { recursive: true, force: true });
  }
}
