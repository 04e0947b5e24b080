import { join } from "node:path";
import { expect, test } from "vitest";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import { unpackInto } from "../../../workers/agent/files/tar.ts";
import { newFolder, stage, storeIn, treeOf, writeFiles } from "../../workers/agent/files/pages-rig.ts";
import { filesOf } from "./format-3-files.ts";

// What a release once stored. Never regenerate it: a new format gets a folder of its own.
const FIXTURE = join(import.meta.dirname, "../../fixtures/format-3");

test.each([
  ["plain", "first", 0, []],
  ["plain", "third", 2, []],
  ["encrypted", "first", 0, ["old"]],
  ["encrypted", "second", 1, ["old"]],
  ["encrypted", "third", 2, ["new"]],
])("format 3, %s, still opens: the %s backup, as a stream and page by page", async (kind, folder, number, keys) => {
  const [store, streamed] = [storeIn(join(FIXTURE, kind), ...keys), newFolder()];
  await unpackInto(streamed, (await openBackup(store, folder)).read());
  const trees = [streamed, (await stage(store, folder)).dir, writeFiles(newFolder(), filesOf(number))];
  const [first, second, wanted] = trees.map((dir) => treeOf(dir, { withModes: false }));
  expect([first, second]).toEqual([wanted, wanted]);
});
