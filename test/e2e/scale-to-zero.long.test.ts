import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { type OperationDetail, type OperationView, operationDetailSchema } from "../../shared/api/views.ts";
import { foundChangesSchema } from "../../shared/database/history/find.ts";
import { pointPlanSchema } from "../../shared/database/history/point-plan.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { apiClient, scrape } from "../support/api-client.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo, keysOf } from "../support/operations.ts";
import { promtool } from "../support/promtool.ts";
import { drainWorker, readScale, startScaler } from "../support/scaler.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

const PATIENT = { timeoutMs: 240_000, intervalMs: 250 };
let world: World;
let scaler: ReturnType<typeof startScaler>;
let api: ReturnType<typeof apiClient>;
let database: string;

const sql = async (text: string) => rows(await world.mysql("db"), text);
const metrics = () => scrape(world.url, world.token);
const at = ({ href }: { href: string }, more: string) => href.replace("?", `/${more}?`);

function succeeded({ href }: { href: string }, meanwhile?: () => Promise<void>) {
  const ended = async () => {
    await meanwhile?.();
    const detail: OperationDetail = operationDetailSchema.parse(await api.get(href));
    return detail.completed ? detail : undefined;
  };
  return poll(`${href} to end`, ended, PATIENT).then((detail) => {
    expect(detail.phase, detail.message).toBe("Succeeded");
    return detail;
  });
}

/** Waits until the workers have all exited by themselves, and then keeps them away. */
async function reachZero() {
  await poll(
    "the workers to reach zero",
    async () => (await readScale(world)).jobs === 0 && scaler.isAtZero(),
    PATIENT,
  );
  expect(scaler.ends).not.toEqual([]);
  expect(scaler.ends.filter(({ status }) => status !== 0)).toEqual([]);
  await scaler.stop();
}

beforeAll(async () => {
  world = await startWorld({ REFLOAT_IDLE_SECONDS: "300" });
  await world.stopWorker();
  scaler = startScaler(world);
  api = apiClient(world.url, world.token);
  database = `/databases/${world.namespace}/db`;
  await world.createMysql("db", archivingTo("s3"));
  await sql("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY); INSERT INTO shop.orders VALUES (1)");
});

afterAll(async () => {
  await scaler?.stop();
  await world?.stop();
});

const step = story("workers that scale to zero still take backups and restore");

step("a schedule's tick comes due with no worker, and the workers that it starts take the backup", async () => {
  await reachZero();
  const schedule = (text: string) => ({ schedules: [{ name: "often", schedule: text, storageName: "s3" }] });
  const targetRef = { kind: "PerconaXtraDBCluster", name: "db" };
  await world.create(backupPolicyKind, "db", { targetRef, ...schedule("@every 10s") });
  await poll("the policy to be counted", async () => (await readScale(world)).jobs > 0);
  expect(await drainWorker(world).ended).toMatchObject({ status: 0 });

  const backups = async (): Promise<OperationView[]> => (await api.get("/backups")).items;
  const tickIsDue = async () => (await metrics()).includes('refloat_queue_jobs{queue="schedule",state="due"} 1');
  await poll("a tick to come due", tickIsDue, PATIENT);
  const before = (await backups()).length;
  scaler = startScaler(world);
  await poll("the tick's backup", async () => (await backups()).length > before, PATIENT);
  await world.patch(backupPolicyKind, "db", { spec: schedule("@yearly") });
  for (const backup of await backups()) await succeeded(backup);
});

step("the archiver goes on with no worker, and a restore through the API brings a dropped table back", async () => {
  await reachZero();
  await sql("INSERT INTO shop.orders VALUES (2); DROP TABLE shop.orders");
  const findDrop = async () =>
    foundChangesSchema
      .parse(await api.get(`${database}/changes?table=shop.orders`))
      .changes.find(({ destructive }) => destructive);
  const { gtid } = await poll("the DROP to be archived", findDrop, PATIENT);
  const plan = pointPlanSchema.parse(await api.get(`${database}/plan?type=transaction&gtid=${gtid}`));

  const request = { namespace: world.namespace, database: "db", target: { type: "transaction", gtid }, confirm: "db" };
  const { json: restore } = await api.post("/restores", request);
  expect(restore).toMatchObject({ phase: "Pending", summary: expect.stringContaining(plan.backup.name) });
  await poll("the restore to be counted", async () => (await readScale(world)).waiting > 0);

  scaler = startScaler(world);
  const logged = new Set<string>();
  const { steps } = await succeeded(restore, async () => {
    for (const { lines } of (await api.get(at(restore, "log"))).items) for (const line of lines) logged.add(line);
  });
  expect(await sql("SELECT id FROM shop.orders ORDER BY id")).toEqual([[1], [2]]);
  expect(steps.map(({ name, state }) => `${name} ${state}`)).toEqual(
    expect.arrayContaining(["stage done", "swap done"]),
  );
  expect(steps.filter(({ state }) => state !== "done")).toEqual([]);
  expect([...logged].join("\n")).toMatch(/download|replay/i);
  expect((await api.get(at(restore, "events"))).items.at(-1).reason).toBe("Succeeded");
  expect(scaler.ends.filter(({ status }) => status !== 0)).toEqual([]);
});

step("a backup that is cancelled on its way leaves no object and nothing stored", async () => {
  const { json: backup } = await api.post("/backups", { namespace: world.namespace, database: "db", storage: "azure" });
  const copying = async () =>
    (await api.get(backup.href)).steps.some(
      ({ name, state }: Record<string, string>) => name === "copy" && state === "running",
    );
  await poll("the copy to begin", copying, { ...PATIENT, intervalMs: 50 });
  expect((await api.post(at(backup, "cancel"))).status).toBe(202);
  await poll("the backup to go", async () => !(await world.kube.get(backupKind, backup)), PATIENT);
  expect(await keysOf(world.stores.azure)).toEqual([]);
});

step("the metrics pass promtool's lint, and tell of the queues, the operations and the database", async () => {
  const text = await metrics();
  await promtool(["check", "metrics"], text);
  const labels = `database_namespace="${world.namespace}",database="db"`;
  for (const line of [
    'refloat_source_up{source="redis"} 1',
    'refloat_queue_jobs{queue="schedule",state="delayed"} 1',
    'refloat_operations{type="restore",phase="Succeeded"} 1',
    `refloat_last_operation_succeeded{${labels},type="restore"} 1`,
    `refloat_archive_lag_seconds{${labels}} `,
    `refloat_last_backup_age_seconds{${labels}} `,
  ]) {
    expect(text).toContain(line);
  }
});
