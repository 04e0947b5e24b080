import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { readDatabase } from "../../shared/database/kinds.ts";
import { listStoredBackups } from "../../shared/database/stored-backups.ts";
import { objectsOf } from "../../shared/repository/backup-objects.ts";
import { DELETE_FINALIZERS } from "../../shared/resources/annotations.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { runningAgents } from "../support/agents.ts";
import { story } from "../support/story.ts";
import { PATIENTLY, startTwoSites, type TwoSites } from "../support/two-sites.ts";
import { startReceiver } from "../support/webhook-receiver.ts";

const step = story("a mirror makes up for damage, keeps its own backups, and says when it cannot");
let sites: TwoSites;
afterAll(() => sites?.stop());

const backupsIn = (store: ObjectStore) => listStoredBackups(store, sites.world.id("db"));
const foldersIn = async (store: ObjectStore) => (await backupsIn(store)).map(({ folder }) => folder);
const problems = async () => (await sites.protection())?.problems ?? [];
const setMirrors = (mirrors: object[] | null) => sites.world.patch(backupPolicyKind, "db", { spec: { mirrors } });
const far = (more: object = {}) => ({ name: "far", storage: sites.world.storages.azure, ...more });
const tasks = () => runningAgents(sites.world.home, "keepMirrors");

async function largestOfNewest(store: ObjectStore) {
  const { folder, manifest } = (await backupsIn(store)).findLast(({ manifest }) => !manifest.safety);
  return (await Array.fromAsync(objectsOf(store, folder, manifest))).sort((a, b) => b.size - a.size)[0].key;
}

async function flipBit(store: ObjectStore, key: string) {
  const bytes = await store.get(key);
  bytes[bytes.length - 20] ^= 1;
  await store.put(key, bytes);
}

async function addAndMirror() {
  const { at } = await sites.ledger.markSecond();
  await sites.ledger.add();
  await sites.mirrored(at);
}

step("the mirror has the same bytes, and an idle one changes no status", async () => {
  sites = await startTwoSites("postgres", "s3");
  await addAndMirror();
  await sites.restorable();
  const [folder] = await foldersIn(sites.own);
  for await (const { key } of sites.own.list(`${folder}/`))
    expect((await sites.mirror.get(key)).equals(await sites.own.get(key)), key).toBe(true);
  // The task starts once more, when the first encrypted timeline is recorded.
  await poll("the status to settle", async () => {
    const before = (await sites.protection())?.mirrors;
    await sleep(8000);
    expect((await sites.protection())?.mirrors).toEqual(before);
    return !before[0].behindSince;
  });
  const metrics = await fetch(`${sites.world.url}/metrics`, {
    headers: { authorization: `Bearer ${sites.world.token}` },
  });
  expect(await metrics.text()).toMatch(/refloat_mirror_lag_seconds\{.*mirror="far"\} 0/);
});

step("what the mirror loses is put back", async () => {
  const key = await largestOfNewest(sites.mirror);
  await sites.mirror.delete([key]);
  for (const { pid } of tasks()) process.kill(pid, "SIGKILL");
  const bytes = await sites.own.get(key);
  await expect.poll(async () => (await sites.mirror.get(key)).equals(bytes), PATIENTLY).toBe(true);
});

step(
  "a restore takes a damaged part and every damaged segment from the mirror, though a verify has failed",
  async () => {
    await flipBit(sites.own, await largestOfNewest(sites.own));
    const segments = (await Array.fromAsync(sites.own.list("timelines/"))).filter(({ key }) => key.endsWith(".zst"));
    await addAndMirror();
    for (const { key } of segments) await flipBit(sites.own, key);
    expect((await sites.shell.run(`refloat verify db -n ${sites.world.namespace}`)).code).not.toBe(0);
    await expect.poll(problems, PATIENTLY).toContainEqual(expect.objectContaining({ type: "VerifyFailed" }));
    await expect.poll(async () => (await sites.protection())?.message, PATIENTLY).toContain("though mirror far holds");
    const { message } = await sites.refloat("restore db --to latest --yes");
    expect(message).toContain(`were pruned, missing or damaged, and were taken from mirror far (${sites.mirrorUrl})`);
    await sites.ledger.expectEveryCommit();
  },
);

step("a missing part alerts, without the claim that the backup is lost", async () => {
  await sites.refloat("backup db");
  await expect.poll(() => foldersIn(sites.mirror), PATIENTLY).toEqual(await foldersIn(sites.own));
  await sites.own.delete([await largestOfNewest(sites.own)]);
  await expect.poll(problems, PATIENTLY).toContainEqual(
    expect.objectContaining({
      type: "BackupMissing",
      message: expect.stringContaining("would restore only through a mirror"),
    }),
  );
});

step("a deletion is not mirrored, and the mirror's own retention keeps what restores", async () => {
  const all = await foldersIn(sites.own);
  for (const { metadata } of await sites.world.kube.list(backupKind, { namespace: sites.world.namespace })) {
    await sites.world.patch(backupKind, metadata.name, { metadata: { finalizers: [DELETE_FINALIZERS[0]] } });
    await sites.world.kube.delete(backupKind, metadata);
  }
  await expect.poll(() => foldersIn(sites.own), PATIENTLY).toEqual([]);
  for (const _ of [1, 2]) await sites.ledger.add().then(() => sites.refloat("backup db"));
  const newer = await foldersIn(sites.own);
  await expect.poll(() => foldersIn(sites.mirror), PATIENTLY).toEqual([...all, ...newer]);

  const left = (await backupsIn(sites.mirror))[0].manifest.timeline;
  const ofLeft = async (store: ObjectStore) =>
    (await Array.fromAsync(store.list(`timelines/${left}/`))).filter(({ key }) => !key.includes("/children/"));
  await sites.world.patch(backupPolicyKind, "db", { spec: { retention: { dryRun: true }, locks: {} } });
  await setMirrors([far({ retention: { keep: 1, safetyBackups: "1s" } })]);
  const misspelt = { type: "InvalidSpec", message: expect.stringContaining("spec.locks is no field") };
  await expect.poll(problems, PATIENTLY).toContainEqual(expect.objectContaining(misspelt));
  for (const _ of [1, 2]) await addAndMirror();
  expect(await foldersIn(sites.mirror)).toEqual([...all, ...newer]);
  await sites.world.patch(backupPolicyKind, "db", { spec: { retention: { dryRun: null }, locks: null } });
  await expect.poll(() => foldersIn(sites.mirror), PATIENTLY).toEqual(newer.slice(1));
  await expect.poll(() => ofLeft(sites.mirror), PATIENTLY).toEqual([]);
  await addAndMirror();
  expect(await foldersIn(sites.mirror)).toEqual(newer.slice(1));
  expect(await foldersIn(sites.own)).toEqual(newer);
  expect(await ofLeft(sites.mirror)).toEqual([]);
  expect(await ofLeft(sites.own)).not.toEqual([]);
  await sites.refloat(`clone ${sites.mirrorUrl} pruned --key-file ${sites.keyFile}`);
  expect(await sites.ledger.read(() => sites.connect("pruned"))).toEqual(await sites.ledger.read());
});

step("a mirror without its Secret alerts, and does not hold up the other", async () => {
  const { azure } = sites.world.storages;
  const receiver = await startReceiver();
  await sites.world.patch(backupPolicyKind, "db", { spec: { notifications: [await receiver.webhook(sites.world)] } });
  const third = { azure: { ...azure.azure, container: `${sites.world.bucket}/third`, credentialsSecret: "absent" } };
  await setMirrors([far(), { name: "third", storage: third }]);
  await expect
    .poll(problems, PATIENTLY)
    .toContainEqual(expect.objectContaining({ type: "MirrorStalled", subject: "third", reason: "SecretMissing" }));
  await receiver.received({ alert: "MirrorStalled", state: "firing" }).finally(receiver.stop);
  await addAndMirror();
});

step("without the first site's Secret, a restore says which site it used", async () => {
  await sites.world.kube.delete(secretKind, sites.world.id("s3-credentials"));
  await sites.ledger.add();
  const { message } = await sites.refloat("restore db --to latest --yes");
  expect(message).toMatch(/mirror far .* stood in for it\. Its fault: Secret "s3-credentials"/);
  await sites.ledger.expectEveryCommit();
  const folder = await sites.shell.run(
    `refloat restore db -n ${sites.world.namespace} --to latest --into copy --dry-run`,
  );
  expect(folder.stderr).toContain("stood in for it");
});

step("with the server stopped too, a copy to the end says that it may lack commits", async () => {
  const mirrored = await sites.ledger.read();
  await sites.ledger.add();
  await sites.world.patch(postgresClusterKind, "db", { spec: { shutdown: true } });
  await sites.world.waitFor(postgresClusterKind, "db", (cluster) => readDatabase(cluster).status.state === "paused");
  const { message } = await sites.refloat("clone db early --to latest");
  expect(message).toMatch(/This data ends where the mirror's archive does, at .* may hold later commits/);
  expect(await sites.ledger.read(() => sites.connect("early"))).toEqual(mirrored);
  expect(tasks()).toHaveLength(1);
});

step("the task goes with the last mirror", async () => {
  await setMirrors(null);
  await expect.poll(tasks, PATIENTLY).toEqual([]);
  await expect.poll(async () => (await sites.protection())?.mirrors, PATIENTLY).toBeUndefined();
});
