import { expect, test } from "vitest";
import { storageFromSpec } from "../../../../shared/storage/storage-from-spec.ts";
import { isFormerSite } from "../../../../workers/protection/mirror/former-site.ts";

const s3 = (bucket: string, host: string) => ({ bucket, endpointUrl: `http://${host}:9000`, credentialsSecret: "s3" });
const site = (bucket: string, host: string) => ({
  name: host,
  storage: storageFromSpec({ s3: s3(bucket, host) }, "s3"),
});
const status = { state: "Succeeded", destination: "s3://old/prod/db-full", s3: s3("old/prod", "minio") };

test.each([
  ["the bucket that was left", site("old/prod", "minio"), site("new", "minio"), true],
  ["that bucket by another address", site("old/prod", "minio.store.svc"), site("new", "minio"), true],
  ["a bucket that is named like the present one", site("old/prod", "far"), site("old/prod", "minio"), false],
  ["another prefix", site("old/copy", "minio"), site("new", "minio"), false],
])("%s", (_, mirror, own, expected) => {
  expect(isFormerSite(mirror, [own], [{ metadata: {}, status }] as never)).toBe(expected);
  expect(isFormerSite(mirror, [own], [{ metadata: {}, status: { ...status, state: "Failed" } }] as never)).toBe(false);
});
