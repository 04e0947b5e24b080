import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../../runtime/step.ts";
import { changeDatabase, findDatabase, plannedHost } from "../database.ts";
import {
  hasReached,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "../notes.ts";
import { besideServer, onVolume } from "../task-plan.ts";

/** Where the host does not know which instances are replicas, only their files tell. */
export const checkReplicas: UpgradeStep = {
  name: "check-replicas",
  state: "Rehearsing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  skip: (run) => plannedHost(run).managesReplicas,
  foreseen: true,
  run: (run) =>
    forEachReplica(plannedReplicas(run), (replica) =>
      runTask(run, {
        action: "postgres-check-replica",
        prefix: `check-${replica}`,
        doing: `Checking that ${replica} is a replica.`,
        prepare: () => onVolume(run, {}, replica),
      }),
    ),
};

/** Runs only once the primary has served on the version that stays. */
export const replaceReplicaData: UpgradeStep = {
  name: "replace-replica-data",
  state: "Finishing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !run.notes.plan?.online || plannedReplicas(run).length === 0 || !mayHoldOtherVersion(run),
  run(run) {
    const { from, to } = run.noted("plan");
    return replaceData(run, plannedReplicas(run), run.progress.failure ? { from: to, to: from } : { from, to });
  },
};

/** Before a roll-back, a host that manages replicas may have copied the new version. Other replicas never ran. */
function mayHoldOtherVersion(run: UpgradeRun): boolean {
  const { progress, notes } = run;
  if (!progress.failure) return true;
  return plannedHost(run).managesReplicas && !!notes.tally && !!notes.recovered && notes.wayBack !== "refused";
}

export async function replaceData(
  run: UpgradeRun,
  replicas: string[],
  versions: { from: number; to: number },
): Promise<Outcome> {
  const { systemId } = run.notes;
  const withdrawn = run.progress.failure !== undefined;
  const { managesReplicas } = plannedHost(run);
  let found: string | undefined;
  if (managesReplicas && !withdrawn) {
    // The superuser may have no password, so the primary's files are asked.
    const identified = await runTask(run, {
      action: "postgres-identify",
      prefix: "identify",
      doing: "Checking that the primary has the upgraded data.",
      prepare: () => onVolume(run, {}),
      async done(result) {
        found = result.found;
        return CONTINUE;
      },
    });
    if (identified.next !== "continue") return identified;
  }
  return forEachReplica(replicas, (replica) => {
    const prefix = `replace-${replica}`;
    if (managesReplicas) {
      return runTask(run, {
        action: "postgres-drop-replica",
        prefix,
        doing: `Deleting the PostgreSQL ${versions.from} data of ${replica}.`,
        prepare: () => onVolume(run, { ...versions, systemId, found, withdrawn }, replica),
      });
    }
    return runTask(run, {
      action: "postgres-rebuild-replica",
      prefix,
      doing: `Copying the primary to ${replica}.`,
      async prepare() {
        const beside = await besideServer(run, {});
        return "next" in beside
          ? beside
          : onVolume(run, { ...versions, systemId, primary: beside.input.server }, replica);
      },
    });
  });
}

/** Where the host does not manage replicas, the primary was started alone. */
export const startReplicas: UpgradeStep = {
  name: "start-replicas",
  state: "Finishing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) =>
    plannedHost(run).managesReplicas ||
    plannedReplicas(run).length === 0 ||
    !hasReached(run, "stop") ||
    (!!run.progress.failure && !run.notes.recovered),
  async run(run) {
    let database = await findDatabase(run);
    if (!database) return CONTINUE;
    const { sizes = {}, replicas = [] } = run.noted("plan").pods ?? {};
    if (Object.entries(database.sizes ?? {}).some(([group, size]) => size < (sizes[group] ?? 0))) {
      database = await changeDatabase(run, database, { annotations: {}, sizes });
    }
    // Replicas that kept their old data cannot start, and status has said why.
    if (run.progress.warning || run.notes.wayBack === "refused") return CONTINUE;
    const { members } = await plannedHost(run).members(database);
    const absent = replicas.find((name) => !members.some((member) => member.name === name && member.ready));
    if (!absent) return CONTINUE;
    const problem = members.find(({ name }) => name === absent)?.problem ?? "";
    return wait("StartingReplicas", `Waiting for replica ${absent} to answer. ${problem}`.trim(), 1000);
  },
};

function plannedReplicas({ notes }: UpgradeRun): string[] {
  return notes.plan?.pods?.replicas ?? [];
}

/** One after another, so that the primary sends one copy at a time. One that fails does not hold up the rest. */
async function forEachReplica(replicas: string[], visit: (replica: string) => Promise<Outcome>): Promise<Outcome> {
  const failures: { reason: string; message: string }[] = [];
  for (const replica of replicas) {
    const outcome = await visit(replica);
    if (outcome.next === "wait") return outcome;
    if (outcome.next === "fail") failures.push({ ...outcome, message: `Replica ${replica}: ${outcome.message}` });
  }
  return failures[0] ? fail(failures[0].reason, failures.map(({ message }) => message).join(" ")) : CONTINUE;
}
