import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { isDamaged, isGood, proofsOf } from "../../shared/database/operations/backups.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { type Drill, drillKind } from "../../shared/resources/operations/drill.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { killAgents } from "../support/agents.ts";
import { type Ledger, openLedger, watchClient } from "../support/ledger.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { ALLOW_WEBHOOKS, startReceiver } from "../support/webhook-receiver.ts";
import { startWorld, type World } from "../support/world.ts";

// One database and one encrypted backup.
let world: World;
let ledger: Ledger;
let hook: Awaited<ReturnType<typeof startReceiver>>;
let backup: Awaited<ReturnType<ReturnType<typeof operationsOn>["backUp"]>>;
let client: Awaited<ReturnType<typeof watchClient>>;
let position: string;
let count = 0;

const newKey = () => randomBytes(32).toString("base64");
const executed = async () => (await ledger.sql("SELECT @@global.gtid_executed"))[0][0];
const theBackup = () => world.get(pxcBackupKind, backup.name);

beforeAll(async () => {
  [world, hook] = await Promise.all([startWorld(ALLOW_WEBHOOKS), startReceiver()]);
  await world.kube.create(secretKind, { metadata: world.id("keys"), stringData: { key: newKey() } });
  await world.create(backupPolicyKind, "db", {
    targetRef: { kind: pxcClusterKind.kind, name: "db" },
    encryption: { secretName: "keys" },
    notifications: [await hook.webhook(world)],
    drills: { checks: [{ name: "replayed", sql: "SELECT COUNT(*) = 10 FROM shop.ledger;" }] },
  });
  await world.createMysql("db", archivingTo("s3"));
  const operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  backup = await operations.backUp("s3");
  for (const _ of [1, 2]) {
    await ledger.add(5);
    await operations.restorableTo(backup.name, (await ledger.markSecond()).at);
  }
  position = await executed();
  client = await watchClient(await world.mysql("db"));
});

afterAll(async () => {
  await world?.stop();
  await hook?.stop();
});

async function start(spec: object) {
  return (await world.create(drillKind, `drill-${++count}`, { pxcCluster: "db", ...spec })).metadata.name;
}

async function ended(name: string, reason: string) {
  const isFinal = ({ status }: Drill) => status?.completed;
  const { status = {} } = await world.waitFor(drillKind, name, isFinal, { timeoutMs: 280_000 });
  expect(status.reason, await world.explain(drillKind, name)).toBe(reason);
  expect(status.state).toBe(reason === "Passed" ? "Succeeded" : "Failed");
  return { name, ...status };
}

const drill = async (spec: object, reason: string) => ended(await start(spec), reason);

async function withChecks<T>(checks: object[], use: () => Promise<T>) {
  const usual = (await world.get(backupPolicyKind, "db")).spec?.drills;
  await world.patch(backupPolicyKind, "db", { spec: { drills: { checks } } });
  return use().finally(() => world.patch(backupPolicyKind, "db", { spec: { drills: usual } }));
}

/** The drill fails, marks the backup and raises an alert. */
async function expectCaught(spec: { mode?: string }, reason: string, words: string) {
  const { name, message, inconclusive } = await drill(spec, reason);
  expect({ message, inconclusive }).toEqual({ message: expect.stringContaining(words), inconclusive: false });
  const marked = await theBackup();
  expect(isGood(marked)).toBe(false);
  const [type, alert] = spec.mode ? ["Verified", "VerifyFailed"] : ["Drilled", "DrillFailed"];
  expect(findCondition(marked.status?.conditions, type)).toMatchObject({ status: "False", reason });
  await hook.received({ alert, state: "firing", object: name });
  return marked;
}

/** Runs `check` while one stored object has a flipped bit, or is gone. */
async function withDamage(key: string, damage: "flip" | "delete", check: () => Promise<unknown>) {
  const store = world.stores.s3;
  const original = await store.get(key);
  const flipped = Buffer.from(original);
  flipped[flipped.length - 20] ^= 1;
  await (damage === "flip" ? store.put(key, flipped) : store.delete([key]));
  await check().finally(() => store.put(key, original));
}

const step = story("drills and verifies catch each kind of damage to one backup, and leave the database alone");

step("a request that names no usable backup is refused", async () => {
  expect((await drill({ backupName: "nope" }, "BackupNotFound")).message).toContain('"nope"');
  expect((await drill({ backupName: backup.name, pxcCluster: "other" }, "InvalidSource")).inconclusive).toBe(true);
  const checks = [{ name: "zero", sql: "SELECT 1", timeoutSeconds: 0 }];
  const { message } = await withChecks(checks, () => drill({}, "CheckInvalid"));
  expect(message).toContain("spec.drills.checks[0].timeoutSeconds");
});

step("a check can neither write, read files or passwords, nor run on, and a faulty one marks nothing", async () => {
  const stolen = join(world.home, "stolen");
  const checks = Object.entries({
    write: "DELETE FROM shop.orders",
    outfile: `SELECT 1 INTO OUTFILE '${stolen}'`,
    hashes: "SELECT COUNT(*) FROM mysql.user",
    two: "SELECT 1; DROP TABLE shop.orders",
    text: "SELECT item FROM shop.orders",
    quoting: "SELECT UUID_TO_BIN(item) FROM shop.orders",
    "no-file": "SELECT LOAD_FILE('/etc/passwd') IS NULL",
    intact: "SELECT COUNT(*) = 2 FROM shop.orders",
  }).map(([name, sql]) => ({ name, sql }));
  const slow = { name: "slow", sql: "SELECT SLEEP(1000)", timeoutSeconds: 1 };
  const { message = "", inconclusive } = await withChecks([...checks, slow], () => drill({}, "CheckInvalid"));

  const named = [...message.matchAll(/The check "([\w-]+)"/g)].map(([, name]) => name);
  expect(named).toEqual(["write", "outfile", "hashes", "two", "text", "quoting", "slow"]);
  expect(message).toContain("error 1411");
  expect(message).not.toContain("tea");
  expect(existsSync(stolen)).toBe(false);
  expect(inconclusive).toBe(true);
  expect(proofsOf(await theBackup())).toEqual({});
});

step("a failing SQL check is caught, and the backup still counts as restorable", async () => {
  const checks = [
    { name: "enough orders", sql: "SELECT COUNT(*) > 1000 FROM shop.orders" },
    { name: "gone", sql: "SELECT COUNT(*) FROM gone.orders" },
  ];
  const words = '"enough orders" gave 0. The check "gone" reads a database that the copy does not have';
  expect(isDamaged(await withChecks(checks, () => expectCaught({}, "CheckFailed", words)))).toBe(false);
});

step("a missing segment is caught", async () => {
  const key = (await keysOf(world.stores.s3, "timelines/")).filter((name) => name.includes("/segments/")).at(-2);
  await withDamage(key as string, "delete", () => expectCaught({}, "BinlogGapDetected", "are missing"));
});

step("a damaged part is caught by a drill and by a verify", async () => {
  const [key] = await keysOf(world.stores.s3, `${backup.folder}/part`);
  await withDamage(key, "flip", async () => {
    expect(isDamaged(await expectCaught({}, "PartDamaged", key))).toBe(true);
    await expectCaught({ mode: "Verify" }, "PartDamaged", key);
  });
});

step("none of that touched the live database", async () => {
  expect(await client.stop()).toEqual([]);
  expect(await executed()).toBe(position);
  await ledger.expectEveryCommit();
  expect(readdirSync(join(world.home, "volumes", world.namespace, "mysql/db/work"))).toEqual([]);
});

step(
  "with the database paused and its task killed, a drill passes, clears the marks and records its time",
  async () => {
    await world.patch(pxcClusterKind, "db", { spec: { pause: true } });
    await world.waitFor(pxcClusterKind, "db", ({ status }) => status?.state === "paused");
    const name = await start({ pxcCluster: undefined, backupName: backup.name });
    await world.waitFor(drillKind, name, () => killAgents(world.home) > 0);
    const { message, recoverySeconds } = await ended(name, "Passed");

    expect(message).toMatch(
      new RegExp(`at position ${position}, in [\\d.]+ s\\. \\d\\d tables and 1 SQL check passed`),
    );
    expect(recoverySeconds).toBeGreaterThan(0);
    const proven = await theBackup();
    expect(isGood(proven)).toBe(true);
    const proof = { passed: true, drill: name, recoverySeconds };
    expect(proofsOf(proven).drill).toMatchObject(proof);
    await world.waitFor(backupPolicyKind, "db", ({ status }) => status?.protection?.lastDrill?.drill === name);
    expect((await world.get(backupPolicyKind, "db")).status?.protection?.lastDrill).toMatchObject(proof);
    await hook.received({ alert: "DrillFailed", state: "resolved" });
    expect(readdirSync(join(world.home, "scratch"))).toEqual([]);
  },
);

step("a verify passes, and one without the key fails without marking the backup", async () => {
  const { name } = await drill({ mode: "Verify" }, "Passed");
  await world.kube.patch(secretKind, world.id("keys"), { stringData: { key: newKey() } });
  expect((await drill({ mode: "Verify" }, "EncryptionKeyNotFound")).inconclusive).toBe(true);
  expect(proofsOf(await theBackup()).verify).toMatchObject({ passed: true, drill: name });
});
