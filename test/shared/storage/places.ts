import { randomUUID } from "node:crypto";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CreateBucketCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { ContainerClient, StorageSharedKeyCredential } from "@azure/storage-blob";
import { inject, onTestFinished } from "vitest";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { openRemoteStore, openStore } from "../../../shared/storage/open-store.ts";
import type { Patience } from "../../../shared/storage/retry.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { openS3Uploads } from "../../faults/rig/s3-uploads.ts";
import { collect } from "../../support/bytes.ts";

const access = inject("servers");

export interface Changes {
  prefix?: string;
  bucket?: string;
  endpointUrl?: string;
  verifyTLS?: boolean;
  /** Keys of the Secret. With `ca.crt`, the storage has a caBundle. */
  secret?: Record<string, string>;
  patience?: Patience | "impatient";
}

/** An empty bucket, container or folder for one test, with a view of it that bypasses the code under test. */
export interface Place {
  open(changes?: Changes): Promise<ObjectStore>;
  storedKeys(): Promise<string[]>;
  countOpenUploads(): Promise<number>;
}

export function newPlace(type: "s3" | "azure" | "filesystem"): Promise<Place> {
  return { s3: newBucket, azure: newContainer, filesystem: newFolder }[type]();
}

async function newBucket(): Promise<Place> {
  const { endpointUrl: endpoint, region, ...credentials } = access.s3;
  const client = new S3Client({ endpoint, region, credentials, forcePathStyle: true, defaultsMode: "standard" });
  onTestFinished(() => client.destroy());
  const Bucket = randomUUID();
  await client.send(new CreateBucketCommand({ Bucket }));
  return {
    open: (changes) => openRemote("s3", { bucket: Bucket, ...changes }),
    storedKeys: async () =>
      (await client.send(new ListObjectsV2Command({ Bucket }))).Contents?.map(({ Key }) => String(Key)) ?? [],
    // Without a key, MinIO lists the uploads of all its buckets, so each is looked up again by its key.
    countOpenUploads: async () => (await openS3Uploads(access.s3, Bucket)).length,
  };
}

async function newContainer(): Promise<Place> {
  const { endpointUrl, accountName, accountKey } = access.azure;
  const bucket = randomUUID();
  const client = new ContainerClient(
    `${endpointUrl}/${bucket}`,
    new StorageSharedKeyCredential(accountName, accountKey),
  );
  await client.create();
  const names = async (includeUncommitedBlobs: boolean) =>
    (await collect(client.listBlobsFlat({ includeUncommitedBlobs }))).map(({ name }) => name);
  return {
    open: (changes) => openRemote("azure", { bucket, ...changes }),
    storedKeys: () => names(false),
    countOpenUploads: async () => (await names(true)).length - (await names(false)).length,
  };
}

async function newFolder(): Promise<Place> {
  const claimDir = await mkdtemp(join(tmpdir(), "refloat-claim-"));
  onTestFinished(() => rm(claimDir, { recursive: true }));
  const files = async (unfinished: boolean) =>
    (await readdir(claimDir, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile() && entry.name.endsWith(".unfinished") === unfinished)
      .map((entry) => join(entry.parentPath, entry.name).slice(claimDir.length + 1))
      .sort();
  return {
    open: ({ prefix = "" } = {}) =>
      openStore({ type: "filesystem", claimName: "claim", prefix }, async () => undefined, { claimDir }),
    storedKeys: () => files(false),
    countOpenUploads: async () => (await files(true)).length,
  };
}

async function openRemote(type: "s3" | "azure", changes: Changes): Promise<ObjectStore> {
  const { bucket, prefix = "", endpointUrl = access[type].endpointUrl, verifyTLS, patience } = changes;
  const secret: Record<string, string> = {
    AWS_ACCESS_KEY_ID: `${access.s3.accessKeyId}\n`,
    AWS_SECRET_ACCESS_KEY: ` ${access.s3.secretAccessKey}\n`,
    AZURE_STORAGE_ACCOUNT_NAME: `${access.azure.accountName}\n`,
    AZURE_STORAGE_ACCOUNT_KEY: `${access.azure.accountKey}\n`,
    ...changes.secret,
  };
  const caBundle = "ca.crt" in secret ? { name: "keys", key: "ca.crt" } : undefined;
  const location = `${bucket}/${prefix}`;
  const block = { bucket: location, container: location, credentialsSecret: "keys", endpointUrl, caBundle };
  const storage = storageFromSpec({ verifyTLS, [type]: block }, "storage");
  const readSecret = async ({ secretKey }: { secretKey: string }) => secret[secretKey];
  const store = await (typeof patience === "object"
    ? openRemoteStore(storage, readSecret, patience)
    : openStore(storage, readSecret, { impatient: patience === "impatient" }));
  onTestFinished(() => store.close());
  return store;
}
