import { type Connection, createConnection, type RowDataPacket } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { eventKind } from "../../shared/resources/core.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { REPLICATION_POD } from "../../workers/hosts/pxc/replication/replication.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { HAPROXY } from "./support/galera-spec.ts";
import { podKind } from "./support/pods.ts";
import { ProxyWriter } from "./support/proxy-writer.ts";

const [SOURCE, REPLICA] = ["east", "west"];
const CHANNEL = "east_to_west";
const CLERK = { user: "clerk", password: "clerks-password" };

let world: ClusterWorld;
let writer: ProxyWriter;

beforeAll(async () => {
  world = await startClusterWorld();
  await world.createGalera(SOURCE, {
    haproxy: HAPROXY,
    pxc: { replicationChannels: [{ name: CHANNEL, isSource: true }] },
  });
  await world.createGalera(REPLICA, {
    secretsName: `${SOURCE}-secrets`,
    sslSecretName: `${SOURCE}-ssl`,
    unsafeFlags: { pxcSize: true },
    pxc: { size: 2 },
    ...archivingTo("azure"),
  });
  writer = await ProxyWriter.start(world, SOURCE);
  await (await world.connect(SOURCE, 0)).query("CREATE USER ? IDENTIFIED BY ?; GRANT ALL ON `load`.* TO ?", [
    CLERK.user,
    CLERK.password,
    CLERK.user,
  ]);
});
afterAll(async () => {
  await writer?.stop();
  await world?.stop();
});

const sourceHost = (ordinal: number) => `${SOURCE}-pxc-${ordinal}.${SOURCE}-pxc.${world.namespace}.svc`;
const replica = async () => (await world.kube.get(pxcClusterKind, world.id(REPLICA))) ?? expect.unreachable();
const setChannels = (replicationChannels: object[]) =>
  world.kube.patch(pxcClusterKind, world.id(REPLICA), { spec: { pxc: { replicationChannels } } });

async function rows(connection: Connection, sql: string) {
  return (await connection.query<RowDataPacket[]>(sql))[0];
}

/** For each member of the replica, the source of each of its channels. */
async function channels() {
  const members = await world.connectAll(REPLICA);
  const states = await Promise.all(members.map((member) => rows(member, "SHOW ALL SLAVES STATUS")));
  for (const member of members) member.destroy();
  return states.map((list) => list.map(({ Connection_name, Master_Host }) => `${Connection_name}@${Master_Host}`));
}

async function labelled() {
  const labelSelector = `${REPLICATION_POD}=true`;
  return (await world.kube.list(podKind, { namespace: world.namespace, labelSelector })).map(
    (pod) => pod.metadata.name,
  );
}

/** Every member of the replica gets all that the source has acknowledged by now. */
async function caughtUp(ordinals = [0, 1]) {
  await writer.progress();
  const last = writer.acknowledged.at(-1) ?? 0;
  for (const ordinal of ordinals) {
    const member = await world.connect(REPLICA, ordinal);
    await world.waitFor(`member ${ordinal} of the replica to catch up`, async () =>
      (await writer.missingFrom(member)).every((id) => id > last),
    );
    member.destroy();
  }
}

async function clerkWrites(ordinal: number, id: number) {
  const host = (await world.kube.get(podKind, world.id(`${REPLICA}-pxc-${ordinal}`)))?.status?.podIP;
  const connection = await createConnection({ host: host ?? expect.unreachable(), ...CLERK });
  await connection.query("INSERT INTO `load`.numbers VALUES (?)", [id]).finally(() => connection.destroy());
}

const step = story("a replica follows its source through failures, a restore and its promotion");

step("an empty cluster becomes a read-only replica of the heaviest source, over checked TLS", async () => {
  const sourcesList = [0, 1, 2].map((ordinal) => ({ host: sourceHost(ordinal), weight: 10 * (ordinal + 1) }));
  const configuration = { sourceRetryCount: 2, ssl: true, ca: "/etc/mysql/ssl/ca.crt" };
  await setChannels([{ name: CHANNEL, isSource: false, sourcesList, configuration }]);
  await world.galeraReady(REPLICA);
  await caughtUp();

  expect(await channels()).toEqual([[`${CHANNEL}@${sourceHost(2)}`], []]);
  expect(await labelled()).toEqual([`${REPLICA}-pxc-0`]);
  for (const ordinal of [0, 1]) await expect(clerkWrites(ordinal, -1)).rejects.toThrow("read-only");
  expect((await replica()).status?.pxcReplication?.replicationChannels).toEqual([
    { name: CHANNEL, ...configuration, sourceConnectRetry: 60, sslSkipVerify: false },
  ]);
});

step("it leaves a source that fails, returns once that serves again, and loses no commit", async () => {
  const script = 'kill -KILL "$(cat /tmp/mysql.pid)"';
  await world.kubectl("exec", `${SOURCE}-pxc-2`, "-c", "pxc", "--", "sh", "-c", script);
  const killedAt = Date.now();
  await caughtUp();
  console.error(`The replica had caught up ${Date.now() - killedAt} ms after its source was killed`);
  // Which of the others it takes meanwhile depends on which is first to serve after Galera has regrouped.
  const others = [0, 1].map((ordinal) => `from ${sourceHost(ordinal)}`);
  await world.waitFor("the Event", async () =>
    (await world.kube.list(eventKind, { namespace: world.namespace })).some(
      ({ reason, message }) => reason === "ReplicationSourceChanged" && others.some((text) => message.includes(text)),
    ),
  );
  await world.galeraReady(SOURCE);
  await world.waitFor("the return", async () => (await channels())[0]?.[0] === `${CHANNEL}@${sourceHost(2)}`);
  await caughtUp();
});

step("another member takes the channel over and hands it back, and nothing is applied twice", async () => {
  await world.kubectl("delete", "pod", `${REPLICA}-pxc-0`, "--wait=false");
  await world.waitFor("member 1 to be labelled", async () => (await labelled()).includes(`${REPLICA}-pxc-1`));
  await caughtUp([1]);
  await world.waitFor("member 0 to run the channel again", async () => {
    const [first, second] = await channels();
    return first?.length === 1 && second?.length === 0;
  });
  await caughtUp();
  expect(await labelled()).toEqual([`${REPLICA}-pxc-0`]);
});

step("it goes on from a restored backup of the source", async () => {
  const { name } = await clusterOperations(world, SOURCE).backUp("s3");
  await clusterOperations(world, REPLICA).restore({ backupName: name });
  await world.galeraReady(REPLICA);
  await caughtUp();
  expect((await replica()).status?.message).toBeUndefined();
});

step("without its channel it takes writes, and its own backup restores both kinds of commit", async () => {
  const operations = clusterOperations(world, REPLICA, "promoted");
  const { name } = await operations.backUp("azure");
  await caughtUp();
  await writer.stop();
  const member = await world.connect(REPLICA, 0);
  await world.waitFor("the last commits", async () => (await writer.missingFrom(member)).length === 0);

  await setChannels([{ name: CHANNEL, isSource: true }]);
  expect((await world.galeraReady(REPLICA)).status?.pxcReplication).toBeUndefined();
  expect([await channels(), await labelled()]).toEqual([[[], []], []]);
  await clerkWrites(1, -1);

  await operations.restore({ backupName: name, pitr: { type: "latest" } });
  const restored = await world.connect(REPLICA, 0);
  expect(await writer.missingFrom(restored)).toEqual([]);
  expect(await rows(restored, "SELECT id FROM `load`.numbers WHERE id < 0")).toEqual([{ id: -1 }]);
});
