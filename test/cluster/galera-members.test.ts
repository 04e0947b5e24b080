import { execFile } from "node:child_process";
import { mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Connection, RowDataPacket } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { FIRST_MEMBER_ONLY } from "../../shared/resources/annotations.ts";
import { eventKind, secretKind } from "../../shared/resources/core.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { onKubernetes } from "../../workers/hosts/kubernetes-hosts.ts";
import { story } from "../support/story.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { REFLOAT_IMAGE } from "./support/test-node.ts";

const NAME = "db";
const WORK = ".refloat";
const GALERA_FILES = /^(grastate\.dat|gvwstate\.dat|galera\.cache|binlog\..*)$/;

let world: ClusterWorld;
let firstVolume: string;
let originalUuid: string;

beforeAll(async () => {
  world = await startClusterWorld();
  await world.createGalera(NAME);
  firstVolume = await world.volumeFolder(`datadir-${NAME}-pxc-0`);
});
afterAll(() => world?.stop());

const cluster = async () => (await world.kube.get(pxcClusterKind, world.id(NAME))) ?? expect.unreachable();
const patch = (change: object) => world.kube.patch(pxcClusterKind, world.id(NAME), change);
const firstMemberOnly = (value: "true" | null) => patch({ metadata: { annotations: { [FIRST_MEMBER_ONLY]: value } } });
const observe = async () =>
  onKubernetes({ kube: world.kube, agent: { name: REFLOAT_IMAGE } }).hosts.pxc.observe(await cluster());

async function column(member: Connection, sql: string, index = 0) {
  const [rows] = await member.query<RowDataPacket[][]>({ sql, rowsAsArray: true });
  return rows.map((row) => row[index]);
}

async function uuidOf(member: Connection): Promise<string> {
  return String((await column(member, "SHOW STATUS LIKE 'wsrep_cluster_state_uuid'", 1))[0]);
}

async function insert(ordinal: number, id: number) {
  await (await world.connect(NAME, ordinal)).query("INSERT INTO shop.orders VALUES (?)", [id]);
}

async function expectEveryMember(uuid: string, ids: number[]) {
  await world.galeraReady(NAME);
  const members = await world.connectAll(NAME);
  for (const member of members) {
    await member.query("SET SESSION wsrep_sync_wait = 1");
    expect(await column(member, "SELECT id FROM shop.orders ORDER BY id")).toEqual(ids);
    expect(await uuidOf(member)).toBe(uuid);
    expect(await column(member, "SHOW STATUS LIKE 'wsrep_cluster_size'", 1)).toEqual([String(members.length)]);
  }
}

async function expectOneGtidPosition() {
  const members = await world.connectAll(NAME);
  const positions = new Set<unknown>();
  for (const member of members) {
    await member.query("SET SESSION wsrep_sync_wait = 1; SELECT COUNT(*) FROM shop.orders");
    positions.add((await column(member, "SELECT @@gtid_binlog_pos"))[0]);
  }
  expect([...positions]).toEqual([expect.stringMatching(/^1-1-\d+$/)]);
}

async function pause() {
  await patch({ spec: { pause: true } });
  await world.waitFor("every member to stop", async () => (await observe()).members.length === 0);
}

const resume = () => patch({ spec: { pause: false } });

async function killServers(ordinals: number[]) {
  const script = 'kill -KILL "$(cat /tmp/mysql.pid)"';
  await Promise.all(
    ordinals.map((n) => world.kubectl("exec", `${NAME}-pxc-${n}`, "-c", "pxc", "--", "sh", "-c", script)),
  );
  await world.waitFor("the killed members to serve again", async () => {
    const { members } = await observe();
    return ordinals.every((n) => members[n]?.ready && members[n].crashes > 0);
  });
}

async function moveEntries(from: string, to: string) {
  await mkdir(to, { recursive: true });
  for (const name of await readdir(from)) if (name !== WORK) await rename(join(from, name), join(to, name));
}

/** Puts the early copy of member 0 in place of its data, which it keeps in the work folder. */
async function swapInEarlyCopy(leaveOut?: RegExp) {
  await rm(join(firstVolume, WORK, "old"), { recursive: true, force: true });
  await moveEntries(firstVolume, join(firstVolume, WORK, "old"));
  await copyEntries(join(firstVolume, WORK, "early"), firstVolume, leaveOut);
}

async function copyEntries(from: string, to: string, leaveOut?: RegExp) {
  const names = (await readdir(from)).filter((name) => name !== WORK && !leaveOut?.test(name));
  await mkdir(to, { recursive: true });
  await promisify(execFile)("cp", ["-a", ...names.map((name) => join(from, name)), to]);
}

const step = story("three members go through scaling, crashes and swaps of their data");

step("three members form one cluster, agree on GTIDs, and made none for the accounts", async () => {
  const first = await world.connect(NAME, 0);
  originalUuid = await uuidOf(first);
  expect(await column(first, "SELECT @@gtid_binlog_pos")).toEqual([""]);

  await first.query("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY)");
  await insert(1, 1);
  await insert(2, 2);
  await expectEveryMember(originalUuid, [1, 2]);
  await expectOneGtidPosition();
  expect((await cluster()).status).toMatchObject({
    host: `${NAME}-pxc.${world.namespace}`,
    pxc: { size: 3, ready: 3, version: expect.stringContaining("MariaDB") },
  });
});

step("a password is rotated without a change to the members' other objects", async () => {
  const versions = () =>
    world.kubectl(
      "get",
      "statefulsets,services,configmaps,poddisruptionbudgets",
      `-lapp.kubernetes.io/instance=${NAME}`,
      "-ojsonpath={.items[*].metadata['name','generation','annotations']} {.items[*].data}",
    );
  const before = await versions();
  await world.kube.patch(secretKind, world.id(`${NAME}-secrets`), { stringData: { operator: "it's \\ n#w" } });
  await world.waitFor("the rotation", async () =>
    (await world.kube.list(eventKind, { namespace: world.namespace })).some(
      ({ reason, message }) => reason === "PasswordsRotated" && message.includes("of operator "),
    ),
  );
  expect(await versions()).toBe(before);
});

step("an unsafe size is refused until it is allowed, and the cluster scales down and up", async () => {
  await world.kubectl("scale", `pxc/${NAME}`, "--replicas=2");
  const message = await world.waitFor("the refusal", async () => {
    const { status } = await cluster();
    return status?.state === "error" && status.message?.join();
  });
  expect(message).toMatch(/spec\.pxc\.size is 2.*unsafeFlags\.pxcSize/);
  expect((await observe()).members.map(({ ready }) => ready)).toEqual([true, true, true]);

  await patch({ spec: { unsafeFlags: { pxcSize: true } } });
  await expectEveryMember(originalUuid, [1, 2]);
  expect((await observe()).members).toHaveLength(2);
  await insert(0, 3);
  await world.kubectl("scale", `pxc/${NAME}`, "--replicas=3");
  await expectEveryMember(originalUuid, [1, 2, 3]);
});

step("it resumes from the most advanced member when member 0 is behind", async () => {
  await pause();
  await copyEntries(firstVolume, join(firstVolume, WORK, "early"));
  await resume();
  await world.galeraReady(NAME);
  await insert(2, 4);

  await pause();
  await swapInEarlyCopy();
  await resume();
  await expectEveryMember(originalUuid, [1, 2, 3, 4]);
});

step("it comes back whole after every server is killed at once", async () => {
  await insert(1, 5);
  await killServers([0, 1, 2]);
  await expectEveryMember(originalUuid, [1, 2, 3, 4, 5]);
});

step("restored data that will not start says why, and the original cluster resumes after the swap back", async () => {
  await pause();
  await swapInEarlyCopy(GALERA_FILES);
  await writeFile(join(firstVolume, "ibdata1"), "not a tablespace");
  await firstMemberOnly("true");
  await resume();
  const [member, ...others] = await world.waitFor("member 0 to crash", async () => {
    const { members } = await observe();
    return members[0]?.crashes ? members : undefined;
  });
  expect(member).toMatchObject({ ready: false, problem: expect.stringContaining("InnoDB") });
  expect(others).toEqual([]);

  await pause();
  await moveEntries(firstVolume, join(firstVolume, WORK, "broken"));
  await moveEntries(join(firstVolume, WORK, "old"), firstVolume);
  await firstMemberOnly(null);
  await resume();
  await expectEveryMember(originalUuid, [1, 2, 3, 4, 5]);
});

step(
  "restored data starts a new history, which survives a crash and a stop and replaces the others' data",
  async () => {
    await pause();
    await swapInEarlyCopy(GALERA_FILES);
    await firstMemberOnly("true");
    await resume();
    await world.waitFor("member 0 to serve", async () => (await observe()).members[0]?.ready);
    const newUuid = await uuidOf(await world.connect(NAME, 0));
    expect(newUuid).not.toBe(originalUuid);
    const login = [
      "exec",
      `${NAME}-pxc-0`,
      "-c",
      "pxc",
      "--",
      "env",
      "MYSQL_PWD=it's \\ n#w",
      "mariadb",
      "-S/tmp/mysql.sock",
    ];
    expect(await world.kubectl(...login, "-uoperator", "-Ne", "SELECT CURRENT_USER()")).toContain("operator@%");

    await killServers([0]);
    await insert(0, 6);
    await pause();
    await firstMemberOnly(null);
    await resume();
    await expectEveryMember(newUuid, [1, 2, 3, 6]);
    await insert(2, 7);
    await expectOneGtidPosition();

    expect(await column(await world.connect(NAME, 0), "SHOW DATABASES")).not.toContainEqual(
      expect.stringContaining("refloat"),
    );
    expect(await readdir(await world.volumeFolder(`datadir-${NAME}-pxc-1`))).not.toContain(WORK);
  },
);
