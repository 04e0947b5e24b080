import { Refusal } from "../errors.ts";
import { ENDPOINT_NOT_ALLOWED } from "../http/endpoint-guard.ts";
import type { Fault } from "./backend.ts";
import type { AzureStorage, S3Storage } from "./object-store.ts";
import { storageUrl } from "./storage-from-spec.ts";
import { LOCKED } from "./versions.ts";

/** Codes that come with a 4xx status although another try can succeed. */
const PASSING_CODES = new Set([
  "BadDigest",
  "ConditionalRequestConflict",
  "IncompleteBody",
  "Md5Mismatch",
  "OperationAborted",
  "RequestTimeTooSkewed",
  "RequestTimeout",
  "SlowDown",
  "XAmzContentSHA256Mismatch",
]);
const UNTRUSTED_CERTIFICATE = /CERT|UNABLE_TO_VERIFY|INVALID_CA|INVALID_PURPOSE/;
const WRONG_PROTOCOL = /^(EPROTO|ERR_SSL_WRONG_VERSION_NUMBER|ERR_SSL_PACKET_LENGTH_TOO_LONG)$/;
const NO_IDENTITY = "CredentialsProviderError";
const WRONG_REGION =
  /^(PermanentRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraintException|InvalidRegion)$/;

/** Whether the same request may succeed a moment later. */
export function isPassing({ status, code = "" }: Fault): boolean {
  if (code === NO_IDENTITY || code === ENDPOINT_NOT_ALLOWED) return false;
  if (status === undefined) return !UNTRUSTED_CERTIFICATE.test(code) && !WRONG_PROTOCOL.test(code);
  // A failure with a good status is a reply that was cut short.
  if (status < 300) return true;
  return status === 408 || status === 429 || (status >= 500 && status !== 501) || PASSING_CODES.has(code);
}

export function isMissingBucket({ code }: Fault): boolean {
  return code === "NoSuchBucket" || code === "ContainerNotFound";
}

export function isMissingObject(fault: Fault): boolean {
  return fault.status === 404 && !isMissingBucket(fault);
}

/** The server lacks the operation, or a header of it. */
export function isUnsupported({ status, code }: Fault): boolean {
  return status === 501 || status === 405 || code === "NotImplemented";
}

/** The credentials are good, and lack the right to this one operation. */
export function isDenied({ code }: Fault): boolean {
  return code === "AccessDenied";
}

/** Azure refuses to delete or replace a blob that is locked. S3 only hides it. */
export function isImmutable({ code = "" }: Fault): boolean {
  return code.startsWith("BlobImmutableDueTo");
}

/** Turns a request's last fault into an error for people: a Refusal if only they can mend it. */
export function explainFault(fault: Fault, storage: S3Storage | AzureStorage, action: string): Error {
  const { status, code = "" } = fault;
  const server = storage.endpointUrl ?? (storage.type === "s3" ? "Amazon S3" : "Azure");
  if (code === ENDPOINT_NOT_ALLOWED) return new Refusal(code, `Cannot ${action} at ${server}. ${fault.message}`);
  const cause = [
    status && status >= 300 && `HTTP ${status}`,
    !fault.message.includes(code) && code,
    firstLine(fault.message),
  ]
    .filter(Boolean)
    .join(", ");
  if (isPassing(fault))
    return new Error(`Cannot ${action} at ${server} (${cause}). Check endpointUrl and that the storage is up.`);
  const refuse = (reason: string, why: string, mend: string): Refusal =>
    new Refusal(reason, `${why} (${cause}), so Refloat cannot ${action} at ${server}. ${mend}`);

  if (code === NO_IDENTITY) {
    const mend =
      "Set s3.credentialsSecret, or name a service account that has a role in spec.backup.serviceAccountName.";
    return refuse("CredentialsRefused", "The storage has no Secret, and the pod has no cloud identity", mend);
  }
  if (status === undefined && UNTRUSTED_CERTIFICATE.test(code)) {
    const mend =
      "Give its authority's certificate in caBundle and check the host in endpointUrl, or set verifyTLS to false.";
    return refuse("CertificateUntrusted", "The storage's certificate is not trusted", mend);
  }
  if (status === undefined) {
    return refuse(
      "InvalidStorage",
      "The TLS handshake failed",
      "If the server speaks plain HTTP, start endpointUrl with http://.",
    );
  }
  if (isMissingBucket(fault)) {
    const noun = storage.type === "s3" ? "bucket" : "container";
    return refuse(
      "BucketMissing",
      `The ${noun} "${storage.bucket}" does not exist`,
      `Create it, or correct ${storage.type}.${noun}.`,
    );
  }
  if (storage.type === "s3" && (WRONG_REGION.test(code) || status === 301)) {
    const why = fault.region ? `is in region "${fault.region}"` : `is not in region "${storage.region}"`;
    return refuse("InvalidStorage", `The bucket ${why}`, "Correct s3.region, and any region in endpointUrl.");
  }
  if (code === "InvalidObjectState" || code === "BlobArchived" || code === "BlobBeingRehydrated") {
    const mend = "Have the service bring the objects back, wait until it has, and try again.";
    return refuse("ObjectArchived", "The object lies in an archive tier", mend);
  }
  if (isImmutable(fault))
    return refuse(LOCKED, "The object is immutable", "Wait until its retention or its legal hold has ended.");
  if (/Quota|StorageFull/.test(code))
    return refuse("StorageFull", "The storage is full", "Raise its quota, or free some space.");
  if (status === 401 || status === 403 || /Token|Authenticat/.test(code))
    return refuse("CredentialsRefused", "The credentials were refused", credentialsMend(storage));
  const path = storage.type === "s3" && storage.endpointUrl ? new URL(storage.endpointUrl).pathname : "/";
  if (path !== "/") {
    const mend = `endpointUrl has the path ${path}. Unless a proxy serves S3 there, remove it: the bucket goes in s3.bucket.`;
    return refuse("InvalidStorage", "The request was refused", mend);
  }
  return refuse(
    "StorageRefused",
    "The request was refused",
    `Check endpointUrl and the other fields of the ${storage.type} block.`,
  );
}

function credentialsMend(storage: S3Storage | AzureStorage): string {
  const rights = `may list, read, write and delete in ${storageUrl(storage)}`;
  const secretName = (storage.type === "s3" ? storage.accessKeyId : storage.accountName)?.secretName;
  if (!secretName) return `Check that the pod's cloud identity ${rights}.`;
  const keys =
    storage.type === "s3"
      ? "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
      : "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY";
  return `Check ${keys} in Secret "${secretName}" (credentialsSecret), that no token there has expired, and that they ${rights}.`;
}

function firstLine(text: string): string {
  // A message may quote a URL, and a SAS token is part of that.
  return (text.trim().split("\n")[0] ?? "")
    .replace(/sig=[^&\s]*/gi, "sig=[secret]")
    .slice(0, 200)
    .replace(/\.$/, "");
}
