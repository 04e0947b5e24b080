import { HeadObjectCommand, ListMultipartUploadsCommand, S3Client } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, expect, test } from "vitest";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { openStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { openLedger } from "../support/ledger.ts";
import { archivingTo, keysOf } from "../support/operations.ts";
import { asAdmin, createLockedBucket, demandChecksums, userUnderPerconasPolicy } from "../support/strict-bucket.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { NODE_ADDRESS, S3 } from "./support/node/layout.ts";

const { accessKeyId, secretAccessKey } = S3;
const access = { endpointUrl: `http://${NODE_ADDRESS}:${S3.port}`, region: "us-east-1", accessKeyId, secretAccessKey };
let world: ClusterWorld;

beforeAll(async () => {
  world = await startClusterWorld({ endpointHosts: [NODE_ADDRESS] });
});

afterAll(() => world?.stop());

/** Backs up, restores to a point in time, compares the rows, and deletes the backup with its data. */
async function playMainJob(name: string, s3: { bucket: string }) {
  await world.createGalera(name, {
    backup: { ...archivingTo("strict").backup, storages: { strict: { type: "s3", s3 } } },
    unsafeFlags: { pxcSize: true },
    pxc: { size: 1 },
  });
  const operations = clusterOperations(world, name);
  const ledger = await openLedger(() => world.connect(name, 0));
  await ledger.add();
  const { name: backupName, folder } = await operations.backUp("strict");
  // One transaction that does not compress below 8 MiB makes its segment a multipart upload.
  await ledger.sql(`CREATE TABLE shop.noise (id INT PRIMARY KEY, body BLOB);
    INSERT INTO shop.noise SELECT seq, RANDOM_BYTES(1000) FROM shop.seq_1_to_10000`);
  const noise = await ledger.sql("CHECKSUM TABLE shop.noise");
  await ledger.add();
  const point = await ledger.markSecond();
  await ledger.sql("DROP TABLE shop.orders, shop.noise");
  await ledger.add();
  await operations.restorableTo(backupName, point.at);
  const archiver = await world.kubectl("set", "env", `deployment/${name}-pitr`, "--list");
  expect(archiver).toContain(`REFLOAT_ENDPOINT_HOSTS=${NODE_ADDRESS}`);

  await operations.restore({ backupName, pitr: { type: "date", date: point.date } });

  await ledger.expectRewoundTo(point.entries);
  expect(await ledger.sql("SELECT item FROM shop.orders ORDER BY id")).toEqual([["tea"], ["jam"]]);
  expect(await ledger.sql("CHECKSUM TABLE shop.noise")).toEqual(noise);

  const block = { s3: { ...world.storages.s3.s3, bucket: s3.bucket } };
  const admin = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey };
  const store = await openStore(storageFromSpec(block, "storage"), async ({ secretKey }) => admin[secretKey]);
  const stored = await keysOf(store);
  await world.waitFor("the safety backup to be stored", async () =>
    (await keysOf(store)).some((key) => key.endsWith("-safety/manifest.json")),
  );
  await world.kube.patch(pxcBackupKind, world.id(backupName), {
    metadata: { finalizers: ["percona.com/delete-backup"] },
  });
  await world.kube.delete(pxcBackupKind, world.id(backupName));
  await world.waitFor("the backup to go", async () => !(await world.kube.get(pxcBackupKind, world.id(backupName))));
  expect(await keysOf(store, `${folder}/`)).toEqual([]);
  store.close();
  await world.kube.delete(pxcClusterKind, world.id(name));
  return stored;
}

test("the main job passes on a bucket with Object Lock, where every write needs a checksum", async () => {
  const bucket = `${world.namespace}-locked`;
  await createLockedBucket(access, bucket);
  const amazon = await demandChecksums(access.endpointUrl);
  try {
    const stored = await playMainJob("locked", { ...world.storages.s3.s3, bucket, endpointUrl: amazon.endpointUrl });

    expect(amazon.writes.filter(({ refused }) => refused)).toEqual([]);
    expect(amazon.writes.some(({ url }) => url.includes("partNumber="))).toBe(true);
    const Key = stored.find((key) => key.endsWith("head.json"));
    const head = await asAdmin(access, (client) => client.send(new HeadObjectCommand({ Bucket: bucket, Key })));
    expect(head.ObjectLockMode).toBe("COMPLIANCE");
  } finally {
    amazon.close();
  }
});

test("the main job passes under Percona's IAM policy", async () => {
  const Bucket = world.namespace;
  const stringData = await userUnderPerconasPolicy(access, Bucket);
  await world.kube.create(secretKind, { metadata: world.id("least"), stringData });
  const credentials = {
    accessKeyId: stringData.AWS_ACCESS_KEY_ID,
    secretAccessKey: stringData.AWS_SECRET_ACCESS_KEY,
    sessionToken: stringData.AWS_SESSION_TOKEN,
  };
  const { endpointUrl: endpoint, region } = access;
  const user = new S3Client({ endpoint, region, credentials, forcePathStyle: true, defaultsMode: "standard" });
  await expect(user.send(new ListMultipartUploadsCommand({ Bucket }))).rejects.toMatchObject({ name: "AccessDenied" });
  user.destroy();

  await playMainJob("least", { ...world.storages.s3.s3, credentialsSecret: "least" });
});
