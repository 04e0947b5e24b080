import { expect, test } from "vitest";
import { keptByCounts } from "../../../../shared/recovery/retention/counts.ts";
import { decideRetention, verdictsOf } from "../../../../shared/recovery/retention/decide.ts";
import type { BackupFacts } from "../../../../shared/recovery/retention/facts.ts";
import { readRules } from "../../../../shared/recovery/retention/rules.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Retention } from "../../../../shared/resources/policy/retention.ts";
import { database, HOUR, Simulation } from "./simulation.ts";

const clusterWith = (...schedule: object[]) => ({ spec: { backup: { schedule } } }) as PxcCluster;
const decide = (world: Simulation, retention?: Retention, cluster?: PxcCluster) =>
  decideRetention(world.holdings, readRules(cluster?.spec?.backup?.schedule, retention), world.now);
const reasons = (judged: { verdict: { keep: boolean; reason: string } }[]) =>
  judged.map(({ verdict }) => (verdict.keep ? verdict.reason : `-${verdict.reason}`));
/** Oldest first. */
const fates = (...args: Parameters<typeof decide>) => reasons(decide(...args).backups).reverse();
const binlogs = (...args: Parameters<typeof decide>) =>
  decide(...args).binlogs.map((entry) => `${reasons([entry])} ${entry.verdict.objects}`);

/** A segment before each backup, and one after the last. */
function history(...backups: Partial<BackupFacts>[]) {
  const world = new Simulation();
  for (const facts of backups) world.commit().backUp(facts);
  return world.commit();
}

test("prunes nothing unless a rule asks for it, nor while one cannot be read", () => {
  const world = history({}, ...Array.from({ length: 5 }, () => ({ state: "failed" as const })), {}).wait(1000);
  const unasked: [Retention?, PxcCluster?][] = [
    [],
    [{}],
    [{ keep: 0, daily: 0, includeManual: true, compact: false }],
    [undefined, clusterWith({ name: "a", keep: 0 }, { name: "b" }, { name: "c", keep: -1 })],
    [undefined, clusterWith({ name: "a", keep: 1 }, { name: "a" })],
  ];
  const unreadable: [Retention?, PxcCluster?][] = [
    ...["7", "7 days", "0d", "-1d", "1.5d", "1M", "999999w"].map((window): [Retention] => [{ keep: 1, window }]),
    [{ keep: 1, binlogs: "Window" }],
    [{ keep: 1 }, clusterWith({ name: "a", retention: { type: "age", count: 1 } })],
  ];
  const verdicts = (rules: [Retention?, PxcCluster?]) =>
    new Set(verdictsOf(decide(world, ...rules)).map(({ keep, reason }) => `${keep} ${reason}`));
  for (const rules of unasked) expect(verdicts(rules)).toEqual(new Set(["true NoRetention"]));
  for (const rules of unreadable) expect(verdicts(rules)).toEqual(new Set(["true InvalidRetention"]));
  expect(readRules(undefined, { window: "1d12h" }).policy?.window?.ms).toBe(36 * HOUR);
});

test("counts each of the cluster's schedules apart, lets retention override keep, and spares all other backups", () => {
  const [a, b, c] = ["a", "b", "c"].map((name) => ({ schedule: { name } })) as [object, object, object];
  const world = history(c, {}, { schedule: undefined }, a, b, a, b, a, b);
  const cluster = clusterWith(
    { name: "a", keep: 2 },
    { name: "b", keep: 9, retention: { type: "count", count: 1 } },
    { name: "c" },
  );
  expect(fates(world, undefined, cluster).join(" ")).toBe(
    "NoRetention NoRetention Manual -Expired -Expired Keep -Expired Keep LastGood",
  );
  expect(fates(world, { keep: 1 }, cluster).join(" ")).toBe(
    "-Expired -Expired Manual -Expired -Expired Keep -Expired Keep LastGood",
  );
  expect(fates(world, { keep: 1, includeManual: true }, cluster)[2]).toBe("-Expired");
});

test("keeps the newest of each period that has a backup, with weeks from Monday", () => {
  const days = ["2024-06-01", "2025-11-30", "2025-12-27", "2025-12-28", "2025-12-29", "2026-01-02", "2026-01-04"];
  const copies = [...days.map((day) => `${day}T10:00Z`), "2026-01-04T10:30Z", "2026-01-04T23:59Z"].map((time) => ({
    time,
    at: Date.parse(time),
  }));
  const kept = (counts: Retention) => [...keptByCounts(copies, counts).keys()].map(({ time }) => time.slice(2, 16));
  expect(kept({ hourly: 2 })).toEqual(["26-01-04T23:59", "26-01-04T10:30"]);
  expect(kept({ daily: 2 })).toEqual(["26-01-04T23:59", "26-01-02T10:00"]);
  expect(kept({ weekly: 3 })).toEqual(["26-01-04T23:59", "25-12-28T10:00", "25-11-30T10:00"]);
  expect(kept({ monthly: 2, yearly: 9 })).toEqual(["26-01-04T23:59", "25-12-29T10:00", "24-06-01T10:00"]);
});

test("never drops the last good backup, a held one, one that is read, or one that another controller serves", () => {
  const others = [{ held: true }, { reader: "Drill d" }, { unserved: true }, { state: "deleting" as const }];
  const world = history(...others, {}, {}, { state: "bad" }, { state: "bad" }, { state: "unfinished" }).wait(100);
  expect(fates(world, { window: "1h" }).join(" ")).toBe(
    "Held BeingRead NotServed BeingDeleted -Expired LastGood FailedCheck FailedCheck Unfinished",
  );
});

test("a backup that failed a check fills no place, and goes only behind a later good one", () => {
  const world = history({}, { state: "bad" }, {}, { state: "bad" }, {});
  expect(fates(world, { keep: 2 })).toEqual(["-Expired", "-Expired", "Keep", "FailedCheck", "LastGood"]);
});

test("keeps the last three failures, and those only for a week once a later backup is good", () => {
  const failed = { state: "failed" as const };
  const world = history(failed, failed, {}, failed, failed);
  expect(fates(world, { keep: 1 })).toEqual(["-Failed", "RecentFailure", "LastGood", "RecentFailure", "RecentFailure"]);
  expect(fates(world.wait(200), { keep: 1 }).slice(1, 4)).toEqual(["-Failed", "LastGood", "RecentFailure"]);
});

test("the backups of a cluster that was made again do not push out the last of the one before", () => {
  const world = history({}, {}, {}, {});
  for (const { point } of world.holdings.backups.slice(0, 2))
    if (point) point.database = { ...database, uid: "earlier" };
  expect(fates(world, { keep: 1 })).toEqual(["-Expired", "LastGood", "-Expired", "LastGood"]);
});

test("after a restore to before the newest backup, the older one stays until the new timeline has its own", () => {
  const world = history({}, {});
  world.fork(world.past[0] as never).commit();
  expect(fates(world, { keep: 1 })).toEqual(["PresentHistory", "LastGood"]);
  expect(binlogs(world, { keep: 1 })).toEqual(["Needed 2", "-Superseded 1", "Needed 1"]);
  world.backUp();
  expect(fates(world, { keep: 1 })).toEqual(["-Expired", "-Expired", "LastGood"]);
  expect(binlogs(world, { keep: 1 })).toEqual(["-DeadTimeline 3", "Newest 1"]);
  expect(binlogs(world, { keep: 1, window: "1w" }).filter((line) => line.startsWith("-"))).toEqual([]);
});

test("a timeline that the database left by no restore keeps its last backup and its binlogs until it is released", () => {
  const world = history({}, {});
  const left = world.live.id;
  world.fork(world.past[0] as never).live.fork = undefined;
  world.commit().backUp();
  world.holdings.leftBehind = [left];
  expect(fates(world, { keep: 1 })).toEqual(["-Expired", "LeftBehind", "LastGood"]);
  expect(binlogs(world, { keep: 1 })).toEqual(["Needed 1", "-Superseded 2", "Newest 1"]);
  world.holdings.leftBehind = [];
  expect(fates(world, { keep: 1 })).toEqual(["-Expired", "-Expired", "LastGood"]);
});

test("a safety backup fills no place, and goes after its time only if it is stored and a good backup has followed", () => {
  const world = history({});
  const safety = (facts: object) => ({ ...world.backUp({ point: undefined }), stored: true, ...facts });
  world.holdings.safetyBackups = [safety({}), safety({ stored: false }), safety({ held: true })];
  world.holdings.backups.length = 1;
  const kept = (rules?: Retention) => reasons(decide(world, rules).safetyBackups).reverse();
  expect([fates(world, { keep: 1 }), kept({ keep: 1 })]).toEqual([["LastGood"], ["Safety", "OnVolume", "Held"]]);
  world.wait(7 * 24);
  expect(kept()[0]).toBe("Safety");
  world.backUp();
  expect([kept(), kept({ safetyBackups: "8d" })[0]]).toEqual([["-Expired", "OnVolume", "Held"], "Safety"]);
  expect(kept({ safetyBackups: "a week" })[0]).toBe("InvalidRetention");
});

test("binlogs stay for every backup that may need them, and for what cannot be ruled out", () => {
  const rules = { keep: 1 };
  expect(binlogs(history({}, {}, {}), rules)).toEqual(["Needed 1", "-Superseded 3"]);
  for (const facts of [{ dataStays: true }, { schedule: undefined }, { state: "deleting" as const }])
    expect(binlogs(history(facts, {}, {}), rules)).toEqual(["Needed 3", "-Superseded 1"]);
  expect(binlogs(history({}, { state: "unfinished" }, {}), rules)).toEqual([
    "Needed 1",
    "MayBeNeeded 2",
    "-Superseded 1",
  ]);
  const perconas = { point: undefined };
  expect(binlogs(history({}, perconas, {}), { keep: 2 })).toEqual(["Needed 1", "MayBeNeeded 2", "-Superseded 1"]);
  expect(binlogs(history({}, perconas, {}), rules)).toEqual(["Needed 1", "-Superseded 3"]);
  expect(binlogs(history({ state: "failed" }), rules)).toEqual(["MayBeInUse 2"]);

  const world = history({}, {}, {});
  const { name, point } = world.holdings.backups.shift() as Required<BackupFacts>;
  world.holdings.strangers.push({ name, point });
  expect(binlogs(world, rules)).toEqual(["Needed 3", "-Superseded 1"]);
  expect(decide(world, rules).strangers).toMatchObject([{ name, reason: "NotOwned" }]);
  world.holdings.strangersProblem = "no credentials";
  expect(binlogs(world, rules)).toEqual(["Needed 3", "StorageUnreadable 1"]);
  world.holdings.archiveProblem = "no credentials";
  expect(fates(world, rules)).toEqual(["ArchiveUnreadable", "LastGood"]);
  world.holdings.database = { ...database, uid: "a namesake's" };
  expect(binlogs(world, rules)).toEqual([]);
});

test("with binlogs for the window only, an older backup lets its binlogs go unless it is held", () => {
  const rules = { keep: 9, window: "2h", binlogs: "Window" as const };
  const world = history({}, {}, {}, {});
  expect(decide(world, rules).backups.map(({ binlogsExpired }) => binlogsExpired)).toEqual([false, false, true, true]);
  expect(binlogs(world, rules)).toEqual(["Needed 2", "-Superseded 3"]);
  expect(binlogs(history({ held: true }, {}, {}, {}), rules)).toEqual(["Needed 4", "-Superseded 1"]);
});

test("keeps the newest ten finished drills of each mode", () => {
  const world = history({});
  const drill = (at: number, mode: string) => ({
    kind: "Drill",
    name: `${at}`,
    at,
    mode,
    finished: at < 13,
    held: !at,
  });
  world.holdings.drills = [drill(0.5, "Restore"), ...Array.from({ length: 14 }, (_, at) => drill(at, "Verify"))];
  const going = decide(world, { keep: 1 }).drills.filter(({ verdict }) => !verdict.keep);
  expect(going.map(({ subject }) => subject.name)).toEqual(["2", "1"]);
});
