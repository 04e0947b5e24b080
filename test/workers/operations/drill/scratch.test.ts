import { once } from "node:events";
import { expect, test } from "vitest";
import { Refusal } from "../../../../shared/errors.ts";
import { withoutValues } from "../../../../workers/agent/engines/mysql/drill/run-drill.ts";
import { withinRoom } from "../../../../workers/agent/files/room.ts";
import type { AgentContext } from "../../../../workers/agent/protocol/protocol.ts";
import { isFinding } from "../../../../workers/operations/drill/mark-backup.ts";

const context = { signal: new AbortController().signal } as AgentContext;
const roomOf = (spare: () => number) => ({
  spareBytes: async () => spare(),
  refusal: (problem: string) => new Refusal("NoScratchSpace", problem),
});

test("work is stopped when it eats into the reserve", async () => {
  let spare = 1;
  const work = withinRoom(
    roomOf(() => spare),
    context,
    async ({ signal }) => {
      spare = -1;
      await once(signal, "abort");
      throw new Error("the server was killed");
    },
  );
  await expect(work).rejects.toMatchObject({ reason: "NoScratchSpace" });
});

test("a failure is put down to the room only if that is full", async () => {
  const work = () => Promise.reject(new Refusal("CopyWillNotStart", "It gave up."));
  await expect(
    withinRoom(
      roomOf(() => -1),
      context,
      work,
    ),
  ).rejects.toMatchObject({ reason: "NoScratchSpace" });
  await expect(
    withinRoom(
      roomOf(() => 1),
      context,
      work,
    ),
  ).rejects.toMatchObject({ reason: "CopyWillNotStart" });
});

test.each([
  ["PartMissing", "", true],
  ["SegmentDamaged", "", true],
  ["CopyWillNotStart", "[ERROR] Invalid redo log header checksum", true],
  ["CopyWillNotStart", "[ERROR] Cannot allocate memory for the buffer pool", false],
  ["NoScratchSpace", "", false],
  ["IncompatibleVersion", "", false],
  ["TaskFailed", "", false],
  ["Cancelled", "", false],
])("%s %s marks the backup: %s", (reason, message, marks) => expect(isFinding({ reason, message })).toBe(marks));

test.each([
  "Could not execute Write_rows event on table shop.card; Duplicate entry 'it's 4111' for key 'card.PRIMARY'",
  "Error 'Unknown table' on query. Default database: 'shop'. Query: 'INSERT INTO card\nVALUES (4111)'",
  "Incorrect integer value: '4111x' for column 'n' at row 1",
])("a drill's failed replay quotes no row: %s", (message) => {
  expect(withoutValues(message)).not.toContain("4111");
  expect(withoutValues(message)).toContain(message.slice(0, 20));
});
