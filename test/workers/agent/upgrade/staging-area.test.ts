import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import {
  requireRoomOnShelf,
  settleShelf,
  shelve,
  unshelve,
  versionIn,
} from "../../../../workers/agent/upgrade/pod/staging-area.ts";

const fault = vi.hoisted(() => ({ movesLeft: Number.POSITIVE_INFINITY }));
vi.mock("../../../../workers/agent/files/durable-files.ts", async (original) => ({
  ...(await original<object>()),
  async move(from: string, to: string) {
    if (fault.movesLeft-- === 0) throw new Error("killed");
    await (await import("node:fs/promises")).rename(from, to);
  },
}));

const FILES = { PG_VERSION: "14\n", "base/1/2": "rows", "global/pg_control": "control", "postgresql.conf": "port=1" };

function volumeWith(files: Record<string, string>) {
  const home = mkdtempSync(join(tmpdir(), "shelf-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), text);
  }
  return { home, shelf: join(home, "pgsql_tmp.refloat") };
}

const contentsOf = (folder: string) =>
  Object.fromEntries(Object.keys(FILES).map((name) => [name, readFileSync(join(folder, name), "utf8")]));

test("killed at any rename, leaves a home that is either whole or guarded, and then finishes the move", async () => {
  let kills = 0;
  for (let killed = true; killed; kills++) {
    const layout = volumeWith(FILES);
    fault.movesLeft = kills;
    const roundTrip = () => shelve(layout, 14).then(() => unshelve(layout, 14));
    killed = await roundTrip().then(
      () => false,
      () => true,
    );
    fault.movesLeft = Number.POSITIVE_INFINITY;
    if (await versionIn(layout.home)) expect(contentsOf(layout.home)).toEqual(FILES);
    else expect(readFileSync(join(layout.home, "PG_VERSION"), "utf8")).toContain("Refloat");

    await settleShelf(layout);
    await roundTrip();
    expect(contentsOf(layout.home)).toEqual(FILES);
    expect(readdirSync(layout.shelf)).toEqual([]);
  }
  expect(kills).toBeGreaterThan(8);
});

test("keeps configuration readable at its usual path while the data is on the shelf", async () => {
  const layout = volumeWith(FILES);
  await shelve(layout, 14);
  expect(contentsOf(join(layout.shelf, "pg14"))).toEqual(FILES);
  expect(readdirSync(layout.home).sort()).toEqual(["PG_VERSION", "pgsql_tmp.refloat", "postgresql.conf"]);
  expect(readFileSync(join(layout.home, "postgresql.conf"), "utf8")).toBe("port=1");
});

test("moves nothing from under a server that started after the stop, but does after one that was killed", async () => {
  const layout = volumeWith({ ...FILES, "postmaster.pid": "1\n/data\n2000\n5432\n" });
  await expect(shelve({ ...layout, stoppedAt: 1_999_000 }, 14)).rejects.toThrow("Someone else started a server");
  expect(contentsOf(layout.home)).toEqual(FILES);
  await shelve({ ...layout, stoppedAt: 2_001_000 }, 14);
  expect(await versionIn(layout.home)).toBeUndefined();
});

test("never puts a database over another", async () => {
  const layout = volumeWith({ ...FILES, "pgsql_tmp.refloat/pg14/PG_VERSION": "14\n" });
  await expect(requireRoomOnShelf(layout, 14)).rejects.toThrow("both hold");
  await expect(shelve(layout, 14)).rejects.toThrow("both hold");
  await expect(unshelve(layout, 14)).rejects.toThrow("already holds a database");
  expect(contentsOf(layout.home)).toEqual(FILES);
});
