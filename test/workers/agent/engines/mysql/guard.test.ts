import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { GUARD_FILE } from "../../../../../shared/engines/mysql/guard-file.ts";
import { mysqlEngine } from "../../../../../workers/agent/engines/mysql/mysql-engine.ts";
import { placeGuard } from "../../../../../workers/agent/engines/mysql/restore/guard.ts";
import { MysqlWorkspace } from "../../../../../workers/agent/engines/mysql/restore/workspace.ts";
import { swapData, undoSwap } from "../../../../../workers/agent/restore/swap.ts";

const renames = vi.hoisted(() => ({ left: Number.POSITIVE_INFINITY }));
vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof import("node:fs/promises")>();
  const rename = (from, to) => (renames.left-- > 0 ? real.rename(from, to) : Promise.reject(new Error("killed")));
  return { ...real, rename };
});

const files = (text: string, own: string) =>
  Object.fromEntries(["ibdata1", "mysql/a", "mysql/b", "shop/orders", own].map((name) => [name, text]));
const [OLD, NEW] = [files("old", "mysql/old"), files("new", "added/table")];
const input = { owner: "uid", live: [], replicated: {}, guarded: true };
let volume: string;

afterEach(() => rmSync(volume, { recursive: true }));

function write(folder: string, contents: Record<string, string>) {
  for (const [name, text] of Object.entries(contents)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

function read(folder: string) {
  const paths = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
    .filter((path) => !path.startsWith(".refloat"));
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(folder, path), "utf8")]));
}

/** Runs `work` until it has made `count` renames. What it leaves must be whole, or keep a server from starting. */
async function killAfter(count: number, work: () => Promise<unknown>) {
  renames.left = count;
  const outcome = await work().then(
    () => "done",
    (error) => error.message,
  );
  renames.left = Number.POSITIVE_INFINITY;
  expect(["done", "killed"]).toContain(outcome);
  expect(existsSync(join(volume, "mysql"))).toBe(true);
  const { [`${GUARD_FILE}.new`]: _, ...left } = read(volume);
  if (!(GUARD_FILE in left)) expect([OLD, NEW]).toContainEqual(left);
}

async function staged() {
  volume = mkdtempSync(join(tmpdir(), "guard-"));
  const context = {
    engine: mysqlEngine,
    setting: (name) => (name === "dataDir" ? volume : join(volume, ".refloat")),
    report() {},
  };
  const workspace = new MysqlWorkspace("uid", context);
  write(volume, OLD);
  write(workspace.staged, NEW);
  await workspace.writeJournal({ phase: "removing", copy: { position: "", settings: {} } });
  return { context, workspace };
}

const MOMENTS = Array.from({ length: 16 }, (_, count) => count);

test.each(MOMENTS)("a swap killed after %i renames is guarded, and finishes when run again", async (count) => {
  const { context, workspace } = await staged();
  await killAfter(count, () => swapData(input, context));
  await swapData(input, context);
  expect([read(volume), read(workspace.previous)]).toEqual([NEW, OLD]);
});

test.each(MOMENTS)("a swap and its undoing, each killed after %i renames, leave the old data", async (count) => {
  const { context } = await staged();
  await killAfter(count, () => swapData(input, context));
  await killAfter(count, () => undoSwap(input, context));
  await undoSwap(input, context);
  expect(read(volume)).toEqual(OLD);
});

test("what a server writes while it fails to start replaces no file of the old data", async () => {
  const { context, workspace } = await staged();
  await killAfter(5, () => swapData(input, context));
  write(volume, { "shop/orders": "stray" });
  await swapData(input, context);
  expect([read(volume), read(workspace.previous)]).toEqual([NEW, OLD]);
});

test("an old server's real redo log is neither taken for the guard nor overwritten", async () => {
  await staged();
  write(volume, { [GUARD_FILE]: "redo" });
  await expect(placeGuard(volume)).rejects.toMatchObject({ reason: "UnsupportedServer" });
  expect(read(volume)).toEqual({ ...OLD, [GUARD_FILE]: "redo" });
});
