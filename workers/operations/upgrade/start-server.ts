import type { PostgresTarget } from "../../hosts/postgres/contract.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { primaryMember, RECHECK_MS, readCluster, steerCluster, untilStopped } from "./cluster.ts";
import type { Plan, UpgradeRun } from "./notes.ts";
import { besideServer, onVolume } from "./task-plan.ts";

const CRASHES_TO_GIVE_UP = 2;

export async function startOn(run: UpgradeRun, version: number): Promise<Outcome> {
  const handedOver = await handOver(run, version);
  if (handedOver.next !== "continue") return handedOver;
  const cluster = await steerCluster(run, { shutdown: false, postgresVersion: version });
  const observed = cluster.status?.observedGeneration === cluster.metadata.generation;
  const member = observed ? await primaryMember(run, cluster) : undefined;
  if (member?.ready) return probe(run, version);
  const problem = member?.problem ? ` ${member.problem}` : "";
  if (member && member.crashes >= CRASHES_TO_GIVE_UP) {
    return fail("ServerWillNotStart", `PostgreSQL ${version} does not start.${problem} Mend what its log names.`);
  }
  return wait("Starting", `Waiting for PostgreSQL ${version} to answer.${problem}`, RECHECK_MS);
}

/** Asks a ready primary for its version and its identity, where its readiness alone does not show that it serves. */
export async function probe(run: UpgradeRun, version: number): Promise<Outcome> {
  const { pods, to } = run.noted("plan");
  if (!pods?.sizes) return CONTINUE;
  return runTask(run, {
    action: "postgres-probe",
    prefix: `${run.progress.step}-probe`,
    doing: `Waiting for PostgreSQL ${version} to answer.`,
    prepare: () => besideServer(run, { version, systemId: version === to ? run.notes.systemId : undefined }),
  });
}

/** In pods, tasks keep the data where no server can start on it. This puts one version's back. */
export async function handOver(run: UpgradeRun, version: number): Promise<Outcome> {
  if (!run.notes.stoppedAt) return CONTINUE;
  const plan = run.noted("plan");
  return runTask(run, {
    action: "postgres-hand-over",
    prefix: `${run.progress.step}-open`,
    doing: `Handing the data over to PostgreSQL ${version}.`,
    async prepare() {
      // A pod that someone started midway has the wrong image, and its failures would count as this start's.
      const cluster = plan.online ? await steerCluster(run, { shutdown: true }) : await readCluster(run);
      const stopped = plan.online ? await untilStopped(run, cluster) : CONTINUE;
      if (stopped.next !== "continue") return stopped;
      if (changesHistory(plan, cluster, version)) await run.services.hosts.postgresPods?.forgetHistory(cluster);
      return onVolume(run, { version });
    },
    async done() {
      await run.note({ stoppedAt: undefined });
      return CONTINUE;
    },
  });
}

/** Whether Patroni may last have seen other data than this version's. */
function changesHistory({ to, driven }: Plan, { spec, statefulSets }: PostgresTarget, version: number): boolean {
  return !statefulSets && (version === to || (driven && spec?.postgresVersion === to));
}
