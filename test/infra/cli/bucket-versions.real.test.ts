import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { storageEnv } from "../../../infra/stack/env-file.ts";
import { readingVersions } from "../../../shared/database/lock.ts";
import { readManifest } from "../../../shared/repository/manifest.ts";
import { VERSIONS } from "../../../shared/resources/annotations.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import type { Versions } from "../../../shared/storage/versions.ts";
import { withVersions } from "../../../shared/storage/with-versions.ts";
import { startFaultProxy } from "../../shared/storage/fault-proxy.ts";
import { inBucket, open } from "../../shared/storage/lockable.ts";
import { lockableBucket } from "../../support/locked-bucket.ts";
import { keysOf } from "../../support/operations.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { shellIn } from "../../support/shell.ts";
import { HOUR, history } from "../../support/stored-history.ts";

let sandbox: Sandbox;
let shell: ReturnType<typeof shellIn>;
let refloat: string;

beforeAll(async () => {
  sandbox = await startSandbox();
  shell = shellIn(sandbox.home, { ...storageEnv(sandbox.servers), KUBECONFIG: sandbox.servers.kubeconfig });
  refloat = `${process.execPath} ${join(await currentBuild(), "refloat.mjs")}`;
});

afterAll(() => sandbox?.stop());

async function newBucket() {
  const name = randomUUID();
  const bucket = await lockableBucket(sandbox.servers.s3, name);
  const store = await open(inBucket(name));
  return { name, url: `s3://${name}`, bucket, store, ...history(store) };
}

async function lock(store: ObjectStore, keys: string[]) {
  const versions = store.versions as Versions;
  for (const key of keys) await versions.lock(key, (await versions.of(key))[0].id, Date.now() + HOUR, "Compliance");
}

const namesIn = ({ items }: { items: { backups: { name: string }[] }[] }) =>
  items.flatMap(({ backups }) => backups.map(({ name }) => name));

test("a deleted backup that has lost some versions is never chosen, and import marks the whole one", async () => {
  const { url, bucket, store, backUp } = await newBucket();
  const [whole, half] = [await backUp(10), await backUp(20)];
  await lock(store, [...whole.keys, `${half.folder}/manifest.json`]);
  await bucket.deleteEverything();

  const plain = await shell.run(`${refloat} export ${url} --file out`);
  expect([plain.code, plain.stderr]).toEqual([3, expect.stringMatching(/no usable backup.*Add --versions/)]);
  const listing = await shell.json(`${refloat} list ${url} --versions`);
  expect([namesIn(listing), listing.unreadable]).toMatchObject([[whole.folder], [{ folder: half.folder }]]);

  await shell.ok(`${refloat} import ${url} --versions -n ${sandbox.namespace}`);
  const imported = await sandbox.kube.list(backupKind, { namespace: sandbox.namespace });
  expect(imported.map(({ status }) => status?.destination)).toEqual([store.url(whole.folder)]);
  expect(readingVersions(imported)).toEqual({ versions: {} });
});

test("--versions-before leaves out a backup that was added later", async () => {
  const { url, backUp } = await newBucket();
  const genuine = await backUp(10);
  const before = Math.ceil(Date.now() / 1000) * 1000 + 1000;
  await expect.poll(Date.now, { timeout: 5000 }).toBeGreaterThan(before);
  await backUp(20);

  const listing = await shell.json(`${refloat} list ${url} --versions-before ${new Date(before).toISOString()}`);

  expect(namesIn(listing)).toEqual([genuine.folder]);
});

test("a wrong time, and the flag with a cluster's name, are refused with the mend", async () => {
  expect(await shell.run(`${refloat} list s3://any --versions-before yesterday`)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/--versions-before "yesterday" is not a valid date. Write it/),
  });
  expect((await shell.run(`${refloat} list db --versions`)).stderr).toContain(
    "--versions has no effect with a cluster",
  );
  const annotated = (text: string) => [{ metadata: { name: "r", annotations: { [VERSIONS]: text } } } as never];
  expect(readingVersions(annotated(" 2026-03-01T13:00:00+01:00 "))).toEqual({
    versions: { before: Date.parse("2026-03-01T12:00:00Z") },
  });
  expect(() => readingVersions(annotated("true"))).toThrow('refloat.dev/versions of r is "true". Write all, or a time');
});

test("where versions may not be listed, a policy's reads go on without them, and --versions names the rights", async () => {
  const { name, url, backUp } = await newBucket();
  const { folder, keys } = await backUp(10);
  // MinIO grants that right with s3:ListBucket, and Amazon does not.
  const proxy = await startFaultProxy(sandbox.servers.s3.endpointUrl);
  onTestFinished(proxy.close);
  proxy.inject(Array(100).fill(403), (request) => /[?&]versions/.test(request.url ?? ""));
  const { endpointUrl } = proxy;
  const store = withVersions(await open(inBucket(name, { endpointUrl })));
  const narrow = shellIn(sandbox.home, { ...storageEnv(sandbox.servers), AWS_ENDPOINT_URL_S3: endpointUrl });

  expect([await store.folders(""), await keysOf(store)]).toEqual([[folder], keys]);
  expect(await readManifest(store, folder)).toMatchObject({ position: "0:1-10" });
  expect((await narrow.run(`${refloat} list ${url} --versions`)).stderr).toContain("s3:ListBucketVersions");
});
