import { describe, expect, it } from "vitest";
import { isRelevantChange } from "../../../functions/intake/relevant-change.ts";
import { isServed, route } from "../../../functions/intake/route.ts";
import { watchedKinds } from "../../../functions/intake/watched-kinds.ts";
import { DATABASE_QUEUES } from "../../../shared/queue/work-key.ts";
import { ALLOW_UPGRADE, HOLD, OPERATION, QUEUE_LABEL, WAKE } from "../../../shared/resources/annotations.ts";
import { readSettings } from "../../../shared/settings.ts";

const CLUSTER = "PerconaXtraDBCluster";
const BACKUP = "PerconaXtraDBClusterBackup";
const RESTORE = "PerconaXtraDBClusterRestore";

/** Without the queues that every object of a database wakes, which route-database.test.ts covers. */
function woken(kind: string, metadata = {}, spec?: object, env = {}) {
  const object = { apiVersion: "v1", kind, metadata: { namespace: "ns", name: "x", ...metadata }, spec };
  const wakes = route(object as never).filter(
    (wake) => isServed(wake, readSettings(env)) && !DATABASE_QUEUES.includes(wake.queue),
  );
  return wakes.map(({ queue, key }) => `${queue} ${key.kind} ${key.namespace}/${key.name}`);
}

describe("routing", () => {
  it("wakes a binding for its Work and its template, and a Work only where Refloat applies it", () => {
    const on = { REFLOAT_ENABLED_KINDS: "ResourceBinding", WATCH_NAMESPACE: "ns" };
    const annotations = { "resourcebinding.karmada.io/namespace": "ns", "resourcebinding.karmada.io/name": "b" };
    const work = { namespace: "karmada-es-a", annotations };
    expect(woken("Work", work)).toEqual([]);
    expect(woken("Work", work, {}, on)).toEqual(["binding ResourceBinding ns/b"]);
    expect(woken("Work", work, {}, { ...on, REFLOAT_APPLY_KINDS: "Backup" })).toContain("work Work karmada-es-a/x");
    expect(woken("Backup", { annotations: { "refloat.dev/template": "true" } }, { pxcCluster: "db" }, on)).toEqual([
      "binding ResourceBinding ns/x",
      "binding ResourceBinding ns/x-backup",
    ]);
  });

  it("leaves an ended backup out of its own queue until there is something to tidy or delete", () => {
    const queued = (metadata: object) =>
      route({ kind: BACKUP, metadata: { name: "x", ...metadata }, status: { state: "Succeeded" } } as never).length;
    expect([{}, { finalizers: ["refloat.dev/cleanup"] }, { deletionTimestamp: "now" }].map(queued)).toEqual([0, 1, 1]);
  });

  it("wakes a cluster, its archive, and the operation that has stopped it", () => {
    expect(woken(CLUSTER, { annotations: { [OPERATION]: `${RESTORE}/r` } })).toEqual([
      `cluster ${CLUSTER} ns/x`,
      `archive ${CLUSTER} ns/x`,
      `restore ${RESTORE} ns/r`,
    ]);
  });

  it("wakes a backup and its cluster's archive, or the backup alone if it has no spec", () => {
    expect(woken(BACKUP, {}, { pxcCluster: "c" })).toEqual([`backup ${BACKUP} ns/x`, `archive ${CLUSTER} ns/c`]);
    expect(woken(BACKUP)).toEqual([`backup ${BACKUP} ns/x`]);
  });

  it("wakes the upgrade that a PostgresCluster allows, even when clusters are left to another controller", () => {
    const allowing = { annotations: { [ALLOW_UPGRADE]: "u" } };
    const upgrades = ["upgrade PGUpgrade ns/u", "upgrade Upgrade ns/u"];
    expect(woken("PostgresCluster", allowing)).toEqual([
      "postgres PostgresCluster ns/x",
      ...upgrades,
      "archive PostgresCluster ns/x",
    ]);
    const env = { REFLOAT_DISABLED_KINDS: "PostgresCluster" };
    expect(woken("PostgresCluster", allowing, {}, env)).toEqual(upgrades);
  });

  it("wakes only the queue that a pod names, and nothing if its marks do not fit together", () => {
    const pod = (queue: string, key: string) =>
      woken("Pod", { labels: { [QUEUE_LABEL]: queue }, annotations: { [WAKE]: key } });
    expect(pod("archive", `${CLUSTER}/c`)).toEqual([`archive ${CLUSTER} ns/c`]);
    expect([pod("backup", `${CLUSTER}/c`), pod("archive", "c"), pod("archive", `${CLUSTER}/other/c`)].flat()).toEqual(
      [],
    );
  });

  it("drops the keys of namespaces that are not served", () => {
    expect(woken(RESTORE, {}, {}, { WATCH_NAMESPACE: "a,ns" })).toEqual([`restore ${RESTORE} ns/x`]);
    expect(woken(RESTORE, {}, {}, { WATCH_NAMESPACE: "a" })).toEqual([]);
  });
});

describe("a change", () => {
  const backup = { apiVersion: "v1", kind: BACKUP, metadata: { uid: "u" }, status: { state: "Succeeded" } };
  const woken = (change: object, previous: object | null = backup) =>
    (["archive", "retention", "backup"] as const).filter((queue) =>
      isRelevantChange(queue, { ...backup, ...change } as never, (previous ?? undefined) as never),
    );

  it("that only moves a backup's restorable time does not have storage listed again", () => {
    const later = { status: { state: "Succeeded", latestRestorableTime: "2026-03-01T00:00:00Z" } };
    expect(woken(later)).toEqual(["backup"]);
    expect(woken({ kind: "BackupPolicy", status: {} }, { ...backup, kind: "BackupPolicy", status: { a: 1 } })).toEqual([
      "backup",
    ]);
  });

  it("of an operation that is under way concerns its own queue alone, until it ends or is deleted", () => {
    const running = { ...backup, status: { state: "Running" } };
    expect(isRelevantChange("retention", running as never, undefined, true)).toBe(false);
    expect(woken(running, null)).toHaveLength(3);
    expect(woken(running, { ...backup, status: { state: "Starting" } })).toEqual(["backup"]);
    expect(woken({}, running)).toHaveLength(3);
    expect(woken({ ...running, metadata: { uid: "u", deletionTimestamp: "now" } }, running)).toHaveLength(3);
  });

  it("of state, of a hold or of the spec does, and so does every listing of the objects", () => {
    const changes = [
      { status: {} },
      { metadata: { uid: "u", annotations: { [HOLD]: "" } } },
      { metadata: { uid: "u", generation: 2 } },
    ];
    for (const change of changes) expect(woken(change)).toHaveLength(3);
    expect(woken({}, null)).toHaveLength(3);
  });
});

describe("the watches", () => {
  it("cover, in each namespace, the kinds that can wake a served kind, and Refloat's own workloads", () => {
    const settings = readSettings({
      WATCH_NAMESPACE: "a,b",
      REFLOAT_PLATFORM: "kubernetes",
      REFLOAT_DISABLED_KINDS: `${CLUSTER},${BACKUP},${RESTORE},PostgresCluster,Backup,Restore,Upgrade,Drill,Undo,Preview,BackupPolicy`,
    });
    const watches = watchedKinds(settings).map((watch) => [watch.namespace, watch.kind.kind, watch.labelSelector]);
    const inEach = [
      ["PostgresCluster", undefined],
      ["PGUpgrade", undefined],
      ...["Job", "StatefulSet", "Pod"].map((kind) => [kind, QUEUE_LABEL]),
      ["StatefulSet", "refloat.dev/protected"],
    ];
    expect(watches).toEqual(["a", "b"].flatMap((namespace) => inEach.map((watch) => [namespace, ...watch])));
  });
});
