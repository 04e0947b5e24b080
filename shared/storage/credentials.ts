import { Refusal } from "../errors.ts";
import type { ReadSecret, SecretRef } from "../kube/secret-ref.ts";
import type { AzureStorage, S3Storage } from "./object-store.ts";
import { LEND_IDENTITY } from "./own-identity.ts";
import { storageUrl } from "./storage-from-spec.ts";

export interface S3Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export type AzureCredentials = { accountName: string } & ({ accountKey: string } | { sasToken: string });

/** Undefined stands for this process's own identity. */
export async function readS3Credentials(storage: S3Storage, read: ReadSecret): Promise<S3Credentials | undefined> {
  if (storage.accessKeyId && storage.secretAccessKey) {
    const [accessKeyId, secretAccessKey, sessionToken] = await Promise.all([
      required(storage.accessKeyId, read),
      required(storage.secretAccessKey, read),
      optional(storage.sessionToken, read),
    ]);
    return { accessKeyId, secretAccessKey, sessionToken };
  }
  if (read.lendsIdentity) return undefined;
  throw new Refusal(
    "IdentityNotLent",
    `${storageUrl(storage)} has no credentialsSecret, so only tasks reach it, as their own service account. Set s3.credentialsSecret, or have the administrator add this namespace to ${LEND_IDENTITY}.`,
  );
}

export async function readAzureCredentials(storage: AzureStorage, read: ReadSecret): Promise<AzureCredentials> {
  const accountName = await required(storage.accountName, read);
  // The name becomes part of a host name.
  if (!/^[a-z\d-]+$/i.test(accountName))
    throw badSecret(storage.accountName, "is not an account's name", "the name alone");
  const accountKey = await optional(storage.accountKey, read);
  // Percona's Secret has no place for a token, so people put it where the key goes.
  if (accountKey) return sasIn(accountKey) ? { accountName, sasToken: sasIn(accountKey) } : { accountName, accountKey };
  const sasToken = await optional(storage.sasToken, read);
  if (!storage.sasToken || !sasToken)
    throw badSecret(storage.accountKey, "is missing or empty", "the account's key, or add AZURE_STORAGE_SAS_TOKEN");
  if (sasIn(sasToken)) return { accountName, sasToken: sasIn(sasToken) };
  throw badSecret(storage.sasToken, "holds no signature", "a SAS token, such as sv=…&sig=…");
}

export async function readCertificates(ref: SecretRef, read: ReadSecret): Promise<string | undefined> {
  const text = await read(ref);
  if (text === undefined || text.includes("-----BEGIN CERTIFICATE-----")) return text;
  throw badSecret(ref, "(caBundle) holds no certificate", "the authority's certificate in PEM form");
}

/** The query of a token or of a whole SAS URL. Empty if it has no signature. */
function sasIn(text: string): string {
  const query = text.slice(text.indexOf("?") + 1);
  return new URLSearchParams(query).has("sig") ? query : "";
}

async function required(ref: SecretRef, read: ReadSecret): Promise<string> {
  const value = await optional(ref, read);
  if (value) return value;
  throw badSecret(ref, "is empty", "the storage's credential");
}

/** Trimmed, because `echo KEY | base64` leaves a newline. */
async function optional(ref: SecretRef | undefined, read: ReadSecret): Promise<string | undefined> {
  const value = ref && (await read(ref))?.trim();
  if (ref && value && /\p{Cc}/u.test(value))
    throw badSecret(ref, "holds a line break or a control character", "the credential on one line");
  return value || undefined;
}

function badSecret({ secretName, secretKey }: SecretRef, problem: string, wanted: string): Refusal {
  return new Refusal("InvalidSecret", `Key "${secretKey}" of Secret "${secretName}" ${problem}. Set it to ${wanted}.`);
}
