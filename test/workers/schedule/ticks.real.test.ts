import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { homeAt } from "../../../infra/stack/home.ts";
import { endProcess, keepRunning } from "../../../infra/stack/kept-process.ts";
import { poll } from "../../../infra/stack/poll.ts";
import { refloatProcess } from "../../../infra/stack/refloat-processes.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import { TICK } from "../../../shared/resources/annotations.ts";
import { backupPolicyKind } from "../../../shared/resources/backup-policy.ts";
import { kindOf } from "../../../shared/resources/operation-kinds.ts";
import { BACKUP_KINDS, type PxcBackup } from "../../../shared/resources/pxc-backup.ts";
import { pxcClusterKind } from "../../../shared/resources/pxc-cluster.ts";
import { newHomeFolder } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { startWorld, type World } from "../../support/world.ts";

/** Only the latest missed tick runs, so the period must outlast the recovery from a kill on a busy machine. */
const PERIOD_MS = 20_000;
/** Faults pause while a tick is later than this, so that recovery must come without the help of a further restart. */
const LATE_MS = 3000;
const ROUNDS = 4;
/** Percona's names keep 16 characters of these, so every cluster's ticks compete for one name. */
const CLUSTERS = [1, 2, 3, 4, 5].map((number) => `a-cluster-of-shop-${number}`);
const PROCESSES = ["functions", "worker", "functions-2", "worker-2"];

const tickOf = ({ metadata }: PxcBackup) => Date.parse(metadata.annotations?.[TICK] ?? "");
const scheduleOf = ({ kind, metadata }: PxcBackup) => `${kind} ${metadata.labels?.ancestor}`;

it("gives 100 backups for 100 ticks while processes are killed, Valkey is emptied and old backups are pruned", async () => {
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

  const schedules = (...names: string[]) =>
    names.map((name) => ({ name, schedule: `@every ${PERIOD_MS / 1000}s`, storageName: "s3" }));
  for (const name of CLUSTERS) {
    await world.create(pxcClusterKind, name, {
      backup: { storages: world.storages, schedule: schedules("a", "b", "c") },
    });
    await world.create(backupPolicyKind, name, {
      targetRef: { kind: pxcClusterKind.kind, name },
      schedules: schedules("a", "b"),
    });
  }
  const first = Math.ceil(Date.now() / PERIOD_MS) * PERIOD_MS;
  const ticks = Array.from({ length: ROUNDS }, (_, round) => first + round * PERIOD_MS);

  const created = new Map<string, PxcBackup>();
  const ofTicks = () => [...created.values()].filter((backup) => ticks.includes(tickOf(backup)));
  const isLate = () => ofTicks().length < (100 / ROUNDS) * ticks.filter((tick) => tick + LATE_MS < Date.now()).length;

  let isOver = false;
  const faults: string[] = [];
  const wreck = async () => {
    const shuffled = fc.shuffledSubarray([...PROCESSES, "valkey"], { minLength: PROCESSES.length + 1 });
    for (const victim of fc.sample(shuffled, { seed: 7, numRuns: 200 }).flat()) {
      await poll("the late ticks", () => isOver || !isLate(), { timeoutMs: 200_000 });
      if (isOver) return;
      faults.push(victim);
      if (victim === "valkey") await world.emptyRedis();
      else {
        const before = starts(victim);
        await endProcess(readFileSync(join(home.pids, victim), "utf8"), 0);
        await until(() => expect(starts(victim)).toBeGreaterThan(before));
      }
    }
  };
  const wrecking = wreck();

  const watch = async () => {
    for (const backup of await finishAndPrune(world)) created.set(backup.metadata.uid, backup);
    return ofTicks().length >= 100 || Date.now() > first + ROUNDS * PERIOD_MS;
  };
  await poll("every tick to pass", watch, { intervalMs: 300, timeoutMs: 200_000 }).finally(() => {
    isOver = true;
  });
  await wrecking;
  await watch();

  const made = ofTicks().map((backup) => `${scheduleOf(backup)} ${ticks.indexOf(tickOf(backup))}`);
  const wanted = [...new Set(ofTicks().map(scheduleOf))].flatMap((name) => ticks.map((_, round) => `${name} ${round}`));
  expect(made.sort(), `after ${faults}`).toEqual(wanted.sort());
  expect(made).toHaveLength(100);
  expect(new Set(faults)).toEqual(new Set([...PROCESSES, "valkey"]));
});

/** Ends each new backup, and deletes those that a newer one of their schedule has replaced. Returns all that it saw. */
async function finishAndPrune({ kube, namespace }: World) {
  const backups = (await Promise.all(BACKUP_KINDS.map((kind) => kube.list(kind, { namespace })))).flat();
  const handle = async (backup: PxcBackup) => {
    if (!backup.status) await kube.replaceStatus(kindOf(backup), { ...backup, status: { state: "Succeeded" } });
    else if (backups.some((other) => scheduleOf(other) === scheduleOf(backup) && tickOf(other) > tickOf(backup))) {
      await kube.patch(kindOf(backup), backup.metadata, { metadata: { finalizers: null } });
      await kube.delete(kindOf(backup), backup.metadata);
    }
  };
  await Promise.all(
    backups.map((backup) => handle(backup).catch((error) => expect(isConflict(error), error).toBe(true))),
  );
  return backups;
}
