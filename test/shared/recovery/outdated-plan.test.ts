import { expect, test } from "vitest";
import { hasLeft } from "../../../shared/recovery/choose-timeline.ts";
import { buildHistory } from "../../../shared/recovery/history.ts";

const SERVER = "1a82dffa-04e1-11f2-9121-02fc00000001";
const database = { namespace: "shop", name: "db", uid: "1" };
const backupAt = (hour: number) => {
  const [firstBinlogAt, consistentAt] = ["00", "30"].map((minute) => `2026-03-01T${hour}:${minute}:00.000Z`);
  return {
    kind: "Backup",
    name: `at-${hour}`,
    point: { database, timeline: SERVER, position: "", firstBinlogAt, consistentAt },
  };
};
/** The server's GTIDs were reset before each backup, and no archive saw that. */
const historyOf = (hours: number[], timeline = SERVER) =>
  buildHistory({ database, server: { timeline }, backups: hours.map(backupAt) });
const plannedOn = (hours: number[]) => historyOf(hours).live?.id ?? "";

test("a plan stands for a reader who has not seen the backup that shows the last reset", () => {
  expect(plannedOn([10, 11])).not.toBe(SERVER);
  expect(hasLeft(historyOf([10]), plannedOn([10, 11]))).toBe(false);
  expect(hasLeft(historyOf([11]), plannedOn([10, 11]))).toBe(false);
});

test("a plan is outdated by a later reset, and by another server", () => {
  expect(hasLeft(historyOf([10, 11]), plannedOn([10]))).toBe(true);
  expect(hasLeft(historyOf([11, 12]), plannedOn([10, 11]))).toBe(true);
  expect(hasLeft(historyOf([10], "288b7f49-04d4-11f2-888a-02fc00000001"), plannedOn([10, 11]))).toBe(true);
});
