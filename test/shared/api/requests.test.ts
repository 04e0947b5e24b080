import { expect, test } from "vitest";
import { refuseStrayFields } from "../../../shared/api/requests.ts";
import { refuseRivals } from "../../../shared/api/upgrade-permission.ts";
import type { PgUpgrade } from "../../../shared/resources/operations/upgrade.ts";

test("a target is refused if its type would pass over its date or its GTID", () => {
  const [date, gtid] = ["2026-03-01 12:00:00", "0-1-42"];
  expect(() => refuseStrayFields({ type: "latest", date })).toThrow("date has no effect with type latest");
  expect(() => refuseStrayFields({ type: "backup", gtid })).toThrow("gtid has no effect with type backup");
  expect(() => refuseStrayFields({ type: "date", date, gtid })).toThrow("gtid has no effect with type date");
  for (const target of [
    { type: "latest" },
    { type: "date", date },
    { type: "transaction", gtid },
    { type: "skip", gtid },
  ])
    expect(() => refuseStrayFields(target)).not.toThrow();
});

test("a new upgrade neither takes the permission of one under way, nor gives it to a waiting one of its name", () => {
  const upgrade = (name: string, postgresClusterName: string, status?: object) =>
    ({ kind: "PGUpgrade", metadata: { name }, spec: { postgresClusterName }, status }) as PgUpgrade;
  const upgrades = [
    upgrade("open", "hippo"),
    upgrade("done", "hippo", { conditions: [{ type: "Succeeded", status: "True" }] }),
    upgrade("elsewhere", "rhino"),
  ];
  expect(() => refuseRivals(upgrades, "hippo", "new", "open")).toThrow("open of hippo has not ended. Wait for it");
  expect(() => refuseRivals(upgrades, "hippo", "open")).toThrow("Choose another name");
  for (const permitted of [undefined, "done", "elsewhere", "deleted"])
    expect(() => refuseRivals(upgrades, "hippo", "new", permitted)).not.toThrow();
});
