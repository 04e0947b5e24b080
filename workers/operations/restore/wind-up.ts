import { withOrigin } from "../../../shared/database/lineage.ts";
import { FIRST_MEMBER_ONLY, KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { accessTo } from "../../hosts/task-input.ts";
import { releaseDatabase } from "../../runtime/database-lease.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, wait } from "../../runtime/step.ts";
import { HOUR, type RestoreRun, type RestoreStep } from "./notes.ts";
import { reportOnBackup } from "./report-fault.ts";
import { holdsOthersBack } from "./safety-backups.ts";
import { besideMember, ownArchive, patchClusterOnce, targetCluster } from "./target-cluster.ts";

// Clients may have written to the restored database by now, so nothing from here on rolls it back.

export const recordTimeline: RestoreStep = {
  name: "finish",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  skip: failed,
  run: (run) =>
    runTask(run, {
      action: "finishRestore",
      doing: "The restored database answers. Recording its timeline.",
      retries: 10,
      async prepare() {
        const cluster = await targetCluster(run);
        const view = await run.services.platform.mysql.observe(cluster);
        const first = view.members.filter(({ ordinal, ready }) => ordinal === 0 && ready);
        // The cluster's own workflow must have seen it too, or after a crash it would resume the abandoned history.
        const seen = cluster.status?.observedGeneration === cluster.metadata.generation && cluster.status?.pxc?.ready;
        if (first.length === 0 || !seen)
          return wait("StartingCluster", "Waiting for the restored database to be reported ready.", 200);
        const input = {
          into: run.noted("request").into,
          access: accessTo(view, first),
          swap: run.noted("swap"),
        };
        const archive = await ownArchive(run, cluster).catch(() => undefined);
        return { ...besideMember(run, cluster), input: { ...input, ownArchive: archive } };
      },
      done: (result) => run.note(result).then(() => CONTINUE),
    }),
};

export const rejoinMembers: RestoreStep = {
  name: "rejoin",
  state: "Starting Cluster",
  deadlineSeconds: 24 * HOUR,
  skip: (run) => !run.notes.stopping,
  async run(run) {
    const origin = run.notes.origin && withOrigin(await targetCluster(run), run.notes.origin);
    const alone = holdsOthersBack(run) ? run.progress.uid : null;
    const cluster = await patchClusterOnce(run, {
      annotations: { ...origin, [OPERATION]: null, [FIRST_MEMBER_ONLY]: alone, [KEEP_STOPPED]: null },
    });
    const { members, wanted } = await run.services.platform.mysql.observe(cluster);
    const ready = members.filter((member) => member.ready).length;
    // The cluster as a whole may be waiting for this restore to end, as a roll-out does.
    const shown =
      cluster.status?.pxc?.status === "ready" && cluster.status.observedGeneration === cluster.metadata.generation;
    if (failed(run) || alone || cluster.spec?.pause || (ready >= wanted && shown)) return CONTINUE;
    if (cluster.status?.pxc?.status === "error" && ready > 0) {
      return fail("MembersNotRejoined", `The other members cannot rejoin: ${cluster.status.message?.join(" ")}`);
    }
    const stuck = members.find(({ crashes }) => crashes >= 10);
    if (stuck) return fail("MembersNotRejoined", `Member ${stuck.name} has not rejoined: ${stuck.problem}.`);
    return wait("RejoiningMembers", `The restored database answers. ${ready} of ${wanted} members are ready.`, 250);
  },
};

export const release: RestoreStep = {
  name: "release",
  state: "Starting Cluster",
  deadlineSeconds: 300,
  async run(run) {
    const { request } = run.notes;
    if (request) await releaseDatabase(run, { kind: pxcClusterKind.kind, name: request.into.name });
    await reportOnBackup(run);
    return CONTINUE;
  },
};

function failed(run: RestoreRun): boolean {
  return run.progress.failure !== undefined;
}
