import { SYSTEM_USERS, usersSecretName } from "../../../../shared/engines/mysql/system-users.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { internalSecretName } from "../objects/names.ts";
import { ownedBy } from "./cluster-objects.ts";

/** Gives the Secret with the passwords in effect those that it lacks. Only a rotation changes one. */
export async function ensureInternalSecret(kube: KubeClient, cluster: PxcCluster): Promise<void> {
  const metadata = ownedBy(cluster, internalSecretName(cluster.metadata.name));
  const internal = await kube.get(secretKind, metadata);
  const missing = SYSTEM_USERS.filter((user) => !internal?.data?.[user]);
  if (missing.length === 0) return;
  const users = await kube.get(secretKind, { namespace: metadata.namespace, name: usersSecretName(cluster) });
  if (!users) throw new Error(`Secret ${usersSecretName(cluster)} has just been deleted`);
  const data = Object.fromEntries(missing.map((user) => [user, users.data?.[user]]));
  if (internal) await kube.patch(secretKind, metadata, { data });
  else await kube.create(secretKind, { metadata, type: "Opaque", data });
}
