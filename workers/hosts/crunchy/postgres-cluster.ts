import { getDatabase, isBackedUp } from "../../../shared/database/kinds.ts";
import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { findCondition, withCondition } from "../../../shared/kube/conditions.ts";
import type { Reconcile } from "../../../shared/queue/work-key.ts";
import {
  type PostgresCluster,
  type PostgresClusterStatus,
  postgresClusterKind,
} from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { Run, type Services } from "../../runtime/run.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import {
  describe,
  ensureOrObserve,
  isIdle,
  RECHECK_MS,
  RELEASE_RECHECK_MS,
  recordWarnings,
  transitionEvent,
  type Verdict,
} from "../cluster-state.ts";
import type { MembersView } from "../host.ts";
import { fillSecret, newPassword } from "../password-secret.ts";
import { recordTimeline } from "../record-timeline.ts";

const SERVED_FIELDS = [
  "postgresVersion",
  "shutdown",
  "instances.name",
  "instances.replicas",
  // Nothing here drops a slot.
  "patroni.dynamicConfiguration.ignore_slots",
];

/** Stands in for Crunchy's operator on a platform that has none. */
export function postgresCluster(services: Services): Reconcile {
  const { kube } = services;
  const servers = services.hosts.crunchyStandIn;
  return async (key) => {
    if (!servers) return {};
    const cluster = await kube.get(postgresClusterKind, key);
    if (!cluster || cluster.metadata.deletionTimestamp) {
      return (await servers.release(key)) ? {} : { recheckMs: RELEASE_RECHECK_MS };
    }

    const { view, verdict } = await ensureOrObserve(
      async () => {
        await fillSecret(
          kube,
          { namespace: key.namespace, name: postgresSecretName(cluster) },
          { user: "postgres", password: newPassword() },
        );
        return servers.ensure(cluster);
      },
      () => servers.observe(cluster),
    );

    const run = new Run(services, postgresClusterKind, cluster);
    const database = await getDatabase(kube, key);
    if (database && isBackedUp(database)) await recordTimeline(run, view);
    await run.setStatus(postgresStatus(cluster, view, verdict));
    if (findCondition(cluster.status?.conditions, "Ready")?.reason !== verdict.reason)
      await run.event(transitionEvent(verdict));
    const specChanged = cluster.status?.observedGeneration !== cluster.metadata.generation;
    await recordWarnings(run, view, specChanged);
    if (specChanged) await warnOfUnservedFields(run, SERVED_FIELDS);
    return { recheckMs: RECHECK_MS[verdict.state], idle: isIdle(verdict) };
  };
}

/** Crunchy's status, and a Ready condition. `postgresVersion` is the upgrade's to write. */
function postgresStatus(
  { metadata, spec, status }: PostgresCluster,
  { members }: MembersView,
  verdict: Verdict,
): PostgresClusterStatus {
  const setName = spec?.instances?.[0]?.name || "00";
  const replicas = members.length;
  return {
    ...status,
    observedGeneration: metadata.generation,
    instances: [
      {
        name: setName,
        replicas,
        readyReplicas: members.filter((member) => member.ready).length,
        updatedReplicas: replicas,
      },
    ],
    startupInstance: members[0]?.name ?? status?.startupInstance,
    startupInstanceSet: setName,
    conditions: withCondition(status?.conditions, {
      type: "Ready",
      status: verdict.state === "ready" ? "True" : "False",
      reason: verdict.reason,
      message: describe(verdict),
      observedGeneration: metadata.generation,
    }),
  };
}
