import { stat } from "node:fs/promises";
import type { Agent } from "node:http";
import { keyring } from "../crypto/keyring.ts";
import { Refusal } from "../errors.ts";
import { readEndpointHosts } from "../http/endpoint-hosts.ts";
import type { ReadSecret } from "../kube/secret-ref.ts";
import { acrossSites, type Site } from "./across-sites.ts";
import type { Backend } from "./backend.ts";
import { connectionPool } from "./connections.ts";
import { readAzureCredentials, readCertificates, readS3Credentials } from "./credentials.ts";
import { FilesystemStore } from "./filesystem-store.ts";
import type { AzureStorage, ObjectStore, S3Storage, Storage } from "./object-store.ts";
import { paceAt } from "./pace.ts";
import { remoteStore } from "./remote-store.ts";
import type { Patience } from "./retry.ts";
import { SiteLog } from "./site-log.ts";
import { storageUrl } from "./storage-from-spec.ts";
import { withVersions } from "./with-versions.ts";

export interface OpenOptions {
  /** Where the claim of a `filesystem` storage is mounted. */
  claimDir?: string;
  /** For workers, whose runs must stay short: a request gives up within about 3 s. */
  impatient?: boolean;
  /** For a caller that has its own way round a fault: a request gives up after a few seconds. */
  brisk?: boolean;
  /** Told which of a storage's sites are down, and which stood in. */
  sites?: SiteLog;
}

const PATIENT: Patience = { stallMs: 30_000, retryForMs: 90_000 };
const BRISK: Patience = { stallMs: 15_000, retryForMs: 3000 };
const IMPATIENT: Patience = { stallMs: 3000, retryForMs: 1500 };

/** Reads the Secrets, but sends no request yet. */
export async function openStore(
  storage: Storage,
  readSecret: ReadSecret,
  options: OpenOptions = {},
): Promise<ObjectStore> {
  const place = hasSpares(storage)
    ? openSites(storage, readSecret, options)
    : await openPlace(storage, readSecret, options);
  const store = Object.assign(place, {
    keys: storage.encryption && keyring(storage.encryption, readSecret),
    pace: storage.bytesPerSecond ? paceAt(storage.bytesPerSecond) : undefined,
  });
  return readsVersions(storage) ? withVersions(store, storage.versions?.before) : store;
}

function readsVersions(storage: Storage): storage is S3Storage | AzureStorage {
  return storage.type !== "filesystem" && Boolean(storage.lock ?? storage.versions);
}

function hasSpares(storage: Storage): storage is S3Storage | AzureStorage {
  return storage.type !== "filesystem" && Boolean(storage.spares?.length);
}

/** Each site is opened when it is first needed, so that a Secret which is gone counts against that site alone. */
function openSites(own: S3Storage | AzureStorage, readSecret: ReadSecret, options: OpenOptions): ObjectStore {
  const { spares = [], encryption, bytesPerSecond } = own;
  const siteOf = (storage: S3Storage | AzureStorage, mirror?: string): Site => ({
    place: `${storage.endpointUrl} ${storageUrl(storage)}`,
    title: mirror ? `mirror ${mirror} (${storageUrl(storage)})` : storageUrl(storage),
    isMirror: mirror !== undefined,
    url: (key) => storageUrl(storage, key),
    open: () =>
      openStore({ ...storage, encryption, bytesPerSecond, spares: undefined }, readSecret, { ...options, brisk: true }),
  });
  const sites = [siteOf(own), ...spares.map(({ name, storage }) => siteOf(storage, name))] as const;
  const store = acrossSites(sites, options.sites ?? new SiteLog(), options.impatient ? 0 : PATIENT.retryForMs);
  return { ...store, hasVersions: readsVersions(own) };
}

async function openPlace(storage: Storage, readSecret: ReadSecret, options: OpenOptions): Promise<ObjectStore> {
  if (storage.type !== "filesystem")
    return openRemoteStore(storage, readSecret, options.impatient ? IMPATIENT : options.brisk ? BRISK : PATIENT);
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
