import { recordEvent } from "../../shared/kube/events.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import type { QueueName, Reconcile, RunResult, WorkKey } from "../../shared/queue/work-key.ts";
import { CLEANUP_FINALIZER } from "../../shared/resources/annotations.ts";
import { readProgress } from "../../shared/resources/progress.ts";
import { pxcBackupKind } from "../../shared/resources/pxc-backup.ts";
import { pxcClusterKind } from "../../shared/resources/pxc-cluster.ts";
import { pxcRestoreKind } from "../../shared/resources/pxc-restore.ts";
import type { Services, Wiring } from "../workflow/run.ts";
import { handsOff } from "./hands-off.ts";
import type { FindOperator } from "./lease-holder.ts";
import { PERCONA_LEASE } from "./percona-lease.ts";

type Theirs = KubeObject & { status?: { state?: string } };

const OWNED_KINDS: Partial<Record<QueueName, Kind<Theirs>>> = {
  cluster: pxcClusterKind,
  backup: pxcBackupKind,
  restore: pxcRestoreKind,
};
const PERCONA_KINDS = [pxcClusterKind.kind, pxcBackupKind.kind, pxcRestoreKind.kind];
/** The Lease's lapse is no event. */
const RECHECK_MS = 10_000;

/** A workflow that leaves Percona's objects to its operator while that runs, and goes on serving Refloat's own. */
export function givingWay(
  queue: QueueName,
  workflow: (services: Services, wiring: Wiring) => Reconcile,
  context: { services: Services; wiring: Wiring; findOperator: FindOperator },
): Reconcile {
  const { services, wiring, findOperator } = context;
  const alone = workflow(services, wiring);
  const settings = { ...wiring.settings, disabledKinds: [...wiring.settings.disabledKinds, ...PERCONA_KINDS] };
  const beside = workflow({ ...services, kube: handsOff(services.kube), besidePercona: true }, { ...wiring, settings });
  const owned = OWNED_KINDS[queue];

  return async (key) => {
    const home = await findOperator(key.namespace);
    if (owned?.kind === key.kind) {
      const left = (home || owned !== pxcClusterKind) && (await leave(services, owned, key, home));
      return left || alone(key);
    }
    if (!home) return alone(key);
    const result = await beside(key);
    // Its schedules and its archiver become Refloat's when the operator goes.
    const awaitsLapse = result.recheckMs === undefined && key.kind === pxcClusterKind.kind;
    return awaitsLapse && (await services.kube.get(pxcClusterKind, key))
      ? { recheckMs: RECHECK_MS, idle: true }
      : result;
  };
}

/** Undefined if the object is Refloat's to serve. */
async function leave(
  { kube, log }: Services,
  kind: Kind<Theirs>,
  key: WorkKey,
  home: string | undefined,
): Promise<RunResult | undefined> {
  const object = await kube.get(kind, key);
  // An operation that Refloat has begun may have a database stopped, so it runs to its end.
  if (!object || object.metadata.finalizers?.includes(CLEANUP_FINALIZER)) return undefined;
  const state = object.status?.state;
  const hasEnded = kind !== pxcClusterKind && (state === "Succeeded" || state === "Failed");
  if (home) {
    if (hasEnded && !object.metadata.deletionTimestamp) return {};
    const message = `Percona's operator holds the Lease ${home}/${PERCONA_LEASE}, so Refloat leaves this object to it.`;
    await recordEvent(kube, object, { type: "Normal", reason: "LeftToPercona", message, once: "left" }, log);
    return { recheckMs: RECHECK_MS, idle: true };
  }
  if (hasEnded || !state || readProgress(object)) return undefined;
  // Starting it again could restore over a database that has been in use since.
  const message = `Percona's operator left this in the state "${state}", and Refloat does not take it up. Delete it, and create it again.`;
  await recordEvent(kube, object, { type: "Warning", reason: "Abandoned", message, once: "abandoned" }, log);
  return {};
}
