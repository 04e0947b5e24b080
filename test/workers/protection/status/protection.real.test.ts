import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { homeAt } from "../../../../infra/stack/home.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { MISSED_SINCE } from "../../../../shared/resources/annotations.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { backupKind } from "../../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { readProtection } from "../../../../shared/resources/policy/protection.ts";
import { statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { archivingTo, keysOf, operationsOn } from "../../../support/operations.ts";
import { story } from "../../../support/story.ts";
import { until } from "../../../support/until.ts";
import { type Receiver, startReceiver } from "../../../support/webhook-receiver.ts";
import { startWorld, type World } from "../../../support/world.ts";

const targetRef = { kind: pxcClusterKind.kind, name: "shop" };
let world: World;
let hook: Receiver;
let operations: ReturnType<typeof operationsOn>;

beforeAll(async () => {
  hook = await startReceiver();
  world = await startWorld({ REFLOAT_WEBHOOK_HOSTS: new URL(hook.url).host });
  operations = operationsOn(world, "shop");
  await world.createMysql("shop", archivingTo("s3"));
});
afterAll(async () => {
  hook.stop();
  await world.stop();
});

const protectedAs = (reason: string) =>
  world.waitFor(
    pxcClusterKind,
    "shop",
    ({ status }) => findCondition(status?.conditions, "Protected")?.reason === reason,
  );
const policyIs = (name: string, type: string, reason: string) =>
  world.waitFor(backupPolicyKind, name, ({ status }) => findCondition(status?.conditions, type)?.reason === reason);
const setPolicy = (spec: object) => world.patch(backupPolicyKind, "main", { spec });
const setCluster = (spec: object) => world.patch(pxcClusterKind, "shop", { spec });
const statesOf = (type: string) =>
  hook
    .alerts()
    .filter(({ alert }) => alert === type)
    .map(({ state }) => state);
const recovered = (type: string) => until(() => expect(statesOf(type)).toEqual(["firing", "resolved"]));

const step = story("a database's protection and alerts follow its schedules, policies, archive and drills");

step("shows a bad schedule and the next run of a good one on a cluster without a policy", async () => {
  await protectedAs("NoBackup");
  const schedule = [
    { name: "good", schedule: "CRON_TZ=Asia/Tokyo @yearly", storageName: "s3" },
    { name: "bad", schedule: "0 25 * * *", storageName: "s3" },
  ];
  await setCluster({ backup: { schedule } });
  const cluster = await protectedAs("InvalidSchedule");
  expect(readProtection(cluster)?.schedules).toMatchObject([
    { name: "good", nextRun: expect.stringMatching(/-12-31T15:00:00Z$/) },
    { name: "bad", problem: expect.stringContaining('"25" is no hour') },
  ]);
  expect(cluster.status?.conditions?.map(({ type }) => type)).toEqual(["Protected", "initializing", "ready"]);
  await setCluster({ backup: { schedule: null } });
  await protectedAs("NoBackup");
});

step("says in each policy's status what keeps it from working", async () => {
  await world.create(backupPolicyKind, "main", { targetRef, notifications: [await hook.webhook(world)] });
  await world.create(backupPolicyKind, "second", { targetRef });
  await world.create(backupPolicyKind, "other", { targetRef: { kind: "Deployment", name: "pg" } });
  await policyIs("main", "Ready", "Accepted");
  await policyIs("second", "Ready", "Superseded");
  await policyIs("other", "Protected", "UnsupportedTarget");

  await world.patch(backupPolicyKind, "other", { spec: { targetRef: { kind: "StatefulSet" } } });
  await policyIs("other", "Protected", "TargetNotFound");
  const template = { metadata: { labels: { app: "pg" } }, spec: { containers: [{ name: "pg", image: "postgres" }] } };
  await world.create(statefulSetKind, "pg", { selector: { matchLabels: { app: "pg" } }, template });
  await world.patch(backupPolicyKind, "other", {
    spec: { storage: world.storages.s3, encryption: { secretName: "keys" } },
  });
  await policyIs("other", "Protected", "EncryptionKeyMissing");
  await world.kube.create(secretKind, { metadata: world.id("keys"), stringData: { first: "ab".repeat(32) } });
  expect((await policyIs("other", "Protected", "SnapshotsOnly")).status?.protection?.status).toBe("Unknown");
});

step(
  "keeps an alert through a receiver's outage, an emptied Valkey and a killed worker, and sends none to a host that is not allowed",
  async () => {
    const stranger = await startReceiver();
    onTestFinished(stranger.stop);
    await setPolicy({
      notifications: [{ name: "on-call", secretName: "on-call" }, await stranger.webhook(world, "stranger")],
    });
    hook.answerWith(503);
    const name = await operations.startBackup("tape");
    const { status } = await world.waitFor(
      backupPolicyKind,
      "main",
      (policy) => policy.status?.notifications?.every(({ retry }) => retry) && policy.status.notifications.length === 2,
    );
    expect(status?.notifications?.map(({ retry }) => retry?.cause)).toEqual([
      expect.stringContaining("503"),
      expect.stringContaining("REFLOAT_WEBHOOK_HOSTS"),
    ]);
    expect(findCondition(status?.conditions, "Ready")?.reason).toBe("WebhookHostNotAllowed");
    const visible = [
      JSON.stringify(status),
      await valkeyContents(),
      readFileSync(join(homeAt(world.home).logs, "worker.log")),
    ].join();
    expect(visible).not.toMatch(new RegExp(`hidden-path|${hook.signingKey}`));

    await world.killWorker();
    await world.emptyRedis();
    hook.answerWith(204);
    await hook.received({ alert: "BackupFailed", object: name, reason: "StorageNotFound" });
    expect(new Set(hook.requests.map(({ headers }) => headers["webhook-id"])).size).toBe(1);
    expect(JSON.parse(hook.requests[0]?.body ?? "")).toMatchObject({
      specversion: "1.0",
      type: "dev.refloat.alert.backup-failed.firing",
      data: { database: { ...targetRef, namespace: world.namespace } },
    });
    expect(stranger.requests).toEqual([]);
    await setPolicy({ notifications: [{ name: "on-call", secretName: "on-call" }] });
  },
);

step(
  "reports a stalled archive and the ticks that a pause holds back, then runs the latest tick once and reports each recovery",
  async () => {
    await setCluster({ backup: { pitr: { storageName: "tape" } } });
    await protectedAs("ArchiveStalled");
    await setCluster({ pause: true });
    await setPolicy({ schedules: [{ name: "often", schedule: "@every 2s", storageName: "s3" }] });
    await hook.received({ alert: "ScheduleMissed", message: expect.stringContaining("The cluster is paused") });
    await hook.received({ alert: "ArchiveStalled", reason: "StorageNotFound" });
    const backups = () => world.kube.list(backupKind, { namespace: world.namespace });
    expect(await backups()).toEqual([]);

    await setCluster({ pause: false, backup: { pitr: { storageName: "s3" } } });
    await world.waitFor(backupPolicyKind, "main", ({ status }) =>
      status?.protection?.schedules[0]?.waiting?.includes("has not ended"),
    );
    await setPolicy({ schedules: [{ name: "often", schedule: "@yearly", storageName: "s3" }] });
    expect((await backups()).map(({ metadata }) => metadata.annotations?.[MISSED_SINCE])).toEqual([expect.any(String)]);
    await Promise.all(["ScheduleMissed", "ArchiveStalled", "BackupFailed"].map(recovered));
    await protectedAs("Restorable");
  },
);

step(
  "shows the window and the newest archived transaction, and reports a gap and the backup that bridges it",
  async () => {
    const sql = await world.mysql("shop");
    const commit = async (statement: string) => {
      const before = Math.floor(Date.now() / 1000) * 1000;
      await sql.query(statement);
      const { status } = await world.waitFor(
        backupPolicyKind,
        "main",
        (policy) => Date.parse(policy.status?.protection?.lastArchivedAt ?? "") >= before,
      );
      return status?.protection;
    };
    const shown = await commit("CREATE DATABASE orders");
    const [backup] = await world.kube.list(backupKind, { namespace: world.namespace });
    expect(shown).toMatchObject({ status: "True", lastBackup: { kind: "Backup", name: backup?.metadata.name } });
    expect(Date.parse(shown?.restorableFrom ?? "")).toBeLessThanOrEqual(Date.parse(shown?.restorableUntil ?? ""));

    await world.stores.s3.delete(
      (await keysOf(world.stores.s3, "timelines/")).filter((key) => key.includes("/segments/")),
    );
    await sql.query("CREATE DATABASE later");
    await hook.received({ alert: "ArchiveGap", reason: "BinlogGapDetected" });
    await operations.backUp("azure");
    await recovered("ArchiveGap");
    const after = readProtection(await protectedAs("Restorable"));
    expect(Date.parse(after?.restorableFrom ?? "")).toBeGreaterThan(Date.parse(shown?.restorableFrom ?? ""));
  },
);

step("reports a failed restore", async () => {
  await operations.refused({ backupName: "absent" });
  await hook.received({ alert: "RestoreFailed", reason: "BackupNotFound" });
});

step("verifies on the policy's schedule, and shows the result", async () => {
  await setPolicy({ drills: { verifySchedule: "@every 3s" } });
  const { status } = await world.waitFor(backupPolicyKind, "main", (policy) => policy.status?.protection?.lastVerify);
  expect(status?.protection?.lastVerify).toMatchObject({ passed: true, drill: expect.stringMatching(/^shop-verify-/) });
});

/** Every job and scheduler is a hash. */
async function valkeyContents() {
  const redis = new Redis(world.redisUrl);
  onTestFinished(() => redis.disconnect());
  return until(async () => {
    const keys = await redis.keys(`${world.namespace}:*`);
    const text = JSON.stringify(await Promise.all(keys.map((key) => redis.hgetall(key).catch(() => key))));
    expect(text).toContain("BackupPolicy");
    return text;
  });
}
