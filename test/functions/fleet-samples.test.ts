import { expect, test } from "vitest";
import { databaseSamples, operationSamples } from "../../functions/metrics/fleet-samples.ts";
import type { Sample } from "../../functions/metrics/gauges.ts";
import { databaseView } from "../../shared/api/database-view.ts";
import { operationView } from "../../shared/api/operation-view.ts";
import { readDatabase } from "../../shared/database/kinds.ts";
import { PROTECTION } from "../../shared/resources/annotations.ts";

const NOW = new Date("2026-03-01T12:00:00Z");
const ago = (seconds: number) => new Date(NOW.getTime() - seconds * 1000).toISOString();

function object<Spec, Status>(kind: string, name: string, spec: Spec, status?: Status, more = {}) {
  const metadata = { namespace: "shop", name, uid: name, resourceVersion: "1", creationTimestamp: ago(900), ...more };
  return { apiVersion: "v1", kind, metadata, spec, status };
}

function cluster(name: string, protection?: object) {
  const annotations = protection && {
    [PROTECTION]: JSON.stringify({ reason: "", message: "", schedules: [], ...protection }),
  };
  return databaseView(
    readDatabase(object("PerconaXtraDBCluster", name, { backup: { pitr: { enabled: true } } }, {}, { annotations })),
  );
}

const series = (samples: Sample[], labels: string) =>
  Object.fromEntries(
    samples
      .filter(([, its, value]) => its.join() === labels && value !== undefined)
      .map(([name, , value]) => [name, value]),
  );

test("an idle archive has no lag, a stalled one has, and a database that nobody has judged is only unchecked", () => {
  const idle = cluster("idle", {
    status: "True",
    archiveRead: true,
    lastArchivedAt: ago(9000),
    lastBackup: { kind: "Backup", name: "b", at: ago(60) },
  });
  const stalled = cluster("stalled", { status: "False", archiveStalledSince: ago(400) });
  const samples = databaseSamples([idle, stalled, cluster("new")], [], NOW);
  expect(series(samples, "shop,idle")).toEqual({
    database_protected: 1,
    database_unchecked: 0,
    archive_lag_seconds: 0,
    last_backup_age_seconds: 60,
  });
  expect(series(samples, "shop,stalled")).toEqual({
    database_protected: 0,
    database_unchecked: 0,
    archive_lag_seconds: 400,
  });
  expect(series(samples, "shop,new")).toEqual({ database_unchecked: 1 });
});

test("the age of the last good drill is not reset by a drill that fails or by a verify", () => {
  const lastDrill = { passed: false, at: ago(10), drill: "d", backup: "b", reason: "", message: "" };
  const drills = [
    object("Drill", "passed", { pxcCluster: "db" }, { state: "Succeeded", completed: ago(500) }),
    object(
      "Drill",
      "verified",
      { pxcCluster: "db", mode: "Verify" as const },
      { state: "Succeeded", completed: ago(20) },
    ),
  ];
  const samples = databaseSamples([cluster("db", { status: "False", lastDrill })], drills, NOW);
  expect(series(samples, "shop,db")).toMatchObject({ last_drill_passed: 0, last_drill_age_seconds: 500 });
});

test("of a database's operations, the one that ended last and the oldest under way are measured", () => {
  const backup = (name: string, status: object, created: number) =>
    operationView(object("Backup", name, { pxcCluster: "db" }, status, { creationTimestamp: ago(created) }));
  const operations = [
    backup("slow", { state: "Failed", completed: ago(100) }, 800),
    backup("quick", { state: "Succeeded", completed: ago(600) }, 700),
    backup("running", { state: "Running" }, 50),
    backup("pending", {}, 5),
  ];
  const samples = operationSamples(operations, NOW);
  expect(series(samples, "shop,db,backup")).toEqual({
    operation_running_seconds: 50,
    last_operation_succeeded: 0,
    last_operation_age_seconds: 100,
    last_operation_duration_seconds: 700,
  });
  expect([series(samples, "backup,Pending"), series(samples, "drill,Failed")]).toEqual([
    { operations: 1 },
    { operations: 0 },
  ]);
});
