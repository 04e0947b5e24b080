import { expect, it } from "vitest";
import { bandwidthOf } from "../../../shared/database/bandwidth.ts";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";

const policyWith = (backups: string | number) =>
  ({ metadata: { name: "nightly" }, spec: { bandwidth: { backups } } }) as BackupPolicy;

it.each([
  ["50Mi", 50 * 2 ** 20],
  ["1M", 1e6],
  ["1.5G", 1.5e9],
  ["2000k", 2e6],
  [25_000_000, 25e6],
])("reads a cap of %j, for that work alone", (given, bytes) => {
  expect(bandwidthOf(policyWith(given), "backups")).toBe(bytes);
  expect(bandwidthOf(policyWith(given), "drills")).toBeUndefined();
});

it.each(["", "fast", "50MB/s", "50m", "999k", "-5M", 0, 50])("refuses a cap of %j, and names the field", (given) => {
  expect(() => bandwidthOf(policyWith(given), "backups")).toThrow(
    /spec.bandwidth.backups of BackupPolicy nightly .* such as 50Mi/,
  );
});
