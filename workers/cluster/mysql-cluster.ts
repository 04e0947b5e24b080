import type { Reconcile } from "../../shared/queue/work-key.ts";
import { holdingFinalizers, isLeaving, type PxcCluster, pxcClusterKind } from "../../shared/resources/pxc-cluster.ts";
import { CLUSTER_FIELDS } from "../../shared/resources/served-fields.ts";
import { Run, type Services } from "../workflow/run.ts";
import { warnOfUnservedFields } from "../workflow/unserved-fields.ts";
import {
  ensureOrObserve,
  isIdle,
  RECHECK_MS,
  RELEASE_RECHECK_MS,
  recordWarnings,
  transitionEvent,
} from "./cluster-state.ts";
import { mysqlStatus } from "./mysql-status.ts";
import { fillSecret, newPassword } from "./password-secret.ts";
import { SYSTEM_USERS, usersSecretName } from "./users.ts";

/** Keeps a PerconaXtraDBCluster's members as its spec asks, and reports on them. */
export function mysqlCluster(services: Services): Reconcile {
  const { kube, platform } = services;
  return async (key) => {
    const cluster = await kube.get(pxcClusterKind, key);
    if (!cluster || isLeaving(cluster)) {
      return (await platform.mysql.release(key)) ? {} : { recheckMs: RELEASE_RECHECK_MS };
    }

    const { view, verdict } = await ensureOrObserve(
      async () => {
        const passwords = Object.fromEntries(SYSTEM_USERS.map((user) => [user, newPassword()]));
        await fillSecret(kube, { namespace: key.namespace, name: usersSecretName(cluster) }, passwords);
        return platform.mysql.ensure(cluster);
      },
      () => platform.mysql.observe(cluster),
    );

    const run = new Run(services, pxcClusterKind, cluster);
    await run.setStatus(mysqlStatus(cluster, view, verdict, new Date()));
    if (cluster.status?.state !== verdict.state) await run.event(transitionEvent(verdict));
    const specChanged = cluster.status?.observedGeneration !== cluster.metadata.generation;
    await recordWarnings(run, view, specChanged);
    if (specChanged) {
      await warnOfHeldDeletion(run);
      await warnOfUnservedFields(run, [...Object.keys(CLUSTER_FIELDS), ...(platform.mysql.servedFields ?? [])]);
    }
    return { recheckMs: Math.max(RECHECK_MS[verdict.state], view.minRecheckMs ?? 0), idle: isIdle(verdict) };
  };
}

/** A deletion raises the generation, so this runs once. */
async function warnOfHeldDeletion(run: Run<PxcCluster>): Promise<void> {
  const held = holdingFinalizers(run.object).join(", ");
  if (!held) return;
  const message = `The cluster keeps running: Refloat does not serve ${held}. Remove that from metadata.finalizers to finish the deletion; the volumes are kept.`;
  await run.event({ type: "Warning", reason: "DeletionHeld", message });
}
