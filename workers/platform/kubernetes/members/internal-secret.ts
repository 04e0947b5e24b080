import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/pxc-cluster.ts";
import { SYSTEM_USERS, usersSecretName } from "../../../cluster/users.ts";
import type { MembersWarning } from "../../platform.ts";
import { internalSecretName } from "../names.ts";
import { ownedBy } from "./cluster-objects.ts";

/**
 * Keeps the Secret whose passwords every member applies when it starts.
 * It takes changed ones from the users Secret only if `mayChange`, which no running member may see.
 */
export async function ensureInternalSecret(
  kube: KubeClient,
  cluster: PxcCluster,
  mayChange = false,
): Promise<MembersWarning[]> {
  const metadata = ownedBy(cluster, internalSecretName(cluster.metadata.name));
  const users = await kube.get(secretKind, { namespace: metadata.namespace, name: usersSecretName(cluster) });
  if (!users) throw new Error(`Secret ${usersSecretName(cluster)} has just been deleted`);
  const internal = await kube.get(secretKind, metadata);

  const differing = SYSTEM_USERS.filter((user) => users.data?.[user] !== internal?.data?.[user]);
  const taken = differing.filter((user) => mayChange || !internal?.data?.[user]);
  const data = Object.fromEntries(taken.map((user) => [user, users.data?.[user]]));
  if (!internal) await kube.create(secretKind, { metadata, type: "Opaque", data });
  else if (taken.length > 0) await kube.patch(secretKind, metadata, { data });

  const left = differing.filter((user) => !taken.includes(user));
  if (left.length === 0) return [];
  const message = `Secret ${users.metadata.name} has new passwords for ${left.join(", ")}, and Refloat does not rotate passwords yet. Those in Secret ${metadata.name} stay in effect until the next restore.`;
  return [{ reason: "PasswordsNotRotated", message, once: `passwords-${users.metadata.resourceVersion}` }];
}
