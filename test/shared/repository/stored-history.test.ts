import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { planRecovery } from "../../../shared/recovery/plan.ts";
import { Archives } from "../../../shared/repository/archives.ts";
import { readInventory } from "../../../shared/repository/inventory.ts";
import { readManifest } from "../../../shared/repository/manifest.ts";
import { FilesystemStore } from "../../../shared/storage/filesystem-store.ts";
import type { Target } from "../../faults/kinds/fault.ts";

// What a release once stored, without the backups' parts. Never regenerate it. An empty database was backed up and
// filled, loaded a dump, had its GTIDs reset, was backed up again, restored, and drained for a move.
const FIXTURE = fileURLToPath(new URL("../../fixtures/format-1-history", import.meta.url));
const SERVER = "e0b8e3c5-04d3-11f2-a336-02fc00000001";
// Users put these ids into annotations, so they must not change either.
const [FIRST, AFTER_RESET, RESTORED] = [
  "e0b8e3c5-04d3-11f2-a336-9f4054d3c10f",
  "e0b8e3c5-04d3-11f2-a336-25bf62c688ef",
  "288b7f49-04d4-11f2-888a-02fc00000001",
];
const [EMPTY, FILLED, SAFETY] = ["full-043750", "full-043832", "safety-043941"];

const store = new FilesystemStore({ type: "filesystem", claimName: "fixture", prefix: "" }, FIXTURE);
const archives = new Archives([store]);

async function storedHistory() {
  const manifests = await Promise.all([EMPTY, FILLED].map((folder) => readManifest(store, folder)));
  const backups = manifests.map((point, at) => ({ kind: "Backup", name: [EMPTY, FILLED][at], point }));
  return archives.readHistory({ database: manifests[0].database, backups });
}

test("stored manifests say what is empty, what is a safety backup, and what they hold", async () => {
  expect(await readManifest(store, EMPTY)).toMatchObject({ empty: true, firstBinlogAt: "2026-12-31T04:37:31.000Z" });
  expect((await readManifest(store, SAFETY)).safety).toEqual({
    restore: "Restore/db-restore-20261231043858-24e4",
    member: 0,
  });
  expect(await readInventory(store, FILLED, await readManifest(store, FILLED))).toEqual({
    tables: [{ schema: "shop", table: "notes" }],
    events: [{ schema: "shop", name: "nightly", once: false, enabled: true }],
  });
});

test("a stored archive reads as one history across a reset and a restore", async () => {
  const { timelines, live } = await storedHistory();

  expect(timelines.map(({ id, began }) => [id, began])).toEqual([
    [FIRST, "Initialized"],
    [AFTER_RESET, "Reset"],
    [RESTORED, "Restored"],
  ]);
  expect(live?.head?.drained).toBe("move-1");
  expect(live?.fork).toMatchObject({ parent: AFTER_RESET, base: { consistentAt: "2026-12-31T04:38:39.035Z" } });
});

test("it leads to the live data from the backup after the reset, and up to its gap from the one before", async () => {
  const history = await storedHistory();
  const plan = (target: Target, timeline?: string) => planRecovery(history, archives, { target, timeline });
  const toDate = (time: string) => plan({ type: "date", at: Date.parse(`2026-12-31T${time}Z`) }, FIRST);

  const latest = await plan({ type: "latest" });
  expect([latest.backup.name, `${latest.reach.position}`]).toEqual([FILLED, `${RESTORED}:1,${SERVER}:1-2`]);
  expect((await toDate("04:38:13")).backup.name).toBe(EMPTY);
  await expect(toDate("04:38:16")).rejects.toMatchObject({ reason: "BinlogGapDetected" });
});
