import { describe, expect, it } from "vitest";
import type { Database } from "../../../../shared/database/database.ts";
import { OPERATION, TICKS } from "../../../../shared/resources/annotations.ts";
import type { Backup } from "../../../../shared/resources/operations/backup.ts";
import type { PxcClusterSpec } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { assess } from "../../../../workers/protection/schedule/assess.ts";
import { entriesOf, isValid, type ValidEntry } from "../../../../workers/protection/schedule/entries.ts";
import { ledgerText } from "../../../../workers/protection/schedule/ledger.ts";
import { isMadeBy, scheduledObject } from "../../../../workers/protection/schedule/scheduled-object.ts";
import { backupOf, clusterOf, metadataOf, ms, policyOf, subjectOf, time } from "./objects.ts";

const HOURLY = { name: "hourly", schedule: "@hourly", storageName: "s3" };
const entryOf = (cluster: Database) => entriesOf(subjectOf(cluster))[0] as ValidEntry;
const hourly = (spec: PxcClusterSpec = {}, metadata = {}) =>
  clusterOf({ backup: { schedule: [HOURLY] }, ...spec }, metadata);
const assessment = (cluster: Database, now: string, backups: Backup[] = []) =>
  assess(entryOf(cluster), cluster, { backups, drills: [] }, ms(now));

function ranUntil(until: string, schedule = HOURLY.schedule) {
  const cluster = hourly();
  return { annotations: { [TICKS]: ledgerText(cluster, [[entryOf(cluster), { schedule, until }]]) } };
}

function madeAt(clock: string, state: string, missedSince?: number): Backup {
  const { metadata } = scheduledObject(entryOf(hourly()), hourly(), ms(clock), missedSince);
  return { ...backupOf(clock, { state }), metadata: metadataOf("made", metadata) };
}

describe("a tick", () => {
  it("is due from its time on, and counts as missed ten minutes later", () => {
    expect(assessment(hourly(), "00:59:59")).toMatchObject({ due: undefined, nextRun: ms("01:00") });
    expect(assessment(hourly(), "01:00")).toMatchObject({ due: ms("01:00"), missedSince: undefined });
    expect(assessment(hourly(), "01:10").missedSince).toBe(ms("01:00"));
  });

  it("runs alone after downtime if it is the latest, and the schedule is behind until that run has ended", () => {
    expect(assessment(hourly(), "05:30")).toMatchObject({ due: ms("05:00"), missedSince: ms("01:00") });
    const late = (state: string) => assessment(hourly(), "05:31", [madeAt("05:00", state, ms("01:00"))]);
    expect(late("Running")).toMatchObject({ due: undefined, missedSince: ms("01:00") });
    expect(late("Succeeded")).toMatchObject({ due: undefined, missedSince: undefined, nextRun: ms("06:00") });
  });

  it("does not run again once its backup is pruned, or when the clock is set back", () => {
    const cluster = hourly({}, ranUntil(time("05:00")));
    expect(assessment(cluster, "05:30").due).toBeUndefined();
    expect(assessment(cluster, "03:00")).toMatchObject({ due: undefined, nextRun: ms("06:00") });
  });

  it("is not held off for long by a mark that was written under a clock far ahead", () => {
    expect(assessment(hourly({}, ranUntil("2031-01-01T00:00:00Z")), "05:30").nextRun).toBe(ms("06:00"));
  });

  it("does not run again after Percona's operator has run it", () => {
    const labels = { type: "cron", cluster: "cluster1", ancestor: "970d5-hourly" };
    const theirs = {
      ...backupOf("05:00:07"),
      metadata: metadataOf("theirs", { labels, creationTimestamp: time("05:00:07") }),
    };
    expect(assessment(hourly(), "05:30", [theirs]).due).toBeUndefined();
  });

  it("is not due if it lies before the schedule was added or changed", () => {
    expect(assessment(hourly({}, { generation: 2 }), "05:30").due).toBeUndefined();
    expect(
      assessment(hourly({}, { generation: 2, ...ranUntil(time("00:00"), "@daily") }), "05:30").due,
    ).toBeUndefined();
  });

  it("waits for the last backup, a pause and a restore", () => {
    expect(assessment(hourly(), "03:00", [madeAt("01:00", "Running")]).hold).toContain("made has not ended");
    expect(
      assessment(hourly(), "03:00", [madeAt("01:00", "Failed"), backupOf("02:00", { state: "Running" })]).hold,
    ).toBeUndefined();
    expect(assessment(hourly({ pause: true }), "03:00").hold).toBe("The cluster is paused.");
    expect(assessment(hourly({}, { annotations: { [OPERATION]: "Restore/r" } }), "03:00").hold).toContain("Restore/r");
  });
});

describe("what a tick creates", () => {
  const created = (crVersion: string | undefined, more = {}) => {
    const cluster = clusterOf({
      crVersion,
      backup: { schedule: [{ name: "daily", schedule: "0 0 * * *", storageName: "s3", ...more }] },
    });
    return scheduledObject(entryOf(cluster), cluster, ms("00:00:07"));
  };
  const plain = { type: "cron", cluster: "cluster1", ancestor: "970d5-daily" };
  const prefixed = {
    "percona.com/backup-type": "cron",
    "percona.com/cluster": "cluster1",
    "percona.com/backup-ancestor": "970d5-daily",
  };

  it.each([
    ["1.14.0", plain, "delete-s3-backup"],
    ["1.15.1", plain, "percona.com/delete-backup"],
    ["1.16.0", prefixed, "percona.com/delete-backup"],
    [undefined, { ...plain, ...prefixed }, "percona.com/delete-backup"],
  ])("has Percona's name, labels and finalizer for crVersion %s", (crVersion, labels, finalizer) => {
    const { names, metadata } = created(crVersion);
    expect([names[0], metadata.labels, metadata.finalizers]).toEqual([
      "cron-cluster1-s3-202435007-372f8",
      labels,
      [finalizer],
    ]);
  });

  it("has no finalizer on a claim, or if the data is to stay", () => {
    expect(created("1.18.0", { storageName: "disk" }).metadata.finalizers).toBeUndefined();
    expect(created("1.18.0", { retention: { deleteFromStorage: false } }).metadata.finalizers).toBeUndefined();
  });

  it("has a valid name whatever its storage is called", () => {
    expect(created("1.18.0", { storageName: "Far_Away" }).names[0]).toBe("cron-cluster1-far-away-202435007-372f8");
  });

  it("belongs to one schedule only, even where schedules share a name", () => {
    const named = [{ ...HOURLY, name: "drill" }];
    const cluster = clusterOf({ backup: { schedule: named } });
    const entries = entriesOf(
      subjectOf(cluster, policyOf({ schedules: named, drills: { schedule: "@daily", verifySchedule: "@daily" } })),
    );
    const objects = entries.map((entry) => {
      const { kind, names, metadata, spec } = scheduledObject(entry, cluster, 0);
      return { ...kind, metadata: metadataOf(names.at(-1) ?? "", metadata), spec };
    });
    expect(objects.map(({ kind }) => kind)).toEqual(["PerconaXtraDBClusterBackup", "Backup", "Drill", "Drill"]);
    expect(entries.map((entry) => objects.filter((object) => isMadeBy(entry, object)))).toEqual(
      objects.map((one) => [one]),
    );
    expect(new Set(objects.map(({ metadata }) => metadata.name)).size).toBe(4);
  });
});

it.each([
  [{ schedule: "61 * * * *" }, 'spec.backup.schedule[other] ("61 * * * *") cannot run. "61" is no minute'],
  [{ storageName: "tape" }, "one of: s3, Far_Away, disk"],
  [{ name: "hourly" }, "used twice"],
  [{ name: "every hour" }, "goes into a label"],
])("a schedule with %j is refused, and its neighbour still runs", (change, cause) => {
  const [good, bad] = entriesOf(
    subjectOf(clusterOf({ backup: { schedule: [HOURLY, { ...HOURLY, name: "other", ...change }] } })),
  );
  expect(good && isValid(good)).toBe(true);
  expect(bad).toMatchObject({ problem: expect.stringContaining(cause) });
});
