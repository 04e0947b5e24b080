import { expect, it } from "vitest";
import {
  parseDestination,
  type StorageBlock,
  storageFromSpec,
  storageUrl,
} from "../../../shared/storage/storage-from-spec.ts";

const s3 = { bucket: "backups", credentialsSecret: "keys" };

it("fills in Percona's defaults and tidies slashes and endpoints", () => {
  const storage = storageFromSpec(
    { s3: { ...s3, bucket: "/backups//team/db/", endpointUrl: "minio:9000/", region: "" } },
    "at",
  );
  expect(storage).toEqual({
    type: "s3",
    bucket: "backups",
    prefix: "team/db",
    endpointUrl: "https://minio:9000",
    region: "us-east-1",
    verifyTLS: true,
    accessKeyId: { secretName: "keys", secretKey: "AWS_ACCESS_KEY_ID" },
    secretAccessKey: { secretName: "keys", secretKey: "AWS_SECRET_ACCESS_KEY" },
    sessionToken: { secretName: "keys", secretKey: "AWS_SESSION_TOKEN", optional: true },
  });
  expect(storageUrl(storage, "b1")).toBe("s3://backups/team/db/b1");

  const azure = { container: "c", credentialsSecret: "keys", endpointUrl: "http://127.0.0.1:1/account/" };
  expect(storageFromSpec({ type: "azure", verifyTLS: false, s3, azure }, "at")).toMatchObject({
    type: "azure",
    endpointUrl: "http://127.0.0.1:1/account",
    verifyTLS: false,
  });
});

it.each<[StorageBlock["s3"], object]>([
  [{ bucket: "s3://backups/db/" }, { bucket: "backups", prefix: "db" }],
  [{ bucket: " S3://backups\n" }, { bucket: "backups", prefix: "" }],
  [{ bucket: "backups/a b+c%20/ü" }, { bucket: "backups", prefix: "a b+c%20/ü" }],
  [{ endpointUrl: "HTTP://Minio:9000/s3/" }, { endpointUrl: "http://minio:9000/s3" }],
  [{ endpointUrl: "s3.eu-west-1.amazonaws.com/" }, { region: "eu-west-1" }],
  [{ endpointUrl: "https://s3-us-gov-west-1.amazonaws.com", region: "us-east-1" }, { region: "us-gov-west-1" }],
  [{ endpointUrl: "https://backups.s3.amazonaws.com" }, { endpointUrl: "https://s3.amazonaws.com" }],
  [
    { endpointUrl: "https://id.r2.cloudflarestorage.com/backups" },
    { endpointUrl: "https://id.r2.cloudflarestorage.com" },
  ],
  [{ serverSideEncryption: { kmsKeyID: "k" } }, { serverSideEncryption: { sseAlgorithm: "aws:kms", kmsKeyID: "k" } }],
])("reads %j as %j", (written, meant) => {
  expect(storageFromSpec({ type: "S3", s3: { ...s3, ...written } }, "at")).toMatchObject(meant);
});

it("takes the storage class and server-side encryption from xbcloud's options, where no field gives them", () => {
  const xbcloud = ["--parallel=2", "--s3-storage-class=STANDARD_IA", `--header="X-Amz-Server-Side-Encryption: AES256"`];
  const containerOptions = { args: { xbcloud } };
  expect(storageFromSpec({ s3, containerOptions }, "at")).toMatchObject({
    storageClass: "STANDARD_IA",
    serverSideEncryption: { sseAlgorithm: "AES256" },
  });
  expect(storageFromSpec({ s3: { ...s3, storageClass: "STANDARD" }, containerOptions }, "at").storageClass).toBe(
    "STANDARD",
  );
});

it.each<[StorageBlock, string]>([
  [{}, "at has neither"],
  [{ s3, azure: {} }, "at has both"],
  [{ type: "gcs", s3 }, 'at.type is "gcs"'],
  [{ type: "azure", s3 }, "at.azure is missing"],
  [{ azure: { credentialsSecret: "keys" } }, "at.azure.container is empty"],
  [{ azure: { container: "c" } }, "at.azure.credentialsSecret is empty"],
  [{ s3: { ...s3, bucket: "azure://backups" } }, "at.s3.bucket starts with azure://"],
  [{ s3: { ...s3, bucket: "https://host/backups" } }, "the server in endpointUrl"],
  [{ s3: { ...s3, bucket: "my backups" } }, "Before the first slash"],
  [{ s3: { ...s3, bucket: "sicherungé/db" } }, "Before the first slash"],
  [{ s3: { ...s3, bucket: `backups/${"é".repeat(301)}` } }, "more than 600 bytes"],
  [{ s3: { ...s3, serverSideEncryption: { sseAlgorithm: "rot13" } } }, "at.s3.serverSideEncryption.sseAlgorithm"],
  [{ s3: { ...s3, serverSideEncryption: { sseAlgorithm: "AES256", kmsKeyID: "k" } } }, "alone take a kmsKeyID"],
  [{ s3: { ...s3, bucket: "backups/../other" } }, "at.s3.bucket is"],
  [{ s3: { ...s3, region: "eu west" } }, "at.s3.region is"],
  [{ s3: { ...s3, endpointUrl: "ftp://host" } }, "at.s3.endpointUrl is not"],
  [{ s3: { ...s3, endpointUrl: "https://user:password@host" } }, "at.s3.endpointUrl is not"],
  [{ s3: { ...s3, caBundle: { key: "ca.crt" } } }, "at.s3.caBundle is incomplete"],
])("refuses %j and names the field", (block, words) => {
  expect(() => storageFromSpec(block, "at")).toThrow(
    expect.objectContaining({ reason: "InvalidStorage", message: expect.stringContaining(words) }),
  );
});

it.each([
  ["s3://b/c1-2026-03-01-12:00:00-full", { type: "s3", bucket: "b", prefix: "", name: "c1-2026-03-01-12:00:00-full" }],
  ["azure://c/team/db//nightly/", { type: "azure", bucket: "c", prefix: "team/db", name: "nightly" }],
  ["pvc/xb-one", { type: "filesystem", bucket: "xb-one", prefix: "", name: "xb-one" }],
])("reads the destination %s", (destination, parsed) => {
  expect(parseDestination(destination, "at")).toEqual(parsed);
});

it.each(["", "b/name", "gs://b/name", "s3://b", "s3://b/", "s3://b/..", "pvc/", "pvc/a/b"])(
  "refuses the destination %j",
  (destination) => {
    expect(() => parseDestination(destination, "spec.backupSource.destination")).toThrow(
      /^spec.backupSource.destination is/,
    );
  },
);
