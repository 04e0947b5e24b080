import { expect, test } from "vitest";
import { newestSucceeded } from "../../../workers/drill/check-request.ts";
import { backupOf, metadataOf, time } from "../schedule/objects.ts";

test("a drill that names no backup tries the newest that succeeded, whoever took it", () => {
  const perconas = { ...backupOf("02:00"), metadata: metadataOf("perconas") };
  const deleted = { ...backupOf("04:00"), metadata: metadataOf("deleted", { deletionTimestamp: time("05:00") }) };
  const unusable = [backupOf("03:00", { state: "Failed" }), deleted];
  const ours = backupOf("02:30");

  expect(newestSucceeded([backupOf("01:00"), perconas, ...unusable])).toBe(perconas);
  expect(newestSucceeded([perconas, ours, ...unusable])).toBe(ours);
  expect(newestSucceeded(unusable)).toBeUndefined();
});
