import { randomUUID } from "node:crypto";
import { CreateBucketCommand, CreateMultipartUploadCommand, HeadObjectCommand } from "@aws-sdk/client-s3";
import { ContainerClient, StorageSharedKeyCredential } from "@azure/storage-blob";
import { expect, inject, it, onTestFinished } from "vitest";
import { writeParts } from "../../../shared/repository/parts.ts";
import { readableAtOnce } from "../../../shared/storage/storage-class.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { openS3Uploads } from "../../faults/rig/s3-uploads.ts";
import { chunked, digest, MIB, noise } from "../../support/bytes.ts";
import { keysOf } from "../../support/operations.ts";
import {
  asAdmin,
  createLockedBucket,
  demandChecksums,
  temporaryUser,
  userUnderPerconasPolicy,
} from "../../support/strict-bucket.ts";
import { startFaultProxy } from "./fault-proxy.ts";
import { ADMIN, inBucket, open } from "./lockable.ts";

const { s3, azure } = inject("servers");
const [TEXT, LARGE] = [Buffer.from("text"), noise(9 * MIB)];

async function newBucket() {
  const Bucket = randomUUID();
  await asAdmin(s3, (client) => client.send(new CreateBucketCommand({ Bucket })));
  return Bucket;
}

it("every kind of write has the checksum that Amazon demands under Object Lock", async () => {
  const bucket = randomUUID();
  await createLockedBucket(s3, bucket);
  const amazon = await demandChecksums(s3.endpointUrl);
  onTestFinished(amazon.close);
  const store = await open(inBucket(bucket, { endpointUrl: amazon.endpointUrl }));

  await store.put("empty", Buffer.alloc(0));
  await store.put("head", Buffer.from("before"));
  await store.put("head", TEXT);
  await store.putStream("short", chunked(TEXT), { createOnly: true });
  await store.putStream("long", chunked(LARGE), { createOnly: true });
  await writeParts(store, "backup", chunked(TEXT));

  expect(amazon.writes.map(({ refused }) => refused)).toEqual(Array(7).fill(false));
  expect([await store.get("head"), await store.get("short")]).toEqual([TEXT, TEXT]);
  expect(digest(await store.get("long"))).toBe(digest(LARGE));
  const head = await asAdmin(s3, (client) => client.send(new HeadObjectCommand({ Bucket: bucket, Key: "long" })));
  expect(head.ObjectLockMode).toBe("COMPLIANCE");

  // A deleted object's version stays, and its name is free again.
  await store.delete(["empty", "head", "short", "long"]);
  await store.put("short", TEXT, { createOnly: true });
  expect(await keysOf(store)).toEqual(["backup/part-000001.zst", "short"]);
  expect((await fetch(`${amazon.endpointUrl}/${bucket}/bare`, { method: "PUT", body: "x" })).status).toBe(400);
});

it("Percona's IAM policy is enough, also after a lost reply and a failed upload", async () => {
  const bucket = await newBucket();
  const proxy = await startFaultProxy(s3.endpointUrl);
  onTestFinished(proxy.close);
  const secret = await userUnderPerconasPolicy(s3, bucket);
  const store = await open(inBucket(bucket, { endpointUrl: proxy.endpointUrl }), secret);

  proxy.inject(["lose reply"]);
  await store.putStream("a/long", chunked(LARGE), { createOnly: true });
  async function* failing() {
    yield* chunked(LARGE);
    throw new Error("the source broke");
  }
  await expect(store.putStream("a/failed", failing())).rejects.toThrow("the source broke");
  await store.abortUploads("a/");

  expect(digest(await store.get("a/long"))).toBe(digest(LARGE));
  expect([await store.folders(""), await keysOf(store)]).toEqual([["a"], ["a/long"]]);
  await store.delete(["a/long"]);
  expect(await keysOf(store)).toEqual([]);
  // The policy holds: what the lost reply began could be neither found nor aborted.
  expect(await openS3Uploads(s3, bucket)).toContain("a/long");
});

it("open uploads are left where they may be listed but not aborted, and wrong credentials still fail", async () => {
  const Bucket = await newBucket();
  await asAdmin(s3, (client) => client.send(new CreateMultipartUploadCommand({ Bucket, Key: "stray" })));
  const secret = await temporaryUser(s3, [
    { Effect: "Allow", Action: ["s3:ListBucketMultipartUploads"], Resource: `arn:aws:s3:::${Bucket}` },
  ]);

  await (await open(inBucket(Bucket), secret)).abortUploads("stray");

  expect(await openS3Uploads(s3, Bucket)).toEqual(["stray"]);
  const wrong = await open(inBucket(Bucket), { ...ADMIN, AWS_SECRET_ACCESS_KEY: "wrong" });
  await expect(wrong.abortUploads("stray")).rejects.toMatchObject({ reason: "CredentialsRefused" });
});

it("on S3, only parts take the storage class", async () => {
  const Bucket = await newBucket();
  const store = await open(inBucket(Bucket, { storageClass: "REDUCED_REDUNDANCY" }));
  await writeParts(store, "backup", chunked(TEXT));
  await store.put("manifest", TEXT, { createOnly: true });
  await store.putStream("segment", chunked(LARGE));

  const classOf = async (Key: string) =>
    (await asAdmin(s3, (client) => client.send(new HeadObjectCommand({ Bucket, Key })))).StorageClass;
  expect(await Promise.all((await keysOf(store)).map(classOf))).toEqual(["REDUCED_REDUNDANCY", undefined, undefined]);
});

it("on Azure, only parts go to the archive tier, and not those of a copy that must stay readable", async () => {
  const container = randomUUID();
  const { endpointUrl, accountName, accountKey } = azure;
  const signer = new StorageSharedKeyCredential(accountName, accountKey);
  const client = new ContainerClient(`${endpointUrl}/${container}`, signer);
  await client.create();
  const block = { azure: { container, endpointUrl, credentialsSecret: "keys", storageClass: "Archive" } };
  const store = await open(block);
  await writeParts(store, "backup", chunked(TEXT));
  await store.put("manifest", TEXT, { createOnly: true });
  await writeParts(await open(block, ADMIN, readableAtOnce), "safety", chunked(TEXT));
  await store.putStream("segment", chunked(LARGE));

  const tierOf = async (key: string) => (await client.getBlobClient(key).getProperties()).accessTier;
  expect(await Promise.all((await keysOf(store)).map(tierOf))).toEqual(["Archive", "Hot", "Hot", "Hot"]);
  expect(await store.get("manifest")).toEqual(TEXT);
});

it.each([
  ["GLACIER", undefined],
  ["DEEP_ARCHIVE", undefined],
  ["GLACIER_IR", "GLACIER_IR"],
])("a copy that must stay readable takes the class %s as %s", (storageClass, taken) => {
  const storage = storageFromSpec(inBucket("b", { storageClass }), "storage");
  expect(readableAtOnce(storage)).toEqual({ ...storage, storageClass: taken });
});
