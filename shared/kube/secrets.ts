import { Refusal } from "../errors.ts";
import { secretKind } from "../resources/core.ts";
import type { ReadSecret } from "../secret-ref.ts";
import { lendsIdentityTo } from "../storage/own-identity.ts";
import type { KubeClient } from "./kube-client.ts";

/** Reads from one namespace only, and afresh each time, so a changed Secret takes effect at once. */
export function secretReader(kube: KubeClient, namespace: string): ReadSecret {
  const read: ReadSecret = async ({ secretName, secretKey, optional }) => {
    const secret = await kube.get(secretKind, { namespace, name: secretName });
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
