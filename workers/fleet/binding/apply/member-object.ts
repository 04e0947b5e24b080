import { Refusal } from "../../../../shared/errors.ts";
import {
  isConflict,
  isNotFound,
  type Kind,
  type KubeClient,
  type KubeObject,
} from "../../../../shared/kube/kube-client.ts";
import { namespaceKind } from "../../../../shared/resources/core.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { fullName, isAmong, isDatabase } from "../kinds.ts";
import { namespacedKind } from "../template.ts";
import { deletesData, type Manifest } from "../works/manifest.ts";
import { isOurs, planApply, refuseWhileBusy } from "./plan-apply.ts";

/** Brings the manifest about in the member. There is no object if it is an operation that has been deleted there. */
export async function applyObject(
  member: KubeClient,
  manifest: Manifest,
  wasApplied: boolean,
  admit?: (live: KubeObject) => void,
): Promise<{ kind: Kind; live?: KubeObject }> {
  const kind = await namespacedKind(member, manifest, "The member");
  const live = await member.get(kind, manifest.metadata);
  if (live) admit?.(live);
  const wanted = planApply(manifest, live, wasApplied);
  if (!wanted) return { kind, live };
  const object = { ...wanted, metadata: { ...wanted.metadata, resourceVersion: live?.metadata.resourceVersion } };
  try {
    return { kind, live: await member.apply(kind, object) };
  } catch (error) {
    if (live || !isNotFound(error)) throw error;
    await member.create(namespaceKind, { metadata: { name: manifest.metadata.namespace } }).catch((cause) => {
      if (!isConflict(cause)) throw cause;
    });
    return { kind, live: await member.apply(kind, object) };
  }
}

/** Returns whether nothing is left to wait for. A database's data always stays. */
export async function withdrawObject(member: KubeClient, manifest: Manifest): Promise<boolean> {
  const kind = await namespacedKind(member, manifest, "The member").catch((error) => {
    if (!(error instanceof Refusal)) throw error;
  });
  let live = kind && (await member.get(kind, manifest.metadata));
  if (!kind || !live || !isOurs(live, manifest)) return true;
  if (fullName(manifest) === "PersistentVolumeClaim") return true;
  if (live.metadata.deletionTimestamp) return false;
  refuseWhileBusy(live);
  if (fullName(manifest) === "StatefulSet.apps" && !(await retainsClaims(member, kind, live))) return false;
  if (isAmong(manifest, [postgresClusterKind])) {
    // The cluster is shut down and not deleted, since its claims would be deleted with it.
    await applyObject(member, { ...manifest, spec: { ...manifest.spec, shutdown: true } }, true);
    return true;
  }
  const { finalizers = [], resourceVersion } = live.metadata;
  if (isDatabase(manifest) && finalizers.some(deletesData)) {
    const metadata = { resourceVersion, finalizers: finalizers.filter((name) => !deletesData(name)) };
    live = await member.patch(kind, live.metadata, { metadata });
  }
  const preconditions = { uid: live.metadata.uid, resourceVersion: live.metadata.resourceVersion };
  await member.delete(kind, live.metadata, { preconditions, propagationPolicy: "Background" });
  return (await member.get(kind, manifest.metadata)) === undefined;
}

/** Whether a StatefulSet keeps its claims. Its controller must have seen the policy, since it frees the claims. */
async function retainsClaims(member: KubeClient, kind: Kind, live: KubeObject): Promise<boolean> {
  const { metadata, spec, status } = live as StatefulSet;
  if (spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted !== "Delete")
    return (status?.observedGeneration ?? metadata.generation) === metadata.generation;
  await member.patch(kind, metadata, { spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted: "Retain" } } });
  return false;
}
