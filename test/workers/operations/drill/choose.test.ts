import { expect, test } from "vitest";
import { historyOfObjects } from "../../../../shared/database/history/load-history.ts";
import type { Backup } from "../../../../shared/resources/operations/backup.ts";
import { backupToTry } from "../../../../workers/operations/drill/check-request.ts";
import { backupOf, clusterOf, metadataOf, time } from "../../protection/schedule/objects.ts";

test("a drill that names no backup tries the newest that succeeded, whoever took it", () => {
  const perconas = { ...backupOf("02:00"), metadata: metadataOf("perconas") };
  const deleted = { ...backupOf("04:00"), metadata: metadataOf("deleted", { deletionTimestamp: time("05:00") }) };
  const unusable = [backupOf("03:00", { state: "Failed" }), deleted];
  const ours = backupOf("02:30");
  const tried = (...backups: Backup[]) => {
    const records = { database: clusterOf(), backups, sources: [] };
    return backupToTry(records, historyOfObjects(records)).backup;
  };

  expect(tried(backupOf("01:00"), perconas, ...unusable)).toBe(perconas);
  expect(tried(perconas, ours, ...unusable)).toBe(ours);
  expect(() => tried(...unusable)).toThrow("has no backup that has succeeded");
});
