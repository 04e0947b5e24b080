import { appendFileSync, mkdirSync, readFileSync, statfsSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packFolder } from "../../workers/agent/files/tar.ts";
import { MIB, noise } from "../support/bytes.ts";
import { unpackDebian } from "../support/debian.ts";
import {
  backUp,
  folderAt,
  newFolder,
  PAGE,
  stage,
  storeIn,
  treeOf,
  writeFiles,
} from "../workers/agent/files/pages-rig.ts";
import { command } from "./support/command.ts";

/** It is in this suite because only root may mount. */
async function mountXfs() {
  const [root, folder] = [await unpackDebian("xfsprogs", ["xfsprogs", "libinih1", "liburcu8"]), newFolder()];
  const [image, volume] = [join(folder, "image"), join(folder, "volume")];
  writeFileSync(image, "");
  truncateSync(image, 400 * MIB);
  mkdirSync(volume);
  const env = { LD_LIBRARY_PATH: join(root, "usr/lib/x86_64-linux-gnu") };
  await command(join(root, "sbin/mkfs.xfs"), ["-q", "-m", "reflink=1", image], { env });
  await command("mount", ["-o", "loop", image, volume]);
  onTestFinished(async () => void (await command("umount", [volume])));
  return volume;
}

test("on XFS a staged copy shares the live files' blocks, and neither sees the other's writes", async () => {
  const [volume, store, folder] = [await mountXfs(), storeIn(newFolder()), folderAt(0, "full")];
  const live = writeFiles(join(volume, "live"), {
    table: noise(60 * MIB),
    grown: noise(MIB, 1),
    shrunk: noise(MIB, 2),
  });
  await backUp(store, { folder }, packFolder(live));
  const wanted = treeOf(live);
  writeFileSync(join(live, "table"), readFileSync(join(live, "table")).fill(1, 50 * PAGE, 52 * PAGE));
  appendFileSync(join(live, "grown"), noise(5000));
  truncateSync(join(live, "shrunk"), 100_000);
  const [changed, free] = [treeOf(live), () => statfsSync(volume).bfree * statfsSync(volume).bsize];
  await command("sync", ["--file-system", volume]);
  const before = free();

  const { dir, downloaded } = await stage(store, folder, { liveDir: live, dir: join(volume, "staged") });

  expect([treeOf(dir), treeOf(live)]).toEqual([wanted, changed]);
  expect(before - free()).toBeLessThan(5 * MIB);
  expect(downloaded).toBeLessThan(3 * MIB);
  writeFileSync(join(live, "table"), noise(MIB, 9), { flag: "r+" });
  expect(treeOf(dir)).toEqual(wanted);
});
