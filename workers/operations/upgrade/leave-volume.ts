import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { findCluster } from "./cluster.ts";
import { hasReached, LONG_DEADLINE_SECONDS, type UpgradeStep } from "./notes.ts";
import { onVolumeOf } from "./task-plan.ts";

/**
 * On the local platform a volume outlives its cluster, and the next cluster of that name starts on it.
 * So what the upgrade did to it is taken back even though the cluster has gone.
 */
export const leaveVolume: UpgradeStep = {
  name: "leave-volume",
  state: "Tidying",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !run.progress.failure || !hasReached(run, "rehearsal") || !!run.notes.plan?.pods,
  async run(run) {
    if (await findCluster(run)) return CONTINUE;
    const { apiVersion, kind } = postgresClusterKind;
    const { name, uid } = run.noted("plan").cluster;
    const metadata = {
      namespace: run.object.metadata.namespace,
      name,
      uid,
      resourceVersion: "",
      creationTimestamp: "",
    };
    const extra = { snapshot: run.notes.snapshotWhole ? run.notes.snapshot : undefined };
    return runTask(run, {
      action: "postgres-leave-volume",
      doing: `Cleaning up the volume that ${name} left.`,
      // Its server may still be shutting down.
      retries: 10,
      prepare: () => onVolumeOf(run, { apiVersion, kind, metadata }, extra),
      async done(leftAt) {
        await run.note({ leftAt });
        return CONTINUE;
      },
    });
  },
};
