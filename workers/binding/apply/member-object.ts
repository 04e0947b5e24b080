import { Refusal } from "../../../shared/errors.ts";
import {
  isConflict,
  type Kind,
  type KubeClient,
  KubeError,
  type KubeObject,
} from "../../../shared/kube/kube-client.ts";
import { namespaceKind } from "../../../shared/resources/core.ts";
import { postgresClusterKind } from "../../../shared/resources/postgres-cluster.ts";
import { isAmong, isDatabase } from "../kinds.ts";
import { deletesData, type Manifest } from "../manifest.ts";
import { namespacedKind } from "../template.ts";
import { isOurs, planApply, refuseWhileBusy } from "./plan-apply.ts";

/** Brings the manifest about in the member. There is no object if it is an operation that has been deleted there. */
export async function applyObject(
  member: KubeClient,
  manifest: Manifest,
  wasApplied: boolean,
): Promise<{ kind: Kind; live?: KubeObject }> {
  const kind = await namespacedKind(member, manifest, "The member");
  const live = await member.get(kind, manifest.metadata);
  const wanted = planApply(manifest, live, wasApplied);
  if (!wanted) return { kind, live };
  const object = { ...wanted, metadata: { ...wanted.metadata, resourceVersion: live?.metadata.resourceVersion } };
  try {
    return { kind, live: await member.apply(kind, object) };
  } catch (error) {
    if (live || !(error instanceof KubeError && error.status === 404)) throw error;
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
  if (live.metadata.deletionTimestamp) return false;
  refuseWhileBusy(live);
  if (isAmong(manifest, [postgresClusterKind])) {
    // It owns its claims, which would go with it.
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
