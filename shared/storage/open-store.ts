import { stat } from "node:fs/promises";
import type { Agent } from "node:http";
import { keyring } from "../crypto/keyring.ts";
import { Refusal } from "../errors.ts";
import type { ReadSecret, SecretRef } from "../secret-ref.ts";
import type { Backend } from "./backend.ts";
import { connectionPool } from "./connections.ts";
import { FilesystemStore } from "./filesystem-store.ts";
import type { AzureStorage, ObjectStore, S3Storage, Storage } from "./object-store.ts";
import { RemoteStore } from "./remote-store.ts";
import type { Patience } from "./retry.ts";
import { storageUrl } from "./storage-from-spec.ts";

export interface OpenOptions {
  /** Where the claim of a `filesystem` storage is mounted. */
  claimDir?: string;
  /** For workers, whose runs must stay short: a request gives up within about 3 s. */
  impatient?: boolean;
}

const PATIENT: Patience = { stallMs: 30_000, retryForMs: 90_000 };
const IMPATIENT: Patience = { stallMs: 3000, retryForMs: 1500 };

/** Reads the Secrets, but sends no request yet. */
export async function openStore(
  storage: Storage,
  readSecret: ReadSecret,
  options: OpenOptions = {},
): Promise<ObjectStore> {
  const store = await openPlace(storage, readSecret, options);
  return Object.assign(store, { keys: storage.encryption && keyring(storage.encryption, readSecret) });
}

async function openPlace(storage: Storage, readSecret: ReadSecret, options: OpenOptions): Promise<ObjectStore> {
  if (storage.type !== "filesystem")
    return openRemoteStore(storage, readSecret, options.impatient ? IMPATIENT : PATIENT);
  const { claimDir } = options;
  if (claimDir && (await stat(claimDir).catch(() => undefined))?.isDirectory())
    return new FilesystemStore(storage, claimDir);
  throw new Refusal(
    "ClaimNotMounted",
    `${storageUrl(storage)} is not mounted here. Only a task that mounts the claim can open it.`,
  );
}

export async function withStore<T>(
  storage: Storage,
  readSecret: ReadSecret,
  options: OpenOptions,
  use: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const store = await openStore(storage, readSecret, options);
  try {
    return await use(store);
  } finally {
    store.close();
  }
}

export async function openRemoteStore(
  storage: S3Storage | AzureStorage,
  readSecret: ReadSecret,
  patience: Patience,
): Promise<ObjectStore> {
  const caBundle = storage.caBundle && (await readCertificates(storage.caBundle, readSecret));
  const pool = connectionPool({ ...storage, caBundle, stallMs: patience.stallMs });
  const backend = await loadBackend(storage, readSecret, pool);
  return new RemoteStore(storage, backend, patience.retryForMs, () => pool.destroy());
}

/** Each SDK costs time and memory to load, so only the one in use is imported. */
async function loadBackend(storage: S3Storage | AzureStorage, readSecret: ReadSecret, pool: Agent): Promise<Backend> {
  if (storage.type === "s3") {
    const accessKeyId = await readCredential(storage.accessKeyId, readSecret);
    const secretAccessKey = await readCredential(storage.secretAccessKey, readSecret);
    const sessionToken = (storage.sessionToken && (await readSecret(storage.sessionToken))?.trim()) || undefined;
    const { s3Backend } = await import("./s3-backend.ts");
    return s3Backend(storage, { accessKeyId, secretAccessKey, sessionToken }, pool);
  }
  const accountName = await readCredential(storage.accountName, readSecret);
  const accountKey = await readCredential(storage.accountKey, readSecret);
  // The name becomes part of a host name.
  if (!/^[a-z\d-]+$/i.test(accountName))
    throw badSecret(storage.accountName, "is not an account's name", "the name alone");
  const { azureBackend } = await import("./azure-backend.ts");
  return azureBackend(storage, { accountName, accountKey }, pool);
}

/** Trimmed, because `echo KEY | base64` leaves a newline. */
async function readCredential(ref: SecretRef, readSecret: ReadSecret): Promise<string> {
  const value = (await readSecret(ref))?.trim();
  if (!value) throw badSecret(ref, "is empty", "the storage's credential");
  if (/\p{Cc}/u.test(value))
    throw badSecret(ref, "holds a line break or a control character", "the credential on one line");
  return value;
}

async function readCertificates(ref: SecretRef, readSecret: ReadSecret): Promise<string | undefined> {
  const text = await readSecret(ref);
  if (text === undefined || text.includes("-----BEGIN CERTIFICATE-----")) return text;
  throw badSecret(ref, "(caBundle) holds no certificate", "the authority's certificate in PEM form");
}

function badSecret({ secretName, secretKey }: SecretRef, problem: string, wanted: string): Refusal {
  return new Refusal("InvalidSecret", `Key "${secretKey}" of Secret "${secretName}" ${problem}. Set it to ${wanted}.`);
}
