import { setTimeout as sleep } from "node:timers/promises";
import { namedDatabase } from "../../../shared/database/kinds.ts";
import { listBackups } from "../../../shared/database/operations/backups.ts";
import { listRestores } from "../../../shared/database/operations/restores.ts";
import { messageOf } from "../../../shared/errors.ts";
import type { Kind, KubeClient, KubeObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { claimKind, leaseKind, namespaceKind, secretKind } from "../../../shared/resources/core.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { type ConfigMap, configMapKind, podKind } from "../../../shared/resources/workloads.ts";
import { certificateKind, issuerKind } from "../../../workers/hosts/pxc/tls/cert-manager.ts";
import { POLL_MS } from "../commands/run-operation.ts";
import { type Finding, failed, ok } from "../doctor/check.ts";
import { type Copy, passingFault } from "./copy.ts";
import { erasersFor } from "./erase-stored.ts";
import { unlessForbidden, volumeKind } from "./volumes.ts";

/** What the cluster does not own, and so would outlive it. Certificates come first, or their Secrets would be made again. */
const UNOWNED: Kind[] = [
  backupPolicyKind,
  certificateKind,
  issuerKind,
  secretKind,
  configMapKind,
  leaseKind,
  // The eraser's pod lingers for a moment after its Job.
  podKind,
  claimKind,
];

/** After this long the finalizers are taken off, since no worker may be there to serve them. */
const WORKER_MS = 90_000;
const PATIENCE_MS = 180_000;
const VOLUME_MS = 60_000;

/** Removes all that the selftest made. Each part is tried whatever became of the others, and no signal stops it. */
export async function removeCopy(copy: Copy): Promise<Finding> {
  const { plan } = copy;
  const { kube, say } = copy.services;
  const faults: string[] = [];
  const attempt = <T>(what: string, remove: () => Promise<T>): Promise<T | undefined> => {
    say(`Removing ${what}.`);
    return remove().catch(
      (error) => void faults.push(`Cannot remove ${what}: ${messageOf(error).replace(/\.$/, "")}.`),
    );
  };

  // The volumes come first, since the claims that name them go with the cluster.
  const volumes = await attempt("the volumes", () => releaseVolumes(kube, plan.id));
  await attempt(`cluster ${plan.id.name}`, () => deleteCluster(copy));
  for (const { place, erase } of erasersFor(copy)) await attempt(place, erase);
  await attempt("its Secrets and claims", () => deleteRemains(copy));
  if (plan.refuge) {
    const id = { namespace: "", name: plan.id.namespace };
    await attempt(`namespace ${id.name}`, async () => {
      await kube.delete(namespaceKind, id);
      await untilGone(async () => [await kube.get(namespaceKind, id)]);
    });
  }
  if (volumes?.length)
    await attempt("the volumes", () =>
      untilGone(() => Promise.all(volumes.map((id) => kube.get(volumeKind, id))), VOLUME_MS),
    );
  return faults.length > 0
    ? failed(faults.join(" "))
    : ok("The cluster is gone, with its volumes, Secrets and stored data.");
}

/** The copy's name has 8 random digits, so only what was made for it holds that name. */
async function listOwn(kube: KubeClient, kind: Kind, { namespace, name }: ObjectName): Promise<KubeObject[]> {
  // The ConfigMap with an operation's progress names that only in its data.
  const nameOf = ({ metadata, data }: ConfigMap): string =>
    (metadata.name.startsWith("refloat-progress-") && data?.operation) || metadata.name;
  return (await kube.list(kind, { namespace })).filter((object) => nameOf(object).includes(name));
}

/** The volumes of the copy's claims. One that was made for its claim goes with it, even if its class would retain it. */
async function releaseVolumes(kube: KubeClient, copy: ObjectName): Promise<ObjectName[]> {
  const volumes: ObjectName[] = [];
  for (const claim of (await listOwn(kube, claimKind, copy)) as (KubeObject & { spec: { volumeName?: string } })[]) {
    const id = { namespace: "", name: claim.spec.volumeName ?? "" };
    // Someone with rights in one namespace sees no volume, and leaves them to their storage class.
    const volume = await unlessForbidden(kube.get(volumeKind, id));
    if (!volume) continue;
    volumes.push(id);
    const isMadeForIt = id.name.endsWith(claim.metadata.uid);
    if (isMadeForIt && volume.spec.persistentVolumeReclaimPolicy === "Retain")
      await kube.patch(volumeKind, id, { spec: { persistentVolumeReclaimPolicy: "Delete" } });
  }
  return volumes;
}

/** Deletes the copy, and returns once nothing runs that could still write to a storage. */
async function deleteCluster({ plan: { id, onKubernetes }, services: { kube, platform, hosts } }: Copy): Promise<void> {
  const forceAt = Date.now() + WORKER_MS;
  const owners = new Set<string>();
  await untilGone(async () => {
    // A restore that is ending adds a safety backup, so the operations are listed each time.
    const cluster = await kube.get(pxcClusterKind, id);
    const objects = [
      ...(await listRestores(kube, namedDatabase(id))),
      ...(await listBackups(kube, namedDatabase(id))),
      ...(cluster ? [cluster] : []),
    ];
    for (const { kind: kindName, metadata } of objects) {
      const kind = OPERATION_KINDS.find((one) => one.kind === kindName) ?? pxcClusterKind;
      owners.add(metadata.uid);
      if (!metadata.deletionTimestamp) await kube.delete(kind, metadata);
      else if (Date.now() > forceAt)
        await kube.patch(kind, metadata, { metadata: { finalizers: null } }).catch(() => {});
    }
    return objects;
  }, WORKER_MS + PATIENCE_MS);
  await untilGone(async () => {
    const tasks = [...owners].map((uid) => platform.tasks.removeAll(id.namespace, uid));
    const stopped = await Promise.all([platform.archivers.remove(id), hosts.pxc.release(id), ...tasks]);
    const pods = onKubernetes ? await listOwn(kube, podKind, id) : [];
    return pods.length > 0 || stopped.every(Boolean) ? pods : [{ kind: "A process of", metadata: id }];
  });
}

async function deleteRemains({ plan: { id, refuge }, services: { kube, hosts } }: Copy): Promise<void> {
  await hosts.pxc.deleteData?.(id, DeletionProof.worthless(false));
  if (refuge) return;
  await untilGone(async () => {
    const left: KubeObject[] = [];
    for (const kind of UNOWNED) {
      const isOptional = kind === certificateKind || kind === issuerKind;
      const listing = listOwn(kube, kind, id);
      const objects = (await (isOptional ? unlessForbidden(listing) : listing)) ?? [];
      for (const { metadata } of objects) await kube.delete(kind, metadata);
      left.push(...objects);
    }
    return left;
  });
}

type Named = { kind: string; metadata: { name: string } };

async function untilGone(look: () => Promise<(Named | undefined)[]>, patienceMs = PATIENCE_MS): Promise<void> {
  for (const deadline = Date.now() + patienceMs; ; await sleep(POLL_MS)) {
    const left = await look().then(
      (found) => found.flatMap((one) => (one ? [`${one.kind} ${one.metadata.name} is still there`] : [])).join(", "),
      (error: unknown) => passingFault(error).waiting,
    );
    if (!left) return;
    if (Date.now() > deadline) throw new Error(left);
  }
}
