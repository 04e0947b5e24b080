import { expect, it } from "vitest";
import type { Proof } from "../../../../shared/resources/policy/protection.ts";
import { overrules } from "../../../../workers/operations/drill/mark-backup.ts";

const proof = (drill: string, reason: string): Proof => ({
  passed: reason === "Passed",
  at: "2026-03-01T12:00:00Z",
  drill,
  backup: "nightly",
  reason,
  message: "",
});
const [BEFORE, AFTER] = ["2026-03-01T11:00:00Z", "2026-03-01T12:00:00Z"];

it.each([
  ["PartDamaged", "BinlogGapDetected", AFTER, false],
  ["TableDamaged", "ReplayFailed", AFTER, false],
  ["PartDamaged", "CheckFailed", AFTER, true],
  ["PartDamaged", "Passed", AFTER, true],
  ["PartDamaged", "Passed", BEFORE, false],
  ["CheckFailed", "Passed", BEFORE, false],
  ["CheckFailed", "PartMissing", BEFORE, true],
  ["CheckFailed", "BinlogGapDetected", AFTER, true],
  ["Passed", "BinlogGapDetected", BEFORE, true],
])("the mark %s gives way to %s of a drill that began at %s: %s", (mark, found, startedAt, gives) => {
  expect(overrules(proof("later", found), startedAt, proof("earlier", mark))).toBe(gives);
});

it("a drill finishes writing its own mark after its worker was killed", () => {
  expect(overrules(proof("same", "CheckFailed"), BEFORE, proof("same", "CheckFailed"))).toBe(true);
});
