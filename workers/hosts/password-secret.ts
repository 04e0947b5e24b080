import { randomBytes } from "node:crypto";
import { SYSTEM_USERS, usersSecretName } from "../../shared/engines/mysql/system-users.ts";
import type { KubeClient, ObjectName } from "../../shared/kube/kube-client.ts";
import { secretKind } from "../../shared/resources/core.ts";
import type { PxcCluster } from "../../shared/resources/percona/pxc-cluster.ts";
import { internalSecretName } from "./pxc/objects/names.ts";

/** A random password in hexadecimal, so that it is safe in a URL, an option file and a command line. */
export function newPassword(): string {
  return randomBytes(16).toString("hex");
}

/**
 * Gives a Secret each of these keys that it lacks, and creates it if need be.
 * The Secret has no owner: a deleted cluster's data is kept, and so are its passwords.
 */
export async function fillSecret(
  kube: KubeClient,
  { namespace, name }: ObjectName,
  values: Record<string, string>,
): Promise<void> {
  const secret = await kube.get(secretKind, { namespace, name });
  const missing = Object.entries(values).filter(([key]) => !secret?.data?.[key]);
  if (missing.length === 0) return;
  const data = Object.fromEntries(missing.map(([key, value]) => [key, Buffer.from(value).toString("base64")]));
  if (!secret) await kube.create(secretKind, { metadata: { namespace, name }, type: "Opaque", data });
  else
    await kube.patch(secretKind, secret.metadata, {
      metadata: { resourceVersion: secret.metadata.resourceVersion },
      data,
    });
}

/** Fills the users Secret. A password in effect is put back, since a new one would lock its clients out. */
export async function fillUsersSecret(kube: KubeClient, cluster: PxcCluster): Promise<void> {
  const { namespace, name } = cluster.metadata;
  const id = { namespace, name: usersSecretName(cluster) };
  const users = await kube.get(secretKind, id);
  if (SYSTEM_USERS.every((user) => users?.data?.[user])) return;
  const internal = await kube.get(secretKind, { namespace, name: internalSecretName(name) });
  const inEffect = (user: string): string => Buffer.from(internal?.data?.[user] ?? "", "base64").toString();
  await fillSecret(kube, id, Object.fromEntries(SYSTEM_USERS.map((user) => [user, inEffect(user) || newPassword()])));
}
