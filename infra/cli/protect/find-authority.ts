import { posix } from "node:path";
import { type ProtectedSet, serverContainer } from "../../../shared/database/readers/protected-set.ts";
import { secretAt } from "../../../shared/database/readers/server-container.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import type { KeySelector } from "../../../shared/resources/workloads.ts";
import { isCertificateRefusal } from "../../../workers/agent/engines/access.ts";

/**
 * The mounted Secret that vouches for the certificate which a server was given, wherever its options are written.
 * `vouches` connects with one. Without any it refuses, since tasks would send the password to whoever answered.
 */
export async function findAuthority(
  database: ProtectedSet,
  { ca, cert }: { ca?: string; cert: string },
  vouches: (authority: SecretRef) => Promise<void>,
): Promise<KeySelector> {
  for (const file of [ca, posix.join(posix.dirname(cert), "ca.crt"), cert]) {
    const secret = file ? secretAt(database.source, serverContainer(database), file) : undefined;
    if (!secret) continue;
    try {
      await vouches({ secretName: secret.name, secretKey: secret.key, optional: true });
      return secret;
    } catch (error) {
      if (!isCertificateRefusal(error)) throw error;
    }
  }
  const mend = "Put its authority, or the certificate itself, in a Secret, and add --authority-secret SECRET/KEY.";
  throw new Refusal(
    "AuthorityUnknown",
    `No Secret that the server mounts vouches for ${cert}, so tasks could not check it. ${mend}`,
  );
}
