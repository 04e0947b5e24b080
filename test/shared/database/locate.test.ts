import { expect, test } from "vitest";
import { locateArchives, locateBackup } from "../../../shared/database/operations/locate.ts";
import { readPxc } from "../../../shared/database/readers/pxc.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";

const s3 = (bucket: string) => ({ bucket, credentialsSecret: `${bucket.split("/")[0]}-keys` });
const clusterWith = (bucket: string, pitr?: object) =>
  readPxc({
    metadata: { name: "db" },
    spec: { backup: { pitr, storages: { main: { type: "s3", verifyTLS: false, s3: s3(bucket) } } } },
  } as unknown as PxcCluster);
const cluster = clusterWith("own", { storageName: "main" });

test("the destination decides the bucket and the prefix, and the block the credentials", () => {
  const located = locateBackup(
    { destination: "s3://old/team//db-full", s3: s3("given") },
    cluster,
    "spec.backupSource",
  );
  expect(located).toMatchObject({
    folder: "db-full",
    storage: { bucket: "old", prefix: "team", verifyTLS: true, accessKeyId: { secretName: "given-keys" } },
  });
});

test("a storage name supplies what the source leaves out", () => {
  const located = locateBackup({ destination: "s3://old/db-full", storageName: "main" }, cluster, "spec.backupSource");
  expect(located.storage).toMatchObject({ bucket: "old", verifyTLS: false, accessKeyId: { secretName: "own-keys" } });
  expect(() => locateBackup({ destination: "azure://old/db-full" }, cluster, "spec.backupSource")).toThrow(
    "spec.backupSource.azure is missing",
  );
});

test("binlogs are looked for where the restore says, or else where the clusters archive", () => {
  const origin = clusterWith("origin", { storageName: "main" });
  expect(locateArchives({ storageName: "main", s3: s3("inline/logs") }, cluster, origin).current).toMatchObject([
    { bucket: "inline", prefix: "logs" },
  ]);
  expect(locateArchives({ storageName: "main" }, cluster, origin).current).toMatchObject([{ bucket: "own" }]);
  expect(locateArchives(undefined, cluster, origin).current).toMatchObject([{ bucket: "origin" }, { bucket: "own" }]);
  expect(() => locateArchives(undefined, clusterWith("own"))).toThrow("Give it in spec.pitr.backupSource");
});
