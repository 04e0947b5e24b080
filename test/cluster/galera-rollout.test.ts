import { readdir } from "node:fs/promises";
import { afterAll, beforeAll, expect } from "vitest";
import { secretKind } from "../../shared/resources/core.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { databaseHolder } from "../../workers/runtime/database-lease.ts";
import { archivingTo, keysOf } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { command } from "./support/command.ts";
import { HAPROXY } from "./support/galera-spec.ts";
import { GALERA_IMAGE, SANDBOX_IMAGE } from "./support/images/names.ts";
import { containerdSocketOf } from "./support/node/layout.ts";
import { podKind } from "./support/pods.ts";
import { ProxyWriter } from "./support/proxy-writer.ts";
import { node } from "./support/test-node.ts";

const NAME = "db";
const ORDINALS = [0, 1, 2];
const NEW_IMAGE = `${GALERA_IMAGE}-next`;
const DISK = {
  type: "filesystem",
  volume: { persistentVolumeClaim: { resources: { requests: { storage: "1Gi" } } } },
};

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;
let writer: ProxyWriter;
let onDisk: string;

beforeAll(async () => {
  const ctr = ["--address", containerdSocketOf(node.dir), "--namespace", "k8s.io"];
  await command("ctr", [...ctr, "images", "tag", "--force", `docker.io/${GALERA_IMAGE}`, `docker.io/${NEW_IMAGE}`]);
  world = await startClusterWorld();
  operations = clusterOperations(world, NAME);
  const backup = { ...archivingTo("s3").backup, storages: { disk: DISK } };
  await world.createGalera(NAME, { updateStrategy: "SmartUpdate", haproxy: HAPROXY, backup });
  writer = await ProxyWriter.start(world, NAME);
});
afterAll(async () => {
  await writer?.stop();
  await world?.stop();
});

const cluster = async () => (await world.kube.get(pxcClusterKind, world.id(NAME))) ?? expect.unreachable();
const patch = (change: object) => world.kube.patch(pxcClusterKind, world.id(NAME), change);
const holder = () => databaseHolder(world.kube, world.namespace, { kind: pxcClusterKind.kind, name: NAME });
const podUids = () =>
  Promise.all(ORDINALS.map(async (n) => (await world.kube.get(podKind, world.id(`${NAME}-pxc-${n}`)))?.metadata.uid));
const podsOf = (component: string, field: string) =>
  world.kubectl("get", "pods", `-lapp.kubernetes.io/component=${component}`, `-ojsonpath={.items[*].${field}}`);
const imagesOf = (component: string) => podsOf(component, "spec.containers[0].image");

function shown(state: string, text: RegExp): Promise<string> {
  return world.waitFor(`the cluster to be ${state} with ${text}`, async () => {
    const { status } = await cluster();
    const message = status?.message?.join(" ") ?? "";
    return status?.state === state && text.test(message) && message;
  });
}

async function expectEveryCommit() {
  await world.galeraReady(NAME);
  await writer.progress();
  for (const member of await world.connectAll(NAME)) expect(await writer.missingFrom(member)).toEqual([]);
}

async function killAll() {
  const script = 'kill -KILL "$(cat /tmp/mysql.pid)"';
  await Promise.all(
    ORDINALS.map((n) => world.kubectl("exec", `${NAME}-pxc-${n}`, "-c", "pxc", "--", "sh", "-c", script)),
  );
  await operations.waitFor(pxcClusterKind, NAME, ({ status }) => status?.pxc?.ready === 0);
}

const step = story("images roll out while one client writes through HAProxy");

step("a broken image is refused before any member is replaced, while backups and the archiver go on", async () => {
  const { size = 0 } = HAPROXY;
  expect((await cluster()).status).toMatchObject({ size: 3 + size, ready: 3 + size });
  const archiver = await world.waitFor("the archiver", () => podsOf("pitr", "metadata.uid"));
  const before = await podUids();

  await patch({ spec: { pxc: { image: SANDBOX_IMAGE } } });
  expect(await shown("error", /No member was given image/)).toContain("no MariaDB or Percona XtraDB Cluster server");
  const backup = await operations.backUp("disk");
  onDisk = backup.name;

  expect(backup.status.image).toBe(GALERA_IMAGE);
  expect(await podUids()).toEqual(before);
  expect(await podsOf("pitr", "metadata.uid")).toBe(archiver);
  expect(writer.errors).toEqual([]);
});

step("a new image is tried on a fresh backup, and rolls with the writer last and no commit lost", async () => {
  const before = await podUids();
  await patch({ spec: { pxc: { image: NEW_IMAGE } } });
  await shown("initializing", /Waiting for Drill db-image-restore/);
  await world.waitFor("the trial's pod", async () => (await imagesOf("task")).includes(NEW_IMAGE));
  expect(await podUids()).toEqual(before);

  writer.takeLongestStallMs();
  const replaced = new Set<number>();
  const holders = new Set<string | undefined>();
  await world.waitFor("every member to be replaced", async () => {
    const uids = await podUids();
    for (const n of ORDINALS) if (uids[n] !== before[n]) replaced.add(n);
    holders.add((await holder())?.kind);
    return replaced.size === ORDINALS.length;
  });
  await expectEveryCommit();
  console.log(`Longest write stall: ${writer.takeLongestStallMs()} ms, with ${writer.errors.length} failed tries.`);

  expect([...replaced]).toEqual([2, 1, 0]);
  expect(holders).toContain(pxcClusterKind.kind);
  expect(await imagesOf("pxc")).toBe(ORDINALS.map(() => NEW_IMAGE).join(" "));
  expect((await cluster()).status?.pxc?.image).toBe(NEW_IMAGE);
  expect(await holder()).toBeUndefined();
  const [backup, ...others] = await world.kube.list(backupKind, { namespace: world.namespace });
  expect([backup?.status, others]).toMatchObject([{ state: "Succeeded", storageName: "s3", image: GALERA_IMAGE }, []]);
  const drills = await world.kube.list(drillKind, { namespace: world.namespace });
  expect(drills.find(({ spec }) => spec?.backupName === backup?.metadata.name)?.status?.state).toBe("Succeeded");
});

step("OnDelete restarts nobody, and a member that does not come back halts a roll-out until it is undone", async () => {
  const before = await podUids();
  const configuration = (await cluster()).spec?.pxc?.configuration;
  await patch({ spec: { updateStrategy: "OnDelete", pxc: { configuration: `${configuration}no_such_setting=1\n` } } });
  await shown("initializing", /waits for you to delete/);
  expect(await podUids()).toEqual(before);

  await patch({ spec: { updateStrategy: null } });
  await shown("error", /halted, since db-pxc-2 did not come back.*no_such_setting/);
  expect(await holder()).toBeUndefined();
  await writer.progress();

  await patch({ spec: { pxc: { configuration } } });
  await expectEveryCommit();
  expect((await podUids()).slice(0, 2)).toEqual(before.slice(0, 2));
});

step("after every member is killed at once, the cluster returns by itself with every acknowledged commit", async () => {
  writer.takeLongestStallMs();
  await killAll();
  await expectEveryCommit();
  console.log(`No write for ${writer.takeLongestStallMs()} ms after the crash.`);
});

step("RollingUpdate leaves the restarts to Kubernetes, and loses no commit", async () => {
  const before = await podUids();
  await patch({ spec: { updateStrategy: "RollingUpdate", pxc: { annotations: { changed: "yes" } } } });
  await shown("initializing", /waits for Kubernetes/);
  await expectEveryCommit();
  expect((await podUids()).filter((uid) => before.includes(uid))).toEqual([]);
});

step("without autoRecovery it waits after a crash until the position that it names is approved", async () => {
  await patch({ spec: { pxc: { autoRecovery: false } } });
  await world.galeraReady(NAME);
  await killAll();
  const position = /refloat\.dev\/recover to (\S+)\./.exec(await shown("error", /autoRecovery is false/))?.[1];
  await world.kubectl("annotate", `pxc/${NAME}`, `refloat.dev/recover=${position}`);
  await expectEveryCommit();
});

step("finalizers of both spellings stop member 0 last and delete the data, but no backup", async () => {
  await writer.stop();
  const finalizers = ["delete-pxc-pods-in-order", "percona.com/delete-pxc-pvc", "delete-proxysql-pvc", "delete-ssl"];
  await patch({ metadata: { finalizers } });
  const files = () => world.volumeFolder(`xb-${onDisk}`).then((folder) => readdir(folder, { recursive: true }));
  const store = await world.openStore("s3");
  const manifests = async () => (await keysOf(store)).filter((key) => key.endsWith("manifest.json"));
  const before = { files: await files(), manifests: await manifests() };
  expect([before.files.length > 1, before.manifests.length]).toEqual([true, 1]);

  await world.kube.delete(pxcClusterKind, world.id(NAME));
  await world.waitFor("the cluster to go", async () => {
    const [first, ...others] = await podUids();
    if (!first) expect.soft(others).toEqual([undefined, undefined]);
    return !(await world.kube.get(pxcClusterKind, world.id(NAME)));
  });
  const claims = () => world.kubectl("get", "pvc", "-ojsonpath={.items[*].metadata.name}");
  await world.waitFor("the members' claims to go", async () => !(await claims()).includes("datadir"));

  expect(await claims()).toBe(`xb-${onDisk}`);
  for (const name of [`${NAME}-secrets`, `internal-${NAME}`, `${NAME}-ssl`, `${NAME}-ssl-internal`])
    expect(await world.kube.get(secretKind, world.id(name))).toBeUndefined();
  expect({ files: await files(), manifests: await manifests() }).toEqual(before);
  for (const kind of [backupKind, pxcBackupKind]) {
    const kept = await world.kube.list(kind, { namespace: world.namespace });
    expect(kept.map(({ metadata, status }) => [metadata.deletionTimestamp, status?.state])).toEqual([
      [undefined, "Succeeded"],
    ]);
  }
});
