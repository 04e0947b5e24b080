import { Refusal } from "../../../shared/errors.ts";
import { KubeError } from "../../../shared/kube/kube-client.ts";

/** docs/command-line.md describes each exit code. */
export const EXIT = { ok: 0, failed: 1, usage: 2, refused: 3, noAccess: 4, stillRunning: 5, interrupted: 130 } as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

const NO_ACCESS = ["NoKubeconfig", "NoCredentials", "CredentialsRefused", "IdentityNotLent", "CertificateUntrusted"];
const DAMAGE = /Damaged$|^PartMissing$/;

export function badUsage(message: string): Refusal {
  return new Refusal("BadUsage", message);
}

export function exitCodeOf(error: unknown): ExitCode {
  if (error instanceof KubeError) {
    if (error.status === 401 || error.status === 403) return EXIT.noAccess;
    return error.status < 500 ? EXIT.refused : EXIT.failed;
  }
  // The API server's client and the storages begin a message like this when they have given up on a request.
  if (!(error instanceof Refusal))
    return error instanceof Error && /^Cannot .* at /.test(error.message) ? EXIT.noAccess : EXIT.failed;
  if (error.reason === "BadUsage") return EXIT.usage;
  if (DAMAGE.test(error.reason)) return EXIT.failed;
  return NO_ACCESS.includes(error.reason) ? EXIT.noAccess : EXIT.refused;
}
