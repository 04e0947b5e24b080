import { randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, test } from "vitest";
import type { EngineContext } from "../../../../../workers/agent/engines/engine.ts";
import { mysqlEngine } from "../../../../../workers/agent/engines/mysql/mysql-engine.ts";
import { MysqlWorkspace } from "../../../../../workers/agent/engines/mysql/restore/workspace.ts";
import type { RestoreInput } from "../../../../../workers/agent/restore/request.ts";
import { dropStoredFiles, storeSafetyBackup } from "../../../../../workers/agent/restore/safety-backup.ts";
import { returnKeptData, swapData, undoSwap } from "../../../../../workers/agent/restore/swap.ts";
import type { Journal } from "../../../../../workers/agent/restore/workspace.ts";

const input = { owner: "uid", live: [] } as unknown as RestoreInput;
const OLD = { a: "old", b: "old", c: "old" };
const NEW = { a: "new", b: "new", d: "new" };
let volume: string;

afterEach(() => rmSync(volume, { recursive: true }));

/** A volume as on Kubernetes, with the work folder inside the data folder, left by a swap killed after some renames. */
async function interrupted(phase: Journal["phase"], renames: number) {
  volume = mkdtempSync(join(tmpdir(), "swap-"));
  const context = {
    setting: (name: string) => (name === "dataDir" ? volume : join(volume, ".refloat")),
    signal: new AbortController().signal,
    report: () => {},
    engine: mysqlEngine,
  } as EngineContext;
  const workspace = new MysqlWorkspace("uid", context);
  for (const folder of [workspace.staged, workspace.previous]) mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(OLD)) writeFileSync(join(volume, name), text);
  for (const [name, text] of Object.entries(NEW)) writeFileSync(join(workspace.staged, name), text);
  const moves = [
    ...Object.keys(OLD).map((name) => [join(volume, name), join(workspace.previous, name)]),
    ...Object.keys(NEW).map((name) => [join(workspace.staged, name), join(volume, name)]),
  ];
  for (const [from, to] of moves.slice(0, renames)) renameSync(from, to);
  await workspace.writeJournal({
    phase,
    copy: { timeline: "t", position: "", omitted: "", skipped: "", settings: {} },
  });
  return { context, workspace };
}

function contents(folder: string) {
  const names = readdirSync(folder).filter((name) => name !== ".refloat");
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name), "utf8")]));
}

const MOMENTS: [Journal["phase"], number][] = [
  ["staged", 0],
  ["removing", 0],
  ["removing", 2],
  ["removing", 3],
  ["installing", 3],
  ["installing", 4],
  ["installing", 6],
  ["swapped", 6],
];

test.each(MOMENTS)("a swap killed while %s, after %i renames, finishes when run again", async (phase, renames) => {
  const { context, workspace } = await interrupted(phase, renames);
  await swapData(input, context);

  expect(contents(volume)).toEqual(NEW);
  expect(contents(workspace.previous)).toEqual(OLD);
});

test.each(MOMENTS)(
  "one killed while %s, after %i renames, is undone, and a late repeat changes nothing",
  async (phase, renames) => {
    const { context } = await interrupted(phase, renames);
    await undoSwap(input, context);
    await undoSwap(input, context);
    await expect(swapData(input, context)).rejects.toThrow("staged copy is gone");

    expect(contents(volume)).toEqual(OLD);
    expect(readdirSync(join(volume, ".refloat"))).toEqual([]);
  },
);

test.each([
  ["were never moved", 0, false],
  ["were half moved", 2, false],
  ["wait for their safety backup", 3, false],
  ["have left the volume for their safety backup", 3, true],
])("a rollback gives another member its files, which %s", async (_, renames, stored) => {
  const { context, workspace } = await interrupted("kept", renames);
  const database = { namespace: "shop", name: "db", uid: randomUUID() };
  const point = { database, timeline: randomUUID(), position: "", consistentAt: new Date().toISOString() };
  const replaced = { ...point, engine: "mariadb", version: "10.11.0", container: "tar", settings: {} } as const;
  await workspace.writeJournal({ phase: "kept", replaced });
  const safety = { storage: { type: "filesystem", claimName: "claim" }, folder: "safety" } as const;
  if (stored) {
    const task = { ...safety, owner: randomUUID(), keptBy: "uid", safety: { restore: "Restore/r", member: 1 } };
    await storeSafetyBackup(task, context);
    await dropStoredFiles(task, context);
    expect(contents(volume)).toEqual({});
  }

  const request = { owner: "uid", safety: stored ? safety : undefined };
  expect(await returnKeptData(request, context)).toEqual({ returned: true });
  expect(await returnKeptData(request, context)).toEqual({ returned: false });
  expect(contents(volume)).toEqual(OLD);
  expect(existsSync(workspace.root)).toBe(false);
});
