import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { homeAt } from "../../../../infra/stack/home.ts";
import { keepRunning } from "../../../../infra/stack/kept-process.ts";
import { endProcess, readPidFile } from "../../../../infra/stack/pid-file.ts";
import { poll } from "../../../../infra/stack/poll.ts";
import { refloatProcess } from "../../../../infra/stack/refloat-processes.ts";
import { TICK, TICKS } from "../../../../shared/resources/annotations.ts";
import { BACKUP_KINDS, type PxcBackup } from "../../../../shared/resources/operations/backup.ts";
import { kindOf } from "../../../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { newHomeFolder } from "../../../support/sandbox.ts";
import { until } from "../../../support/until.ts";
import { startWorld } from "../../../support/world.ts";

/** Percona's names keep 16 characters of these, so the clusters' ticks compete for names. */
const CLUSTERS = [1, 2, 3, 4, 5].map((number) => `a-cluster-of-shop-${number}`);
const PROCESSES = ["functions", "worker", "functions-2", "worker-2"];
/** Faults pause while a tick is later than this, so that recovery must come without a further restart's help. */
const LATE_MS = 3000;
const PATIENTLY = { intervalMs: 300, timeoutMs: 240_000 };

const tickOf = ({ metadata }: PxcBackup) => Date.parse(metadata.annotations?.[TICK] ?? "");
const scheduleOf = ({ spec, metadata }: PxcBackup) => `${spec?.pxcCluster} ${metadata.labels?.ancestor?.slice(6)}`;

/** A tick soon, and the next in years. Only the latest missed tick runs, so a short period would test the machine's speed. */
function tickingOnce(name: string, seconds: number) {
  const period = Math.ceil((Date.now() / 1000 + seconds) / (10 + (seconds % 3)));
  return { name, schedule: `@every ${period}s`, storageName: "s3", tick: period * (10 + (seconds % 3)) * 1000 };
}

it("gives 100 backups for 100 ticks while processes are killed and Valkey is emptied, and repeats none that was pruned", async () => {
  // The test stands in for the backup workflow and for retention, and no member can start.
  const world = await startWorld({
    REFLOAT_DISABLED_KINDS: BACKUP_KINDS.map(({ kind }) => kind).join(),
    REFLOAT_MYSQL_BIN: newHomeFolder(),
  });
  onTestFinished(world.stop);
  const home = homeAt(world.home);
  for (const role of ["functions", "worker"] as const) {
    const spec = refloatProcess(home, role, { ...world.env, REFLOAT_LISTEN: "127.0.0.1:0" });
    const second = keepRunning(home, { ...spec, name: `${role}-2` }, () => {});
    onTestFinished(() => second.stop(0));
  }
  const starts = (name: string) =>
    readFileSync(join(home.logs, `${name}.log`), "utf8").match(/\t(Serving|Working)\t/g)?.length ?? 0;
  await until(() => expect(PROCESSES.map(starts)).not.toContain(0));

  const ticks = new Map<string, number>();
  const targetRef = (name: string) => ({ kind: pxcClusterKind.kind, name });
  const ofPolicy = new Map<string, object[]>();
  for (const cluster of CLUSTERS) {
    const schedules = Array.from({ length: 20 }, (_, index) => {
      const { tick, ...entry } = tickingOnce(`s${index}`, 10 + ((index * 7) % 20));
      ticks.set(`${cluster} ${entry.name}`, tick);
      return entry;
    });
    ofPolicy.set(cluster, schedules.slice(12));
    await Promise.all([
      world.create(pxcClusterKind, cluster, { backup: { storages: world.storages, schedule: schedules.slice(0, 12) } }),
      world.create(backupPolicyKind, cluster, { targetRef: targetRef(cluster), schedules: ofPolicy.get(cluster) }),
    ]);
  }

  const { kube, namespace } = world;
  const list = async () => (await Promise.all(BACKUP_KINDS.map((kind) => kube.list(kind, { namespace })))).flat();
  const kill = async (name: string) => {
    const before = starts(name);
    await endProcess(readPidFile(join(home.pids, name)), 0);
    await poll(`${name} to start again`, () => starts(name) > before, PATIENTLY);
  };
  const hasCaughtUp = async () =>
    (await list()).length >= [...ticks.values()].filter((tick) => tick + LATE_MS < Date.now()).length;
  const shuffled = fc.shuffledSubarray([...PROCESSES, "valkey"], { minLength: PROCESSES.length + 1 });
  for (const [index, victim] of fc.sample(shuffled, { seed: 7, numRuns: 200 }).flat().entries()) {
    if (index > PROCESSES.length && Date.now() > Math.max(...ticks.values()) + LATE_MS) break;
    await (victim === "valkey" ? world.emptyRedis() : kill(victim));
    await poll("the late ticks", hasCaughtUp, PATIENTLY);
  }
  const isRecorded = async () => {
    const owners = [
      ...(await kube.list(pxcClusterKind, { namespace })),
      ...(await kube.list(backupPolicyKind, { namespace })),
    ];
    return owners.flatMap(({ metadata }) => metadata.annotations?.[TICKS]?.match(/lastRun/g) ?? []).length === 100;
  };
  await poll("every tick to be recorded", isRecorded, PATIENTLY);
  await Promise.all([kill("worker"), kill("worker-2")]);
  const backups = await list();
  expect(backups.map((backup) => [scheduleOf(backup), tickOf(backup)]).sort()).toEqual([...ticks].sort());
  expect(backups).toHaveLength(100);

  await Promise.all(
    backups.map(async (backup) => {
      await kube.patch(kindOf(backup), backup.metadata, { metadata: { finalizers: null } });
      await kube.delete(kindOf(backup), backup.metadata);
    }),
  );
  await world.emptyRedis();
  // This one's backups show that each cluster's schedules have been run through since.
  const often = { name: "often", schedule: "@every 1s", storageName: "s3" };
  for (const [name, schedules] of ofPolicy)
    await world.patch(backupPolicyKind, name, { spec: { schedules: [...schedules, often] } });
  const finishBackups = async () => {
    const all = await list();
    const open = all.filter(({ status }) => !status);
    for (const backup of open) await kube.replaceStatus(kindOf(backup), { ...backup, status: { state: "Succeeded" } });
    return CLUSTERS.every((name) => all.filter((backup) => scheduleOf(backup) === `${name} often`).length >= 3);
  };
  await poll("three ticks in a row", finishBackups, PATIENTLY);
  const later = await list();
  expect(new Set(later.map(scheduleOf))).toEqual(new Set(CLUSTERS.map((name) => `${name} often`)));
  expect(new Set(later.map((backup) => `${scheduleOf(backup)} ${tickOf(backup)}`)).size).toBe(later.length);
}, 600_000);
