import { expect, it } from "vitest";
import { isServed } from "../../../functions/intake/route.ts";
import { routeDatabase } from "../../../functions/intake/route-database.ts";
import { readSettings } from "../../../shared/settings.ts";

const CLUSTER = "PerconaXtraDBCluster";

function woken(kind: string, rest: object, env = {}) {
  return routeDatabase({ apiVersion: "v1", kind, metadata: { namespace: "ns", name: "x" }, ...rest } as never)
    .filter((wake) => isServed(wake, readSettings(env)))
    .map(({ queue, key }) => `${queue} ${key.kind}/${key.name}`);
}

it("wakes the schedules and the protection of a backup's cluster, even one that is left to another controller", () => {
  const wanted = [`schedule ${CLUSTER}/c`, `protection ${CLUSTER}/c`, `retention ${CLUSTER}/c`];
  expect(woken("Backup", { spec: { pxcCluster: "c" } }, { REFLOAT_DISABLED_KINDS: CLUSTER })).toEqual(wanted);
});

it("wakes a policy's database, and the one that it named before", () => {
  const policy = { spec: { targetRef: { kind: CLUSTER, name: "c" } }, status: { database: "StatefulSet/old" } };
  expect(woken("BackupPolicy", policy)).toEqual([
    `schedule ${CLUSTER}/c`,
    `protection ${CLUSTER}/c`,
    `retention ${CLUSTER}/c`,
    `archive ${CLUSTER}/c`,
    "schedule StatefulSet/old",
    "protection StatefulSet/old",
    "retention StatefulSet/old",
    "archive StatefulSet/old",
  ]);
});
