import type { Reconcile } from "../../shared/queue/work-key.ts";
import { holdingFinalizers, isLeaving, type PxcCluster, pxcClusterKind } from "../../shared/resources/pxc-cluster.ts";
import { CLUSTER_FIELDS } from "../../shared/resources/served-fields.ts";
import { Run, type Services, type Wiring } from "../workflow/run.ts";
import { warnOfUnservedFields } from "../workflow/unserved-fields.ts";
import { clusterCapabilities } from "./capabilities.ts";
import {
  ensureOrObserve,
  isIdle,
  judgeWhole,
  RECHECK_MS,
  RELEASE_RECHECK_MS,
  recordWarnings,
  transitionEvent,
} from "./cluster-state.ts";
import { mysqlStatus } from "./mysql-status.ts";
import { fillSecret, newPassword } from "./password-secret.ts";
import { prepareAll, tendAll } from "./take-turns.ts";
import { SYSTEM_USERS, usersSecretName } from "./users.ts";

/** Keeps a PerconaXtraDBCluster's members as its spec asks, and reports on them. */
export function mysqlCluster(services: Services, { settings }: Wiring): Reconcile {
  const { kube, platform } = services;
  const capabilities = clusterCapabilities(services);
  return async (key) => {
    const cluster = await kube.get(pxcClusterKind, key);
    if (!cluster || isLeaving(cluster)) {
      return (await platform.mysql.release(key)) ? {} : { recheckMs: RELEASE_RECHECK_MS };
    }

    const run = new Run(services, pxcClusterKind, cluster);
    const prepared = await prepareAll(capabilities, run);
    const { view, verdict: members } = await ensureOrObserve(
      async () => {
        const passwords = Object.fromEntries(SYSTEM_USERS.map((user) => [user, newPassword()]));
        await fillSecret(kube, { namespace: key.namespace, name: usersSecretName(cluster) }, passwords);
        return platform.mysql.ensure(run.object);
      },
      () => platform.mysql.observe(run.object),
    );
    const endings = [...prepared, ...(await tendAll(capabilities, run, view))];
    const verdict = judgeWhole(members, endings);

    await run.setStatus(mysqlStatus(cluster, view, members, new Date(), endings));
    if (cluster.status?.state !== verdict.state) await run.event(transitionEvent(verdict));
    const specChanged = cluster.status?.observedGeneration !== cluster.metadata.generation;
    for (const source of [view, ...endings]) await recordWarnings(run, source, specChanged);
    if (specChanged) {
      await warnOfHeldDeletion(run);
      await warnOfUnservedFields(run, [...Object.keys(CLUSTER_FIELDS), ...(platform.mysql.servedFields ?? [])]);
    }
    const usual = Math.max(RECHECK_MS[verdict.state], view.minRecheckMs ?? 0);
    const asked = Math.min(...endings.map(({ recheckMs }) => recheckMs ?? Number.POSITIVE_INFINITY));
    return { recheckMs: Math.min(usual, asked), idle: isIdle(verdict) && asked > settings.idleSeconds * 1000 };
  };
}

/** A deletion raises the generation, so this runs once. */
async function warnOfHeldDeletion(run: Run<PxcCluster>): Promise<void> {
  const held = holdingFinalizers(run.object).join(", ");
  if (!held) return;
  const message = `The cluster keeps running: Refloat does not serve ${held}. Remove that from metadata.finalizers to finish the deletion; the volumes are kept.`;
  await run.event({ type: "Warning", reason: "DeletionHeld", message });
}
