import { describe, expect, it, test } from "vitest";
import { withOrigin } from "../../../../shared/database/lineage.ts";
import { isGood } from "../../../../shared/database/operations/backups.ts";
import { ARCHIVE_PROBLEM, DRILLED, SAFETY_BACKUP, VERIFIED } from "../../../../shared/resources/annotations.ts";
import type { Backup } from "../../../../shared/resources/operations/backup.ts";
import type { Drill } from "../../../../shared/resources/operations/drill.ts";
import type { Protection } from "../../../../shared/resources/policy/protection.ts";
import { canWait } from "../../../../workers/protection/archive/publish-coverage.ts";
import { fallenBehind, unlessSilent } from "../../../../workers/protection/archive/silence.ts";
import { type Facts, judgeProtection } from "../../../../workers/protection/status/judge.ts";
import { backupOf, clusterOf, metadataOf, ms, policyOf, subjectOf, time } from "../schedule/objects.ts";

const ARCHIVING = { backup: { pitr: { enabled: true, storageName: "s3" } } };

/** Each backup's `latestRestorableTime` and `PITRReady` stand for what the archive workflow would publish. */
function judge(backups: Backup[], facts: Partial<Facts> = {}) {
  const subject = subjectOf(clusterOf(ARCHIVING));
  const { kind = "", metadata, status } = backups.findLast(isGood) ?? {};
  const coverage = metadata && {
    lastBackup: { kind, name: metadata.name, at: status?.completed ?? "" },
    restorableFrom: status?.completed,
    restorableUntil: status?.latestRestorableTime ?? status?.completed,
    archive: status?.conditions?.[0],
  };
  const made = { backups, drills: [] };
  return judgeProtection({ subject, made, coverage: coverage ?? {}, refusals: [], now: ms("12:00"), ...facts })
    .protection;
}

function reaching(from: string, until: string, status: "True" | "False" | "Unknown" = "True", annotations = {}) {
  const condition = {
    type: "PITRReady",
    status,
    reason: `Archive${status}`,
    message: "So it is.",
    lastTransitionTime: time(from),
  };
  return backupOf(from, { latestRestorableTime: time(until), conditions: [condition] }, { annotations });
}

const failed = (clock: string, storageName = "s3") =>
  backupOf(clock, { state: "Failed", error: "No room." }, { storageName });
const proof = (clock: string, passed: boolean) =>
  JSON.stringify({
    passed,
    at: time(clock),
    drill: `drill-${clock}`,
    backup: "b",
    reason: "Found",
    message: "Part 2 differs.",
  });
const typesOf = ({ problems = [] }: Protection) =>
  problems.map(({ type, subject }) => [type, subject].join(" ").trim());

describe("the window", () => {
  const lastBackup = { kind: "Backup", name: "at-08:00", at: time("08:00") };
  const coverage = {
    basis: "",
    lastBackup,
    restorableFrom: time("01:00"),
    restorableUntil: time("11:59:55"),
    lastArchivedAt: time("10:59:30"),
    archive: { status: "True" as const, reason: "ArchiveContinuous", message: "" },
  };

  it("is stated with the newest archived transaction and the last drill", () => {
    expect(
      judge([reaching("08:00", "11:00", "True", { [DRILLED]: proof("09:00", true) })], { coverage }),
    ).toMatchObject({
      status: "True",
      lastBackup,
      message:
        "Restorable from 2024-03-05 01:00:00 UTC to 2024-03-05 11:59:55 UTC. The newest archived transaction is from 2024-03-05 10:59:30 UTC. The last drill passed at 2024-03-05 09:00:00 UTC.",
    });
  });

  it("grows in steps of ten seconds, but bad news does not wait", () => {
    const grown = { ...coverage, restorableUntil: time("11:59:59") };
    expect([canWait(grown, coverage, ms("12:00")), canWait(grown, coverage, ms("12:00:05"))]).toEqual([true, false]);
    expect(canWait({ ...grown, alarm: "Lost." }, coverage, ms("12:00"))).toBe(false);
    expect(canWait(coverage, grown, ms("12:00"))).toBe(false);
  });

  it("does not change while nothing happens, and sets no timer", () => {
    const before = judge([], { coverage });
    const facts = {
      subject: subjectOf(clusterOf(ARCHIVING)),
      made: { backups: [], drills: [] },
      coverage,
      refusals: [],
    };
    expect(judgeProtection({ ...facts, before, now: ms("23:00") })).toEqual({ protection: before });
  });

  it("gives way to an alarm, which does not advise a backup of the wrong data", () => {
    expect(judge([], { coverage: { alarm: "Restore it." } })).toMatchObject({
      reason: "TimelineChanged",
      message: "Restore it.",
    });
    expect(
      judge([], {
        coverage: { damaged: [{ kind: "Backup", name: "b", reason: "PartMissing", message: "It is gone." }] },
      }).reason,
    ).toBe("BackupMissing");
  });
});

test("beside another operator, a gap or a stall of Refloat's archive still ends the protection", () => {
  const subject = { ...subjectOf(clusterOf(ARCHIVING)), ours: false };
  const whole = reaching("01:00", "02:00");
  const stall = { type: "ArchiveStalled", status: "True", reason: "SecretMissing", message: "No Secret." };
  const stalled = { ...whole, status: { ...whole.status, conditions: [...(whole.status?.conditions ?? []), stall] } };

  expect(judge([whole], { subject }).reason).toBe("Restorable");
  expect(judge([reaching("01:00", "02:00", "False")], { subject }).reason).toBe("ArchiveGap");
  expect(judge([stalled as Backup], { subject })).toMatchObject({ status: "False", reason: "ArchiveStalled" });
});

test("a drill that was refused for its own spec says nothing of the database", () => {
  const backups = [reaching("01:00", "02:00")];
  const reasonWith = (spec: object, reason: string) => {
    const drill = { kind: "Drill", metadata: metadataOf("d"), spec, status: { state: "Failed", reason } };
    return judge(backups, { made: { backups, drills: [drill as Drill] } }).reason;
  };
  expect(reasonWith({ checks: [{ name: "own", sql: "SELECT 1" }] }, "CheckInvalid")).toBe("Restorable");
  expect(reasonWith({ backupName: "another's" }, "InvalidSource")).toBe("Restorable");
  expect(reasonWith({}, "CheckInvalid")).toBe("DrillFailed");
});

describe("the verdict", () => {
  const daily = { name: "d", schedule: "@daily", storageName: "s3" };
  const postgres = (spec = {}) => ({
    ...subjectOf(undefined, policyOf(spec)),
    hasBackups: false,
    ref: { kind: "StatefulSet", namespace: "default", name: "pg" },
  });
  const { uid } = metadataOf("any");
  const origin = JSON.stringify({ timeline: uid, parent: uid, forkedAt: "", skipped: "", startedAt: time("03:00") });
  const restored = subjectOf(clusterOf(ARCHIVING, { annotations: withOrigin(clusterOf(), JSON.parse(origin)) }));
  it.each([
    ["False NoBackupSinceRestore", [], restored],
    ["True Restorable", [reaching("01:00", "03:00")], restored],
    ["False NoBackup", [], subjectOf(clusterOf(ARCHIVING))],
    ["False NoSchedule", [backupOf("01:00")], subjectOf(clusterOf())],
    ["True BackedUp", [backupOf("01:00")], subjectOf(clusterOf({ backup: { schedule: [daily] } }))],
    [
      "False ScheduleMissed",
      [backupOf("01:00")],
      subjectOf(clusterOf({ backup: { schedule: [{ ...daily, schedule: "@hourly" }] } })),
    ],
    ["False InvalidSchedule", [backupOf("01:00")], subjectOf(clusterOf(), policyOf({ drills: { schedule: "often" } }))],
    [
      "False ArchiveStalled",
      [reaching("01:00", "02:00")],
      subjectOf(clusterOf(ARCHIVING, { annotations: { [ARCHIVE_PROBLEM]: "SecretMissing" } })),
    ],
    ["Unknown ArchiveNotChecked", [backupOf("01:00")], subjectOf(clusterOf(ARCHIVING))],
    ["Unknown ArchiveUnknown", [reaching("01:00", "02:00", "Unknown")], subjectOf(clusterOf(ARCHIVING))],
    ["Unknown SnapshotsOnly", [], postgres({ storage: { type: "s3" } })],
    ["Unknown NoSnapshotStorage", [], postgres()],
    ["False InvalidSchedule", [], postgres({ schedules: [daily] })],
  ])("is %s in case %#", (wanted, backups, subject) => {
    const { status, reason } = judge(backups, { subject });
    expect(`${status} ${reason}`).toBe(wanted);
  });
});

describe("a problem", () => {
  const good = reaching("01:00", "11:00");

  it("with a backup outlasts the failed object, and ends with a later success", () => {
    const before = judge([good, failed("02:00")]);
    expect(before.message).toContain("Backup at-02:00 failed: No room.");
    expect(typesOf(judge([good], { before }))).toEqual(["BackupFailed"]);
    expect(typesOf(judge([good, reaching("03:00", "11:00")], { before }))).toEqual([]);
  });

  it("with a scheduled storage is not ended by a backup to another", () => {
    const subject = subjectOf(
      clusterOf(ARCHIVING),
      policyOf({ schedules: [{ name: "d", schedule: "@daily", storageName: "disk" }] }),
    );
    const backups = [failed("02:00", "disk"), failed("02:30", "typo"), reaching("03:00", "11:00")];
    expect(typesOf(judge(backups, { subject }))).toEqual(["BackupFailed disk"]);
  });

  it("with a drill outlasts its backup, and ends with a drill that passes", () => {
    const before = judge([good, reaching("02:00", "11:00", "True", { [DRILLED]: proof("03:00", false) })]);
    expect(before).toMatchObject({ reason: "DrillFailed", lastBackup: { name: "at-01:00" } });
    expect(typesOf(judge([good], { before }))).toEqual(["DrillFailed"]);
    expect(
      typesOf(judge([reaching("01:00", "11:00", "True", { [DRILLED]: proof("04:00", true) })], { before })),
    ).toEqual([]);
  });

  it("is neither ended nor begun by a drill of a safety backup", () => {
    const safety = (passed: boolean) =>
      backupOf("00:30", {}, { annotations: { [SAFETY_BACKUP]: "{}", [DRILLED]: proof("04:00", passed) } });
    const bad = reaching("02:00", "11:00", "True", { [DRILLED]: proof("03:00", false) });
    expect(typesOf(judge([safety(true), good, bad]))).toEqual(["DrillFailed"]);
    expect(typesOf(judge([safety(false), good]))).toEqual([]);
  });

  it("with a verify ends with a later drill that passes", () => {
    const bad = reaching("02:00", "11:00", "True", { [VERIFIED]: proof("03:00", false) });
    const before = judge([good, bad]);
    expect(typesOf(before)).toEqual(["VerifyFailed"]);
    expect(
      typesOf(judge([bad, reaching("04:00", "11:00", "True", { [DRILLED]: proof("05:00", true) })], { before })),
    ).toEqual([]);
  });

  it("is a drill that could not be carried out", () => {
    const drill = {
      apiVersion: "v1",
      kind: "Drill",
      metadata: metadataOf("d"),
      status: { state: "Failed", message: "No room." },
    };
    expect(judge([], { made: { backups: [good], drills: [drill] } }).message).toContain("Drill d failed: No room.");
  });

  it("with a gap does not end while the archive cannot be read", () => {
    const before = judge([reaching("01:00", "03:00", "False")]);
    expect(judge([reaching("01:00", "03:00", "Unknown")], { before }).problems).toEqual(before.problems);
  });

  it("is an archiver that reports nothing while its archive stands still", () => {
    const cluster = clusterOf(ARCHIVING);
    const stateAt = (clock: string, uid = cluster.metadata.uid) => {
      const head = { database: { uid }, completeUntil: time("11:00") };
      return unlessSilent({ state: "working" }, cluster, head as never, ms(clock)).state;
    };
    expect([stateAt("11:05"), stateAt("11:10"), stateAt("11:10", "a namesake")]).toEqual([
      "working",
      "stuck",
      "working",
    ]);
  });
});

it("an archive is behind after 15 s and two uploads, and an idle one a minute later", () => {
  const cluster = clusterOf({ backup: { pitr: { enabled: true, timeBetweenUploads: 1 } } });
  const completeUntil = time("12:00");
  const behind = (lastCommit: number, seconds: number) => {
    const live = { id: "t", head: { database: cluster.metadata, completeUntil }, segments: [{ lastCommit }] };
    return fallenBehind(cluster, live as never, ms("12:00") + seconds * 1000);
  };
  expect([16, 18].map((seconds) => behind(ms("12:00"), seconds))).toEqual([undefined, completeUntil]);
  expect([76, 78].map((seconds) => behind(ms("11:00"), seconds))).toEqual([undefined, completeUntil]);
});

it("an archive that has vanished is a gap, and one that has yet to begin is not", () => {
  const backup = reaching("08:00", "11:00");
  const archive = { status: "Unknown" as const, reason: "NotArchived", message: "It holds none." };
  const coverage = { lastBackup: { kind: "Backup", name: "b", at: time("08:00") }, archive };
  const fresh = judge([backup], { coverage });
  expect(fresh.status).toBe("Unknown");
  expect(judge([backup], { coverage, before: { ...fresh, lastArchivedAt: time("11:00") } }).reason).toBe("ArchiveGap");
});
