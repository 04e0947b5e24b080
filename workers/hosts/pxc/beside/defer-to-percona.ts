import { createHash } from "node:crypto";
import { recordEvent } from "../../../../shared/kube/events.ts";
import type { Kind, KubeClient, KubeObject } from "../../../../shared/kube/kube-client.ts";
import type { QueueName, Reconcile, RunResult, WorkKey } from "../../../../shared/queue/work-key.ts";
import { ADOPT } from "../../../../shared/resources/annotations.ts";
import { pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { databaseNamedBy, OPERATION_KINDS } from "../../../../shared/resources/operations/operation-kinds.ts";
import { pxcRestoreKind } from "../../../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { isUnderWay } from "../../../runtime/database-lease.ts";
import type { FindOperator } from "../../../runtime/lease-holder.ts";
import { recordedProgress } from "../../../runtime/progress-record.ts";
import type { Services, Wiring } from "../../../runtime/run.ts";
import type { FindForeignMembers } from "./foreign-members.ts";
import { handsOff } from "./hands-off.ts";
import { PERCONA_LEASE } from "./percona-lease.ts";

type Theirs = KubeObject & { status?: { state?: string } };

const OWNED_KINDS: Partial<Record<QueueName, Kind<Theirs>>> = {
  cluster: pxcClusterKind,
  backup: pxcBackupKind,
  restore: pxcRestoreKind,
};
const PERCONA_KINDS = [pxcClusterKind.kind, pxcBackupKind.kind, pxcRestoreKind.kind];
/** The operator's Lease expires without an event, so it is polled. */
const RECHECK_MS = 10_000;

/** Wraps a workflow to leave Percona's objects to its operator, while that runs or has made the members. */
export function deferringToPercona(
  queue: QueueName,
  workflow: (services: Services, wiring: Wiring) => Reconcile,
  context: { services: Services; wiring: Wiring; findOperator: FindOperator; findForeignMembers: FindForeignMembers },
): Reconcile {
  const { services, wiring, findOperator, findForeignMembers } = context;
  const alone = workflow(services, wiring);
  const settings = { ...wiring.settings, disabledKinds: [...wiring.settings.disabledKinds, ...PERCONA_KINDS] };
  const besideOperator = { archives: !wiring.settings.disabledKinds.includes(pxcClusterKind.kind) };
  const beside = workflow({ ...services, kube: handsOff(services.kube), besideOperator }, { ...wiring, settings });
  const owned = OWNED_KINDS[queue];

  /** Why a key's cluster is another controller's, if it is. */
  async function whyTheirs(key: WorkKey): Promise<string | undefined> {
    const home = await findOperator(key.namespace);
    if (home && (await isOfStatefulSet(services.kube, key))) return undefined;
    if (home)
      return `Percona's operator holds the Lease ${home}/${PERCONA_LEASE}, so Refloat leaves this object to it.`;
    const members = await findForeignMembers(key);
    const mend = `To take the cluster over, with one restart, set its annotation ${ADOPT} to "true".`;
    return members && `StatefulSet ${members} was not made by Refloat, which leaves this object alone. ${mend}`;
  }

  return async (key) => {
    const why = await whyTheirs(key);
    if (owned?.kind === key.kind) {
      const left = (why || owned !== pxcClusterKind) && (await leave(services, owned, key, why));
      return left || alone(key);
    }
    if (!why) return alone(key);
    const result = await beside(key);
    // The cluster's schedules and archiver become Refloat's when the operator has gone and the cluster is adopted.
    const awaitsLapse = result.recheckMs === undefined && key.kind === pxcClusterKind.kind;
    return awaitsLapse && (await services.kube.get(pxcClusterKind, key))
      ? { recheckMs: RECHECK_MS, idle: true }
      : result;
  };
}

async function isOfStatefulSet(kube: KubeClient, key: WorkKey): Promise<boolean> {
  const kind = OPERATION_KINDS.find((candidate) => candidate.kind === key.kind);
  const operation = kind && (await kube.get(kind, key));
  return (operation ? databaseNamedBy(operation) : key)?.kind === statefulSetKind.kind;
}

/** Leaves an object to Percona's operator. Undefined if the object is Refloat's to serve. */
async function leave(
  { kube, log }: Services,
  kind: Kind<Theirs>,
  key: WorkKey,
  why: string | undefined,
): Promise<RunResult | undefined> {
  const object = await kube.get(kind, key);
  // An operation that Refloat has begun may have a database stopped, so it runs to its end.
  if (!object || (isUnderWay(object) && (await recordedProgress(kube, object)))) return undefined;
  const state = object.status?.state;
  const hasEnded = kind !== pxcClusterKind && (state === "Succeeded" || state === "Failed");
  if (why) {
    if (hasEnded && !object.metadata.deletionTimestamp) return {};
    const once = `left-${createHash("sha256").update(why).digest("hex").slice(0, 8)}`;
    await recordEvent(kube, object, { type: "Normal", reason: "LeftToPercona", message: why, once }, log);
    return { recheckMs: RECHECK_MS, idle: true };
  }
  if (hasEnded || !state || (await recordedProgress(kube, object))) return undefined;
  // Starting the operation again could restore over a database that has been in use since.
  const message = `Percona's operator left this in the state "${state}", and Refloat does not take it up. Delete it, and create it again.`;
  await recordEvent(kube, object, { type: "Warning", reason: "Abandoned", message, once: "abandoned" }, log);
  return {};
}
