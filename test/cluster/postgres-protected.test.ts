import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { secretReader } from "../../shared/kube/secrets.ts";
import { readManifest } from "../../shared/repository/manifest.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { keepsTheContract } from "../support/contract.ts";
import { type Ledger, openLedger, rows } from "../support/ledger.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { loadPostgresImages } from "./support/images/base-images.ts";
import { POSTGRES_UPGRADE_IMAGE, postgresImage } from "./support/images/names.ts";
import { podKind } from "./support/pods.ts";
import { startCrunchyCluster } from "./support/postgres/crunchy-operator.ts";
import { connectPod, connectPrimary } from "./support/postgres/database.ts";
import { createBitnamiSets, createOfficialSet } from "./support/postgres/stateful-sets.ts";
import { PATIENTLY } from "./support/protected-set.ts";
import { node } from "./support/test-node.ts";
import { userShell } from "./support/user-shell.ts";

let world: ClusterWorld;
let shell: Awaited<ReturnType<typeof userShell>>;

beforeAll(() => loadPostgresImages(node), 1_800_000);

beforeEach(async () => {
  [world, shell] = [await startClusterWorld(), await userShell()];
});

afterEach(async () => {
  await world?.stop();
  rmSync(shell.home, { recursive: true });
});

const refloat = (words: string) => shell.json(`refloat ${words} -n ${world.namespace}`);
const protection = async () => (await refloat("status db")).items[0].protection;
const restorable = () => expect.poll(protection, PATIENTLY).toMatchObject({ status: "True", reason: "Restorable" });

async function copiedFrom({ name }: { name: string }) {
  const store = await world.openStore("s3");
  const folder = (await world.kube.get(backupKind, world.id(name)))?.status?.destination?.split("/").at(-1) ?? "";
  return (await readManifest(store, folder).finally(() => store.close())).settings.copied_from;
}

const snapshotName = async () =>
  (await world.kube.list(backupKind, { namespace: world.namespace })).find(({ metadata }) =>
    metadata.name.includes("-snapshot-"),
  )?.metadata.name;

const expectReplicated = async (ledger: Ledger, pod: string, config: object) =>
  expect.poll(() => ledger.read(() => connectPod(world, pod, config)), PATIENTLY).toEqual(await ledger.read());

test("under real Patroni, a switch-over leaves no gap, a restore brings back primary and replica, and an upgrade joins the history", async () => {
  const operator = await startCrunchyCluster(world, "db");
  onTestFinished(() => operator.stop());
  const [first, second] = [operator.primary, operator.replica].map((instance) => `${instance}-0`);
  const config = { ssl: { rejectUnauthorized: false } };
  const ledger = await openLedger(() => connectPrimary(world, [first, second], config));
  onTestFinished(() => ledger.stop());
  await expectReplicated(ledger, second, config);
  await ledger.sql("CREATE TABLESPACE fast LOCATION '/tablespaces/fast/data'");
  await ledger.sql("ALTER TABLE shop.ledger SET TABLESPACE fast");
  ledger.start();
  const backup = await refloat(`protect postgrescluster/db --storage s3://${world.namespace}`);
  expect(await copiedFrom(backup)).toBe(operator.replica);
  await restorable();
  const { timeline } = await protection();
  const { spec } = await world.kube.get(postgresClusterKind, world.id("db"));
  expect(spec.patroni.dynamicConfiguration.ignore_slots).toEqual([{ name: "refloat_archive", type: "physical" }]);

  const leader = (await world.kube.get(podKind, world.id(first)))?.status?.podIP;
  const answer = await fetch(`http://${leader}:8008/switchover`, {
    method: "POST",
    body: JSON.stringify({ leader: first, candidate: second }),
  });
  expect(await answer.text()).toContain("Successfully switched over");
  await ledger.grow();
  const mark = await ledger.markSecond();
  await ledger.grow();
  await expect.poll(async () => Date.parse((await protection()).restorableUntil), PATIENTLY).toBeGreaterThan(mark.at);
  await restorable();
  expect((await protection()).timeline).not.toBe(timeline);
  const { timelines } = (await refloat("list db")).items[0];
  expect(timelines.map(({ began, gaps }) => [began, gaps]).at(-1)).toEqual(["Promoted", []]);
  expect(
    await world.kubectl("get", "events", "--field-selector=reason=FailoverLostTransactions", "--output=name"),
  ).toBe("");
  await ledger.stop();

  const { message } = await refloat(`restore db --to "${mark.date}" --yes`);
  expect(message).toContain(`Rebuilt, and replicating again: ${operator.primary}`);
  await ledger.expectRewoundTo(mark.entries);
  await ledger.add();
  await expectReplicated(ledger, first, config);
  await restorable();

  ledger.start();
  await refloat(`upgrade db --to 18 --image ${POSTGRES_UPGRADE_IMAGE} --to-image ${postgresImage(18)} --yes`);
  await ledger.grow();
  await ledger.stop();
  await ledger.expectEveryCommit();
  await expectReplicated(ledger, first, config);
  await expect.poll(async () => (await protection()).lastBackup.name, PATIENTLY).toMatch(/-upgrade-/);
  await restorable();
  expect((await refloat(`restore db --to "${mark.date}" --table shop.ledger`)).message).toContain(
    `(${mark.entries.length} rows)`,
  );
  expect((await refloat(`restore db --backup ${await snapshotName()} --table shop.ledger=shop.at_stop`)).phase).toBe(
    "Succeeded",
  );
  const atStop = await ledger.sql("SELECT n, token FROM shop.at_stop ORDER BY n");
  expect(atStop.length).toBeGreaterThan(mark.entries.length);
  expect(atStop).toEqual((await ledger.read()).slice(0, atStop.length));

  await ledger.sql("CREATE TABLE spare AS SELECT 1 AS n");
  const [[path]] = await ledger.sql("SELECT pg_relation_filepath('spare')");
  await ledger.sql("CHECKPOINT");
  await ledger.add();
  await expectReplicated(ledger, first, config);
  await connectPod(world, first, config).then((one) => rows(one, "CHECKPOINT").finally(() => one.destroy()));
  const file = join(await world.volumeFolder(`${operator.primary}-pgdata`), "pg18", path);
  writeFileSync(file, readFileSync(file).fill(7, 8100, 8110));
  const fromPrimary = await refloat("backup db");
  expect(fromPrimary.message).toContain(`${operator.primary} has damaged pages, so the primary was copied`);
  expect(await copiedFrom(fromPrimary)).toBe(operator.replica);
  expect([...operator.faults]).toEqual([]);
}, 1_800_000);

test("Bitnami's layout, whose servers are killed at each stop, restores with its replica and undoes that", async () => {
  const { primary, replica, connection } = await createBitnamiSets(world, "db");
  const config = { port: connection.port };
  const ledger = await openLedger(() => connectPrimary(world, [primary], config));
  await expectReplicated(ledger, replica, config);
  await refloat(`protect statefulset/db --storage azure://${world.namespace}`);
  await restorable();
  await ledger.add();
  const drop = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.add();
  const replaced = await ledger.read();
  await expect.poll(async () => (await refloat("find db")).changes[0]?.xid, PATIENTLY).toBe(Number(drop.gtid));
  await refloat(`restore db --before ${drop.gtid} --yes`);
  await ledger.expectRewoundTo(drop.entries);
  await ledger.add();
  await expectReplicated(ledger, replica, config);
  await refloat("restore db --undo --yes");
  await ledger.expectRewoundTo(replaced);
  await expectReplicated(ledger, replica, config);

  const slots = (pod: string) =>
    connectPod(world, pod, config).then((one) =>
      rows(one, "SELECT slot_name FROM pg_replication_slots").finally(() => one.destroy()),
    );
  await expect.poll(() => slots(replica), PATIENTLY).toEqual([["refloat_archive"]]);
  await world.kube.delete(backupPolicyKind, world.id("db"));
  await expect.poll(() => Promise.all([primary, replica].map(slots)), PATIENTLY).toEqual([[], []]);
}, 1_800_000);

describe("a StatefulSet as the official image lays it out", () => {
  beforeEach(() => createOfficialSet(world, "db").then(() => {}));

  keepsTheContract("PostgreSQL 14 with a replica", () => ({
    ...{ target: "statefulset/db", name: "db", namespace: world.namespace, shell },
    storageUrl: `s3://${world.namespace}/shop`,
    async connect(name) {
      const password = await secretReader(world.kube, world.namespace)({ secretName: name, secretKey: "superuser" });
      return connectPrimary(world, [`${name}-0`], { password });
    },
  }));
});
