import { X509Certificate } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { TLSSocket } from "node:tls";
import { type ConnectionOptions, createConnection, type RowDataPacket } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { codeOf, messageOf } from "../../shared/errors.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { ROTATION } from "../../workers/hosts/pxc/passwords/plan-rotation.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { HAPROXY, SMALL_BUFFERS } from "./support/galera-spec.ts";
import { isReady, podKind } from "./support/pods.ts";
import { ProxyWriter } from "./support/proxy-writer.ts";

const NAME = "db";
const MEMBERS = [0, 1, 2];
const ANY_TLS = { rejectUnauthorized: false };
const NEW = { root: "it's \\ a n#w ?pässword", operator: "another-new-password" };

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;
let writer: ProxyWriter;
let earlyBackup: string;
let oldRoot: string;

beforeAll(async () => {
  world = await startClusterWorld();
  operations = clusterOperations(world, NAME);
  const pxc = { configuration: `${SMALL_BUFFERS}require_secure_transport=ON\n` };
  await world.createGalera(NAME, { pxc, haproxy: HAPROXY, ...archivingTo("s3") });
  writer = await ProxyWriter.start(world, NAME, { ssl: ANY_TLS });
  oldRoot = await secret(`${NAME}-secrets`, "root");
});
afterAll(async () => {
  await writer?.stop();
  await world?.stop();
});

const secret = async (secretName: string, secretKey: string) =>
  (await secretReader(world.kube, world.namespace)({ secretName, secretKey, optional: true })) ?? "";
const pods = () => Promise.all(MEMBERS.map((n) => world.kube.get(podKind, world.id(`${NAME}-pxc-${n}`))));
const runs = async () =>
  (await pods()).map((pod) => `${pod?.metadata.uid}/${pod?.status?.containerStatuses?.[0]?.restartCount}`);

async function open(ordinal: number, options: ConnectionOptions) {
  const host = (await pods())[ordinal]?.status?.podIP ?? expect.unreachable("The member has no address.");
  // The driver resumes a TLS session for the same `ssl` object, and is then shown no certificate.
  const fresh = structuredClone({ ssl: ANY_TLS, ...options });
  const connection = await createConnection({ host, user: "root", connectTimeout: 60_000, ...fresh });
  return connection.on("error", () => {});
}

/** What each member answers: the serial number of its certificate, or the error's code. */
function knock(options: ConnectionOptions) {
  const answers = MEMBERS.map(async (ordinal) => {
    const connection = await open(ordinal, options);
    const socket = (connection as unknown as { connection: { stream: TLSSocket } }).connection.stream;
    const serial = socket.getPeerCertificate().serialNumber;
    await connection.end();
    return serial;
  });
  return Promise.all(answers.map((answer) => answer.catch((error) => codeOf(error) ?? messageOf(error))));
}

const everyMember = (answer: unknown) => MEMBERS.map(() => answer);
const issuedSerial = async () => new X509Certificate(await secret(`${NAME}-ssl`, "tls.crt")).serialNumber;

async function expectEveryCommit() {
  for (const ordinal of MEMBERS) {
    const connection = await open(ordinal, { password: NEW.root });
    expect(await writer.missingFrom(connection)).toEqual([]);
    await connection.end();
  }
}

const step = story("TLS, passwords and users change while one client writes");

step("clients, Galera and state transfers use TLS, and a backup works where only TLS is allowed", async () => {
  const ssl = { ca: await secret(`${NAME}-ssl`, "ca.crt") };
  expect(await knock({ password: oldRoot, ssl })).toEqual(everyMember(await issuedSerial()));
  expect(await knock({ password: oldRoot, ssl: undefined })).toEqual(everyMember(expect.stringMatching(/^ER_/)));

  const connection = await open(1, { password: oldRoot });
  const [[row]] = await connection.query<RowDataPacket[]>("SELECT @@wsrep_provider_options AS options");
  await connection.end();
  expect(row?.options).toMatch(/gcache\.size = 16M.*socket\.ssl = YES/i);
  expect(await world.kubectl("logs", `${NAME}-pxc-1`, "-c", "pxc")).toContain("socat -u openssl-listen");
  earlyBackup = (await operations.backUp("s3")).name;
});

step("passwords and certificates rotate under load, across a worker's death, with no restart or refusal", async () => {
  const [before, oldSerial] = [await runs(), await issuedSerial()];
  const refusals: unknown[] = [];
  let knocking = true;
  // It signs in as a task would, and checks the certificate as a client would.
  const ssl = { ca: await secret(`${NAME}-ssl`, "ca.crt") };
  const visitor = (async () => {
    for (; knocking; await sleep(500)) {
      const password = await secret(`internal-${NAME}`, "root");
      refusals.push(...(await knock({ password, ssl })).filter((answer) => !/^[0-9A-F]+$/.test(String(answer))));
    }
  })();
  writer.errors.length = 0;

  try {
    await world.kube.patch(secretKind, world.id(`${NAME}-secrets`), { stringData: NEW });
    await world.kubectl("delete", "secrets", `${NAME}-ssl`, `${NAME}-ssl-internal`);
    const rotation = async () =>
      (await world.kube.get(secretKind, world.id(`internal-${NAME}`)))?.metadata.annotations?.[ROTATION];
    await world.waitFor("the rotation to begin", rotation);
    await world.kubectl("delete", "pods", "-lapp.kubernetes.io/component=worker", "--grace-period=0", "--force");
    await world.waitFor("the rotation to end", async () => !(await rotation()));
    await world.galeraReady(NAME);
    await writer.progress();
  } finally {
    knocking = false;
    await visitor;
  }

  expect([...refusals, ...writer.errors]).toEqual([]);
  expect(await runs()).toEqual(before);
  const serial = await issuedSerial();
  expect(serial).not.toBe(oldSerial);
  for (const [user, password] of Object.entries(NEW))
    expect(await knock({ user, password, ssl })).toEqual(everyMember(serial));
  expect(await knock({ password: oldRoot })).toEqual(everyMember("ER_ACCESS_DENIED_ERROR"));
  await operations.restorableTo(earlyBackup, Date.now());
  expect(await world.kubectl("logs", `${NAME}-pxc-0`, "-c", "pxc")).not.toContain(NEW.operator);
});

step("a new authority takes over under load, and the members then forget the old one", async () => {
  const [before, oldAuthority] = [await runs(), await secret(`${NAME}-ca-cert`, "tls.crt")];
  writer.takeLongestStallMs();
  await world.kubectl("delete", "secret", `${NAME}-ca-cert`);
  await world.waitFor("every member to be replaced", async () => {
    const now = await pods();
    return now.every((pod, n) => pod && isReady(pod) && !before[n]?.startsWith(pod.metadata.uid));
  });
  await world.galeraReady(NAME);
  await writer.progress();
  console.error(`Longest write stall during the change of authority: ${writer.takeLongestStallMs()} ms`);

  const ca = await secret(`${NAME}-ca-cert`, "tls.crt");
  expect(await secret(`${NAME}-ssl`, "ca.crt")).toBe(ca);
  expect(await knock({ password: NEW.root, ssl: { ca } })).toEqual(everyMember(await issuedSerial()));
  expect(await knock({ password: NEW.root, ssl: { ca: oldAuthority } })).toEqual(everyMember("HANDSHAKE_SSL_ERROR"));
  await expectEveryCommit();
});

step("the archiver and a new backup check the members against the new authority", async () => {
  await operations.restorableTo(earlyBackup, Date.now());
  await operations.backUp("s3");
  expect(await world.kubectl("get", "deployment", `${NAME}-pitr`, "--output=yaml")).toContain("key: client-ca.pem");
});

step("spec.users makes an account with its database and grants", async () => {
  const users = [{ name: "shop", dbs: ["it's a shop"], grants: ["SELECT", "CREATE"] }];
  await world.kube.patch(pxcClusterKind, world.id(NAME), { spec: { users } });
  await world.galeraReady(NAME);
  const password = await secret(`${NAME}-custom-user-secret`, "shop");
  const connection = await open(2, { user: "shop", password, database: "it's a shop" });
  await connection.query("CREATE TABLE orders (id INT PRIMARY KEY)");
  await expect(connection.query("INSERT INTO orders VALUES (1)")).rejects.toThrow("INSERT command denied");
  await connection.end();
});

step("a grant and a user that leave spec.users go on every member, and an account made by hand stays", async () => {
  const list = async (users: object[]) => {
    await world.kube.patch(pxcClusterKind, world.id(NAME), { spec: { users } });
    await world.galeraReady(NAME);
  };
  const shop = { user: "shop", password: await secret(`${NAME}-custom-user-secret`, "shop"), database: "it's a shop" };
  const root = await open(1, { password: NEW.root });
  await root.query("CREATE USER by_hand IDENTIFIED BY 'by-hand'");
  const typo = { name: "typo", dbs: [shop.database], grants: ["SELEKT", "PROCESS"] };
  await world.kube.patch(pxcClusterKind, world.id(NAME), { spec: { users: [{ name: "shop" }, typo] } });
  await operations.waitFor(pxcClusterKind, NAME, ({ status }) => status?.message?.join().includes("refused user typo"));

  await list([{ name: "shop", dbs: [shop.database], grants: ["SELECT"] }, { name: "typo" }]);
  const connection = await open(2, shop);
  await connection.query("SELECT * FROM orders");
  await expect(connection.query("CREATE TABLE more (id INT PRIMARY KEY)")).rejects.toThrow("CREATE command denied");
  const [recorded] = await root.query("SELECT 1 FROM mysql.refloat_grants WHERE privilege = 'SELECT'");
  expect(recorded).toHaveLength(1);
  await root.end();

  await list([]);
  await expect(connection.query("SELECT * FROM orders")).rejects.toThrow();
  expect(await knock(shop)).toEqual(everyMember("ER_ACCESS_DENIED_ERROR"));
  expect(await knock({ user: "by_hand", password: "by-hand" })).toEqual(everyMember(await issuedSerial()));
});

step(
  "a backup from before the rotations restores to the last commit, and only the present passwords work",
  async () => {
    await writer.stop();
    await operations.restore({ backupName: earlyBackup, pitr: { type: "latest" } });
    await world.galeraReady(NAME);
    await expectEveryCommit();
    expect(await knock({ user: "operator", password: NEW.operator })).toEqual(everyMember(await issuedSerial()));
    expect(await knock({ password: oldRoot })).toEqual(everyMember("ER_ACCESS_DENIED_ERROR"));
  },
);
