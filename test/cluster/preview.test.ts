import { once } from "node:events";
import { rmSync } from "node:fs";
import { connect } from "node:net";
import { afterAll, beforeAll, expect } from "vitest";
import { jobKind, podKind } from "../../shared/resources/workloads.ts";
import { rows } from "../support/ledger.ts";
import { createShop, expectOnlyReading } from "../support/mysql-previews.ts";
import { archivingTo } from "../support/operations.ts";
import { expectStrangersRefused, type OpenPreview, openPreview, PATIENTLY } from "../support/previews.ts";
import { programs } from "../support/programs.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { userShell } from "./support/user-shell.ts";

const ORDERS = "SELECT * FROM shop.orders ORDER BY id";

let world: ClusterWorld;
let shell: Awaited<ReturnType<typeof userShell>>;
let accident: string;
let preview: OpenPreview;

beforeAll(async () => {
  [world, shell] = await Promise.all([startClusterWorld(), userShell({ REFLOAT_MYSQL_BIN: programs.mysqlBin })]);
  await world.createGalera("db", { ...archivingTo("s3"), allowUnsafeConfigurations: true, pxc: { size: 1 } });
  const operations = clusterOperations(world, "db");
  const db = await world.connect("db", 0);
  await createShop(db);
  const backup = await operations.backUp("s3");
  await db.query("INSERT INTO shop.orders VALUES (3, 'oar'); UPDATE shop.orders SET item = 'oops'");
  [[accident]] = (await rows(db, "SELECT @@gtid_binlog_pos")) as string[][];
  await operations.restorableTo(backup.name, Date.now());
});

afterAll(async () => {
  if (shell) rmSync(shell.home, { recursive: true });
  await world?.stop();
});

const owned = () => ({ namespace: world.namespace, labelSelector: `refloat.dev/owner=${preview.object.metadata.uid}` });

const step = story("a client looks at a read-only copy of MariaDB's past, in a pod that only it can reach");

step("the copy has the rows from just before a transaction", async () => {
  preview = await openPreview(world, shell, `db -n ${world.namespace} --at ${accident}`);
  expect(await preview.ask(ORDERS)).toBe("1\trope\n2\tBøje\n3\toar\n");
  expect(await preview.ask("SELECT REPEAT('x', 12000000)")).toHaveLength(12_000_001);
});

step("nothing can be written, and nothing outside be reached", () => expectOnlyReading(preview));

step("neither another port-forward nor the pod's address leads to it", async () => {
  const { pod: name = "", port = 0 } = preview.object.status?.endpoint ?? {};
  await world.kube.withPortForward(world.id(name), port, expectStrangersRefused);
  const pod = await world.kube.get(podKind, world.id(name));
  const host = pod?.status?.podIP ?? expect.fail("The pod has no address");
  await expect(once(connect({ host, port }), "connect")).rejects.toThrow("ECONNREFUSED");
  expect(JSON.stringify(pod?.spec)).not.toContain("datadir");
  expect(JSON.stringify(pod) + (await world.kubectl("logs", name))).not.toMatch(/PRIVATE KEY|Rf-Rf/);
});

step("it goes with its client", async () => {
  expect((await preview.end()).code).toBe(0);
  await expect.poll(preview.read, PATIENTLY).toBeUndefined();
  expect(await world.kube.list(jobKind, owned())).toEqual([]);
  await expect.poll(() => world.kube.list(podKind, owned()), PATIENTLY).toEqual([]);
});

step("a copy of the latest data goes once it is idle", async () => {
  await (await world.connect("db", 0)).query("DELETE FROM shop.orders WHERE id > 1");
  preview = await openPreview(world, shell, `db -n ${world.namespace} --at latest --idle 20s`);
  expect(await preview.ask(ORDERS)).toBe("1\toops\n");
  await expect.poll(preview.read, PATIENTLY).toMatchObject({ status: { state: "Succeeded", reason: "Idle" } });
  await expect.poll(() => world.kube.list(podKind, owned()), PATIENTLY).toEqual([]);
  expect((await preview.end("SELECT 1;")).stderr).toContain("closed after 20 s without use");
});
