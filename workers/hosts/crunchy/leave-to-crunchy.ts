import { findCondition } from "../../../shared/kube/conditions.ts";
import { recordEvent } from "../../../shared/kube/events.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import { timeOf } from "../../../shared/kube/server-clock.ts";
import type { Reconcile } from "../../../shared/queue/work-key.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { databaseHolder } from "../../runtime/database-lease.ts";
import { leaseHolder } from "../../runtime/lease-holder.ts";
import { ProgressRecord } from "../../runtime/progress-record.ts";
import type { Services } from "../../runtime/run.ts";

const CRUNCHY_LEASE = "cpk-leader-election-lease";
/** The field managers of Crunchy's two controllers. Older releases of its operator hold no Lease. */
const MANAGERS = { upgrade: "pgupgrade-controller", cluster: "postgrescluster-controller" };
/** How long its controller gets to write a new PGUpgrade's status. */
const GRACE_MS = 15_000;
const RECHECK_MS = 10_000;

/** Leaves a PGUpgrade to Crunchy's controller while that runs, since two would upgrade one folder at once. */
export function leavingToCrunchy(reconcile: Reconcile, { kube, log }: Services, homes: readonly string[]): Reconcile {
  const findOperator = leaseHolder(kube, CRUNCHY_LEASE, homes);
  return async (key) => {
    const upgrade = key.kind === pgUpgradeKind.kind ? await kube.get(pgUpgradeKind, key) : undefined;
    if (!upgrade || findCondition(upgrade.status?.conditions, "Succeeded")) return reconcile(key);
    const database = { kind: postgresClusterKind.kind, name: upgrade.spec?.postgresClusterName ?? "" };
    const record = await ProgressRecord.read(kube, key.kind, key);
    // One that Refloat has begun may have the database stopped, so it runs to its end.
    if (record.progressOf(upgrade)?.notes.plan) return reconcile(key);
    const holder = await databaseHolder(kube, key.namespace, database);
    if (holder?.kind === key.kind && holder.name === key.name) return reconcile(key);
    // The status may be Crunchy's, so an empty record keeps the progress annotation from being trusted.
    if (upgrade.status && !record.isOf(upgrade)) await record.write(upgrade);
    if (upgrade.metadata.deletionTimestamp) return reconcile(key);

    const home = await findOperator(key.namespace);
    if (home || isManagedBy(upgrade, MANAGERS.upgrade)) {
      const sign = home ? `holds the Lease ${home}/${CRUNCHY_LEASE}` : "has written this object's status";
      const message = `Crunchy's controller ${sign}, so Refloat leaves this to it. To have Refloat upgrade ${database.name}, create an Upgrade of refloat.dev with the same spec instead.`;
      await recordEvent(kube, upgrade, { type: "Normal", reason: "LeftToCrunchy", message, once: "left" }, log);
      return { recheckMs: RECHECK_MS, idle: true };
    }
    const graceMs = Date.parse(upgrade.metadata.creationTimestamp) + GRACE_MS - timeOf(kube);
    const cluster =
      graceMs > 0 && database.name ? await kube.get(postgresClusterKind, { ...key, ...database }) : undefined;
    return cluster && isManagedBy(cluster, MANAGERS.cluster) ? { recheckMs: graceMs } : reconcile(key);
  };
}

function isManagedBy({ metadata }: KubeObject, name: string): boolean {
  const { managedFields = [] } = metadata as { managedFields?: { manager?: string }[] };
  return managedFields.some(({ manager }) => manager === name);
}
