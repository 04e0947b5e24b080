import type { Reconcile } from "../../../../shared/queue/work-key.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { isLeaving, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { CLUSTER_FIELDS } from "../../../../shared/resources/percona/served-fields.ts";
import { Run, type Services, sharingReads, type Wiring } from "../../../runtime/run.ts";
import { warnOfUnservedFields } from "../../../runtime/unserved-fields.ts";
import {
  ensureOrObserve,
  isIdle,
  judgeWhole,
  RECHECK_MS,
  RELEASE_RECHECK_MS,
  recordWarnings,
  transitionEvent,
} from "../../cluster-state.ts";
import { fillUsersSecret } from "../../password-secret.ts";
import { recordTimeline } from "../../record-timeline.ts";
import { finalize } from "../deletion/finalizers.ts";
import { clusterCapabilities } from "./capabilities.ts";
import { mysqlStatus } from "./mysql-status.ts";
import { ending, prepareAll, tendAll } from "./take-turns.ts";

/** Keeps a PerconaXtraDBCluster's members as its spec asks, and reports on them. */
export function mysqlCluster(services: Services, wiring?: Wiring): Reconcile {
  const capabilities = clusterCapabilities(services, wiring?.settings.disabledKinds ?? []);
  return async (key) => {
    const shared = sharingReads(services, [secretKind]);
    const { kube, hosts } = shared;
    const cluster = await kube.get(pxcClusterKind, key);
    if (!cluster || isLeaving(cluster)) {
      return (await hosts.pxc.release(key)) ? {} : { recheckMs: RELEASE_RECHECK_MS };
    }

    const run = new Run(shared, pxcClusterKind, cluster);
    const deletion = await ending({ name: "deletion" }, run, () => finalize(run));
    if ("result" in deletion && deletion.result) return deletion.result;
    // The deleted cluster's members may have been stopped, and their data deleted.
    if (deletion.interrupted) return { recheckMs: deletion.recheckMs };

    const prepared = await prepareAll(capabilities, run);
    const { view, verdict: members } = await ensureOrObserve(
      async () => {
        await fillUsersSecret(kube, cluster);
        return hosts.pxc.ensure(run.object);
      },
      () => hosts.pxc.observe(run.object),
    );
    const endings = [deletion, ...prepared, ...(await tendAll(capabilities, run, view))];
    const verdict = judgeWhole(members, endings);

    await recordTimeline(run, view);
    await run.setStatus(mysqlStatus(cluster, view, members, new Date(), endings));
    if (cluster.status?.state !== verdict.state) await run.event(transitionEvent(verdict));
    const specChanged = cluster.status?.observedGeneration !== cluster.metadata.generation;
    for (const source of [view, ...endings]) await recordWarnings(run, source, specChanged);
    if (specChanged) {
      await warnOfUnservedFields(run, [...Object.keys(CLUSTER_FIELDS), ...(hosts.pxc.servedFields ?? [])]);
    }
    const usual = Math.max(RECHECK_MS[verdict.state], view.minRecheckMs ?? 0);
    const asked = Math.min(...endings.map(({ recheckMs }) => recheckMs ?? Number.POSITIVE_INFINITY));
    return { recheckMs: usual, idle: isIdle(verdict), dueMs: Number.isFinite(asked) ? asked : undefined };
  };
}
