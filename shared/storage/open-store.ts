import { stat } from "node:fs/promises";
import type { Agent } from "node:http";
import { keyring } from "../crypto/keyring.ts";
import { Refusal } from "../errors.ts";
import { readEndpointHosts } from "../http/endpoint-hosts.ts";
import type { ReadSecret } from "../kube/secret-ref.ts";
import type { Backend } from "./backend.ts";
import { connectionPool } from "./connections.ts";
import { readAzureCredentials, readCertificates, readS3Credentials } from "./credentials.ts";
import { FilesystemStore } from "./filesystem-store.ts";
import type { AzureStorage, ObjectStore, S3Storage, Storage } from "./object-store.ts";
import { paceAt } from "./pace.ts";
import { remoteStore } from "./remote-store.ts";
import type { Patience } from "./retry.ts";
import { storageUrl } from "./storage-from-spec.ts";
import { withVersions } from "./with-versions.ts";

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
  const store = Object.assign(await openPlace(storage, readSecret, options), {
    keys: storage.encryption && keyring(storage.encryption, readSecret),
    pace: storage.bytesPerSecond ? paceAt(storage.bytesPerSecond) : undefined,
  });
  return storage.type !== "filesystem" && storage.lock ? withVersions(store) : store;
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
  const rules = { hosts: readEndpointHosts(), bucket: storage.type === "s3" ? storage.bucket : undefined };
  const pool = connectionPool({ ...storage, caBundle, stallMs: patience.stallMs, rules });
  const backend = await loadBackend(storage, readSecret, pool);
  return remoteStore(storage, backend, patience.retryForMs, () => pool.destroy());
}

/** Each SDK costs time and memory to load, so only the one in use is imported. */
async function loadBackend(storage: S3Storage | AzureStorage, readSecret: ReadSecret, pool: Agent): Promise<Backend> {
  if (storage.type === "s3") {
    const credentials = await readS3Credentials(storage, readSecret);
    return (await import("./s3-backend.ts")).s3Backend(storage, credentials, pool);
  }
  const credentials = await readAzureCredentials(storage, readSecret);
  return (await import("./azure-backend.ts")).azureBackend(storage, credentials, pool);
}
