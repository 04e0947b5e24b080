import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../../runtime/step.ts";
import { plannedHost, primaryMember, RECHECK_MS, requireDatabase, steerDatabase, untilStopped } from "../database.ts";
import { continueWith, type UpgradeRun } from "../notes.ts";
import { besideServer, onVolume } from "../task-plan.ts";

const CRASHES_TO_GIVE_UP = 2;

export async function startOn(run: UpgradeRun, version: number): Promise<Outcome> {
  const handedOver = await handOver(run, version);
  if (handedOver.next !== "continue") return handedOver;
  const database = await steerDatabase(run, { shutdown: false, postgresVersion: version });
  const member = database.status.current ? await primaryMember(run, database) : undefined;
  if (member?.ready) return probe(run, version);
  const problem = member?.problem ? ` ${member.problem}` : "";
  if (member && member.crashes >= CRASHES_TO_GIVE_UP) {
    return fail("ServerWillNotStart", `PostgreSQL ${version} does not start.${problem} Mend what its log names.`);
  }
  return wait("Starting", `Waiting for PostgreSQL ${version} to answer.${problem}`, RECHECK_MS);
}

/** Asks a ready primary for its version and its identity, where its readiness alone does not show that it serves. */
export async function probe(run: UpgradeRun, version: number): Promise<Outcome> {
  if (plannedHost(run).checksReadiness) return CONTINUE;
  const { to } = run.noted("plan");
  return runTask(run, {
    action: "postgres-probe",
    prefix: `${run.progress.step}-probe`,
    doing: `Waiting for PostgreSQL ${version} to answer.`,
    prepare: () => besideServer(run, { version, systemId: version === to ? run.notes.systemId : undefined }),
  });
}

/** In pods, tasks keep the data where no server can start on it. This puts one version's data back. */
export async function handOver(run: UpgradeRun, version: number): Promise<Outcome> {
  if (!run.notes.stoppedAt) return CONTINUE;
  const plan = run.noted("plan");
  return runTask(run, {
    action: "postgres-hand-over",
    prefix: `${run.progress.step}-open`,
    doing: `Handing the data over to PostgreSQL ${version}.`,
    async prepare() {
      // A pod that someone started midway has the wrong image, and its failures would count as this start's.
      const database = plan.online ? await steerDatabase(run, { shutdown: true }) : await requireDatabase(run);
      const stopped = plan.online ? await untilStopped(run, database) : CONTINUE;
      if (stopped.next !== "continue") return stopped;
      const hostSawOtherData = version === plan.to || (plan.driven && database.version === plan.to);
      if (hostSawOtherData) await plannedHost(run).pods?.forgetHistory?.(database);
      return onVolume(run, { version });
    },
    done: () => continueWith(run, { stoppedAt: undefined }),
  });
}
