import { Refusal } from "../errors.ts";
import { type Secret, secretKind } from "../resources/core.ts";
import { lendsIdentityTo } from "../storage/own-identity.ts";
import type { KubeClient } from "./kube-client.ts";
import type { ReadSecret } from "./secret-ref.ts";
import { sharing } from "./shared-reads.ts";

/**
 * Reads from one namespace only, and afresh each time, so a changed Secret takes effect at once.
 * Keys that are asked for together come from one version of their Secret.
 */
export function secretReader(kube: KubeClient, namespace: string): ReadSecret {
  const shared = sharing<Secret | undefined>();
  const read: ReadSecret = async ({ secretName, secretKey, optional }) => {
    const secret = await shared(secretName, () => kube.get(secretKind, { namespace, name: secretName }));
    const value = secret?.data?.[secretKey];
    if (typeof value === "string") return Buffer.from(value, "base64").toString();
    if (optional) return undefined;
    throw new Refusal(
      "SecretMissing",
      secret
        ? `Secret "${secretName}" in namespace ${namespace} has no key ${secretKey}. Add that key.`
        : `Secret "${secretName}" does not exist in namespace ${namespace}. Create it with the key ${secretKey}.`,
    );
  };
  return Object.assign(read, { lendsIdentity: lendsIdentityTo(namespace) });
}
