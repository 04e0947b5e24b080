import { randomUUID } from "node:crypto";
import { inject, onTestFinished } from "vitest";
import { openStore } from "../../../shared/storage/open-store.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { lockableBucket } from "../../support/locked-bucket.ts";
import { startVersionedAzure } from "./versioned-azure.ts";

const { s3, azure } = inject("servers");

export const ADMIN = {
  AWS_ACCESS_KEY_ID: s3.accessKeyId,
  AWS_SECRET_ACCESS_KEY: s3.secretAccessKey,
  AZURE_STORAGE_ACCOUNT_NAME: azure.accountName,
  AZURE_STORAGE_ACCOUNT_KEY: azure.accountKey,
};

export const inBucket = (bucket: string, more = {}) => ({
  s3: { bucket, endpointUrl: s3.endpointUrl, credentialsSecret: "keys", ...more },
});

/** It is closed when the test ends. */
export async function open(block: StorageBlock, secret: Record<string, string> = ADMIN, adapt = <T>(same: T) => same) {
  const store = await openStore(adapt(storageFromSpec(block, "storage")), async ({ secretKey }) => secret[secretKey]);
  onTestFinished(() => store.close());
  return store;
}

export async function lockableS3(more = {}) {
  const name = randomUUID();
  const bucket = await lockableBucket(s3, name);
  return { name, bucket, store: await open(inBucket(`${name}/prod`, more)) };
}

export async function lockableAzure() {
  const fake = await startVersionedAzure();
  onTestFinished(fake.close);
  const block = { azure: { container: "backups/prod", endpointUrl: fake.endpointUrl, credentialsSecret: "keys" } };
  return { fake, store: await open(block) };
}
