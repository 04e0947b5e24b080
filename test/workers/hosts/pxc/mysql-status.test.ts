import { expect, test } from "vitest";
import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { judge } from "../../../../workers/hosts/cluster-state.ts";
import type { Member } from "../../../../workers/hosts/host.ts";
import { mysqlStatus } from "../../../../workers/hosts/pxc/cluster/mysql-status.ts";
import type { Ending } from "../../../../workers/hosts/pxc/cluster/take-turns.ts";

function viewOf(wanted: number, ...members: Partial<Member>[]) {
  const base = { name: "m", host: "h", port: 1, ready: true, crashes: 0 };
  return {
    wanted,
    host: "h",
    secretName: "s",
    members: members.map((member, ordinal) => ({ ...base, ordinal, ...member })),
  };
}

test.each([
  ["ready", "every member answers", viewOf(2, {}, {})],
  ["initializing", "a member is missing", viewOf(2, {})],
  ["initializing", "a surplus member has not left", viewOf(1, {}, { ready: false })],
  ["initializing", "one member crashes while another serves", viewOf(2, {}, { ready: false, crashes: 9 })],
  ["error", "its only member keeps crashing", viewOf(1, { ready: false, crashes: 3 })],
  ["stopping", "it is paused and a member still runs", viewOf(0, {})],
  ["paused", "it is paused and none runs", viewOf(0)],
])("a cluster is %s when %s", (state, _, view) => {
  expect(judge(view).state).toBe(state);
});

test("conditions keep the last 20 changes of state, and no repeats", () => {
  const cluster = { metadata: { name: "db" }, spec: {} } as PxcCluster;
  for (let second = 0; second < 50; second++) {
    const view = second % 4 < 2 ? viewOf(0) : viewOf(1, {});
    cluster.status = mysqlStatus(cluster, view, judge(view), new Date(second * 1000));
  }
  expect(cluster.status?.conditions).toHaveLength(20);
  expect(cluster.status?.conditions?.slice(-2)).toEqual([
    { type: "ready", status: "True", lastTransitionTime: "1970-01-01T00:00:46Z" },
    { type: "paused", status: "True", lastTransitionTime: "1970-01-01T00:00:48Z" },
  ]);
});

test("proxies count in the totals, and what a capability awaits or refuses shows beside the members' own state", () => {
  const view = viewOf(2, {}, {});
  const statusWith = (ending: Ending) =>
    mysqlStatus({ metadata: { name: "db" } } as PxcCluster, view, judge(view), new Date(0), [ending]);
  const status = { host: "proxy", haproxy: { size: 2, ready: 1 } };
  expect(statusWith({ status, pending: ["One is missing."] })).toMatchObject({
    ...{ state: "initializing", size: 4, ready: 3, host: "proxy", message: ["One is missing."] },
    pxc: { status: "ready", size: 2, ready: 2 },
  });
  expect(statusWith({ refusal: new Refusal("No", "Mend it.") })).toMatchObject({
    state: "error",
    conditions: [{ type: "error", reason: "ErrorReconcile", message: "Mend it." }],
    pxc: { status: "ready" },
  });
});
