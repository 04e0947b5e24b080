import { Refusal } from "../../../shared/errors.ts";
import { KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import type { Member } from "../../hosts/host.ts";
import type { PostgresTarget, TargetChange } from "../../hosts/postgres/contract.ts";
import { CONTINUE, type Outcome, wait } from "../../runtime/step.ts";
import { isShutDown } from "./gate.ts";
import type { UpgradeRun } from "./notes.ts";

export const RECHECK_MS = 250;

/** Undefined once the cluster was deleted, even if another has taken its name. */
export async function findCluster(run: UpgradeRun): Promise<PostgresTarget | undefined> {
  const { kube, hosts } = run.services;
  const { cluster: planned, pods } = run.noted("plan");
  const id = { namespace: run.object.metadata.namespace, name: planned.name };
  const cluster = pods?.sizes
    ? await hosts.postgresPods?.findStatefulSet(id, pods.connection)
    : await kube.get(postgresClusterKind, id);
  return cluster?.metadata.uid === planned.uid ? { ...cluster, connection: pods?.connection } : undefined;
}

export async function readCluster(run: UpgradeRun): Promise<PostgresTarget> {
  const cluster = await findCluster(run);
  if (cluster) return cluster;
  const { kind = postgresClusterKind.kind, name } = run.noted("plan").cluster;
  throw new Refusal("ClusterDeleted", `${kind} ${name} was deleted.`);
}

/**
 * Brings part of the cluster's spec about, with the image that goes with the version,
 * and marks the cluster so that its events wake this upgrade.
 */
export async function steerCluster(
  run: UpgradeRun,
  asked: { shutdown?: boolean; postgresVersion?: number },
): Promise<PostgresTarget> {
  const cluster = await readCluster(run);
  const { annotations } = cluster.metadata;
  const image = asked.postgresVersion ? run.noted("plan").pods?.images?.[asked.postgresVersion] : undefined;
  const spec = image === undefined ? asked : { ...asked, image };
  const done = Object.entries(spec).every(([field, value]) => (cluster.spec?.[field as "image"] ?? null) === value);
  const freed = asked.shutdown === false && annotations?.[KEEP_STOPPED] !== undefined;
  if (done && !freed && annotations?.[OPERATION] === run.reference) return cluster;
  const marks = { [OPERATION]: run.reference, ...(freed && { [KEEP_STOPPED]: null }) };
  return changeCluster(run, cluster, { annotations: marks, ...spec });
}

export function isKeptStopped(run: UpgradeRun, { metadata }: PostgresTarget): boolean {
  return metadata.annotations?.[KEEP_STOPPED] === run.reference;
}

/** Anyone may clear `spec.shutdown`, and what the old version then committed would be missing from the new one. */
export async function keepStopped(run: UpgradeRun, stopped: PostgresTarget): Promise<void> {
  await changeCluster(run, stopped, { annotations: { [KEEP_STOPPED]: run.reference } });
}

/** Has a conflict if the cluster changed after it was read. */
export async function changeCluster(
  run: UpgradeRun,
  cluster: PostgresTarget,
  change: TargetChange,
): Promise<PostgresTarget> {
  const { kube, hosts } = run.services;
  // Fences off a worker that was frozen and replaced.
  await run.patchMetadata({});
  if (cluster.statefulSets) {
    await hosts.postgresPods?.changeStatefulSet(cluster, change);
    return readCluster(run);
  }
  const { annotations, ...spec } = change;
  const metadata = { resourceVersion: cluster.metadata.resourceVersion, annotations };
  return { ...cluster, ...(await kube.patch(postgresClusterKind, cluster.metadata, { metadata, spec })) };
}

export async function untilStopped(run: UpgradeRun, cluster: PostgresTarget): Promise<Outcome> {
  const stopped = isShutDown(cluster) && (await run.services.hosts.postgres.observe(cluster)).members.length === 0;
  return stopped ? CONTINUE : wait("Stopping", `Waiting for ${cluster.metadata.name} to stop.`, RECHECK_MS);
}

/** The server on the volume that is being upgraded, if it runs or is being started. */
export async function primaryMember(run: UpgradeRun, cluster: PostgresTarget): Promise<Member | undefined> {
  const { members } = await run.services.hosts.postgres.observe(cluster);
  const primary = run.noted("plan").pods?.primary;
  return primary ? members.find(({ name }) => name === primary) : members[0];
}

/** Crunchy's record of the version that the data is at. A plain StatefulSet gets an annotation. */
export async function recordDataVersion(run: UpgradeRun): Promise<void> {
  const cluster = await readCluster(run);
  const postgresVersion = run.noted("plan").to;
  if (cluster.status?.postgresVersion === postgresVersion) return;
  const { statefulSets, connection, ...stored } = cluster;
  if (statefulSets) await changeCluster(run, cluster, { annotations: {}, postgresVersion });
  else {
    const status = { ...stored.status, postgresVersion };
    await run.services.kube.replaceStatus(postgresClusterKind, { ...stored, status });
  }
}
