import { createHash } from "node:crypto";
import { messageOf } from "../../shared/errors.ts";
import type { KubeClient, KubeObject, ObjectName } from "../../shared/kube/kube-client.ts";
import { CLEANUP_FINALIZER, HOLDER } from "../../shared/resources/annotations.ts";
import { type Lease, leaseKind, leaseTime } from "../../shared/resources/core.ts";
import { OPERATION_KINDS, parseReference, twinsOf } from "../../shared/resources/operations/operation-kinds.ts";
import { type PxcCluster, pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { CONTINUE, type OperationRun, type Outcome, wait } from "./step.ts";

/** A database, or an operation, in the namespace at hand. */
interface Named {
  kind: string;
  name: string;
}

const RECHECK_MS = 1000;

/**
 * Takes the database for this operation alone. The Lease never expires: an operation that has stopped
 * a database must keep it however long its workers are away. `isRival` picks the other unfinished
 * operations on this database, of which the older go first.
 */
export async function claimDatabase<T extends KubeObject, Notes>(
  run: OperationRun<T, Notes>,
  target: Named,
  isRival: (other: T) => boolean,
): Promise<Outcome> {
  const { kube } = run.services;
  const { namespace, name, uid } = run.object.metadata;
  const id = leaseName(namespace, target);
  const lease = await kube.get(leaseKind, id);
  if (lease?.spec?.holderIdentity === uid) return CONTINUE;
  const holder = await liveHolder(kube, lease);
  if (holder) return waitFor(holder, `which holds ${target.name}`);

  const others = (await listTwins(run)).filter(({ metadata }) => !metadata.deletionTimestamp);
  const [first] = others.filter((other) => byCreation(other, run.object) < 0 && isRival(other)).sort(byCreation);
  if (first)
    return waitFor({ kind: first.kind, name: first.metadata.name }, `which is ahead in line for ${target.name}`);

  await take(kube, id, lease, { identity: uid, reference: `${run.kind.kind}/${name}` });
  return CONTINUE;
}

/** Takes the Lease for one of the cluster's own capabilities. Undefined once held, else a message naming the holder. */
export async function claimForCluster(
  kube: KubeClient,
  { kind, metadata }: PxcCluster,
  capability: string,
): Promise<string | undefined> {
  const { namespace, name, uid } = metadata;
  const id = leaseName(namespace, { kind, name });
  const identity = `${uid}/${capability}`;
  const lease = await kube.get(leaseKind, id);
  if (lease?.spec?.holderIdentity === identity) return undefined;
  const sibling = capabilityOf(lease, uid);
  if (sibling) return `Waiting for the cluster's ${sibling} to end.`;
  const holder = await liveHolder(kube, lease);
  if (holder) return `Waiting for ${holder.kind} ${holder.name}, which holds ${name}.`;
  await take(kube, id, lease, { identity, reference: `${kind}/${name}` });
  return undefined;
}

/** The capability of this cluster that holds its Lease, if one does. */
export async function clusterClaim(kube: KubeClient, { kind, metadata }: PxcCluster): Promise<string | undefined> {
  const lease = await kube.get(leaseKind, leaseName(metadata.namespace, { kind, name: metadata.name }));
  return capabilityOf(lease, metadata.uid);
}

export async function releaseForCluster(
  kube: KubeClient,
  { kind, metadata }: PxcCluster,
  capability: string,
): Promise<void> {
  const lease = await kube.get(leaseKind, leaseName(metadata.namespace, { kind, name: metadata.name }));
  if (lease && capabilityOf(lease, metadata.uid) === capability) await drop(kube, lease);
}

function capabilityOf(lease: Lease | undefined, clusterUid: string): string | undefined {
  const [uid, capability] = lease?.spec?.holderIdentity?.split("/") ?? [];
  return uid === clusterUid ? capability : undefined;
}

/** If two workers take the Lease at once, one gets a conflict and runs again. */
async function take(
  kube: KubeClient,
  id: ObjectName,
  lease: Lease | undefined,
  holder: { identity: string; reference: string },
): Promise<void> {
  const annotations = { [HOLDER]: holder.reference };
  const spec = { holderIdentity: holder.identity, acquireTime: leaseTime(new Date()) };
  if (lease) {
    await kube.patch(leaseKind, id, {
      metadata: { annotations, resourceVersion: lease.metadata.resourceVersion },
      spec,
    });
  } else {
    await kube.create(leaseKind, { metadata: { ...id, annotations }, spec });
  }
}

function drop(kube: KubeClient, { metadata }: Lease): Promise<void> {
  const preconditions = { uid: metadata.uid, resourceVersion: metadata.resourceVersion };
  return kube.delete(leaseKind, metadata, { preconditions });
}

/** Leaves alone a Lease that another operation holds. */
export async function releaseDatabase<T extends KubeObject, Notes>(
  run: OperationRun<T, Notes>,
  target: Named,
): Promise<void> {
  const { kube, log } = run.services;
  const { namespace, uid } = run.object.metadata;
  const lease = await kube.get(leaseKind, leaseName(namespace, target));
  if (lease?.spec?.holderIdentity !== uid) return;
  await drop(kube, lease);
  try {
    const unfinished = (await listTwins(run)).filter(isUnderWay);
    for (const { kind, metadata } of unfinished.filter((other) => other.metadata.uid !== uid)) {
      await run.services.enqueue({ queue: run.queue, key: { kind, namespace, name: metadata.name } });
    }
  } catch (error) {
    log.debug(`Cannot wake the operations that wait for ${target.name}; they will look again: ${messageOf(error)}`);
  }
}

/** The operation that holds the database now, if any does. */
export async function databaseHolder(kube: KubeClient, namespace: string, target: Named): Promise<Named | undefined> {
  return liveHolder(kube, await kube.get(leaseKind, leaseName(namespace, target)));
}

async function liveHolder(kube: KubeClient, lease: Lease | undefined): Promise<Named | undefined> {
  const uid = lease?.spec?.holderIdentity;
  if (!lease || !uid) return undefined;
  const { namespace, name, annotations } = lease.metadata;
  const holder = parseReference(annotations?.[HOLDER]);
  if (holder?.kind === pxcClusterKind.kind) {
    const cluster = await kube.get(pxcClusterKind, { namespace, name: holder.name });
    return cluster && capabilityOf(lease, cluster.metadata.uid) ? holder : undefined;
  }
  const kind = OPERATION_KINDS.find((candidate) => candidate.kind === holder?.kind);
  // A holder that cannot be looked up cannot be shown to have ended.
  if (!holder || !kind) return holder ?? { kind: leaseKind.kind, name };
  const operation = await kube.get(kind, { namespace, name: holder.name });
  return operation?.metadata.uid === uid && isUnderWay(operation) ? holder : undefined;
}

async function listTwins<T extends KubeObject, Notes>({
  kind,
  object,
  services,
}: OperationRun<T, Notes>): Promise<T[]> {
  const { namespace } = object.metadata;
  return (await Promise.all(twinsOf(kind).map((twin) => services.kube.list(twin, { namespace })))).flat();
}

export function isUnderWay({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(CLEANUP_FINALIZER) ?? false;
}

/** Creation times have whole seconds. Within one, names decide, with `r-2` before `r-10`. */
export function byCreation({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number {
  return (
    Date.parse(a.creationTimestamp) - Date.parse(b.creationTimestamp) ||
    a.name.localeCompare(b.name, "en", { numeric: true }) ||
    a.uid.localeCompare(b.uid, "en")
  );
}

function waitFor({ kind, name }: Named, why: string): Outcome {
  return wait("WaitingForDatabase", `Waiting for ${kind} ${name}, ${why}.`, RECHECK_MS);
}

function leaseName(namespace: string, { kind, name }: Named): ObjectName {
  const plain = `refloat-${kind.toLowerCase()}-${name}`;
  if (plain.length <= 253) return { namespace, name: plain };
  return { namespace, name: `refloat-${createHash("sha256").update(plain).digest("hex")}` };
}
