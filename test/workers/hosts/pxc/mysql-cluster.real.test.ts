import { once } from "node:events";
import { existsSync, readdirSync, renameSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createConnection } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { OPERATION } from "../../../../shared/resources/annotations.ts";
import { leaseKind, secretKind } from "../../../../shared/resources/core.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { onMachine } from "../../../../workers/hosts/local/local-hosts.ts";
import { mysqlCluster } from "../../../../workers/hosts/pxc/cluster/mysql-cluster.ts";
import { processFolder, volumeFolder } from "../../../../workers/platform/local/layout.ts";
import { inspectProcess } from "../../../../workers/platform/local/processes.ts";
import { stopLocalProcesses } from "../../../../workers/platform/local/stop-all.ts";
import type { Seams } from "../../../../workers/runtime/run.ts";
import { story } from "../../../support/story.ts";
import { eventually, type LocalRig, startLocalRig } from "../../platform/local/local-rig.ts";
import { drivenCluster } from "../cluster-rig.ts";

let rig: LocalRig;
let seams: Seams;
let cluster: ReturnType<typeof drivenCluster<PxcCluster>>;
let volume: string;

const READY = { state: "ready", size: 1, ready: 1 };
const server = () => inspectProcess(processFolder(rig.host.home, "mysql", cluster.id));
const address = async () => (await cluster.read()).status?.host;

async function sql(query: string, user = "root") {
  const [host, port] = String(await address()).split(":");
  const connection = await createConnection({
    host,
    port: Number(port),
    user,
    password: await cluster.secret("shop-secrets", user),
    rowsAsArray: true,
    allowPublicKeyRetrieval: true,
  });
  try {
    return (await connection.query(query))[0];
  } finally {
    await connection.end();
  }
}

beforeAll(async () => {
  rig = await startLocalRig();
  seams = onMachine(rig.host);
  cluster = drivenCluster(rig, seams, mysqlCluster, pxcClusterKind, "shop");
  volume = volumeFolder(rig.host.home, "mysql", cluster.id);
});
afterAll(() => rig?.stop());

const step = story("one MySQL cluster goes through its life");

step("starts one member fit for backups, though its initialisation is killed midway", async () => {
  await rig.host.kube.create(secretKind, {
    metadata: { namespace: rig.namespace, name: "shop-secrets" },
    stringData: { monitor: "chosen" },
  });
  // With a page size named, the data folder is really made, and not copied from the tests' template.
  const configuration = "[mysqld]\nmax_connections=77\ninnodb_page_size=16384\ndefault_time_zone=Europe/Paris";
  await cluster.create({ pxc: { size: 3, configuration }, haproxy: { enabled: true } });
  await cluster.until({ state: "initializing" });
  await eventually(() => expect(readdirSync(join(volume, "initialising"))).not.toEqual([]));
  process.kill(Number((await server())?.supervisor.pid), "SIGKILL");

  const { status } = await cluster.until({
    ...READY,
    observedGeneration: 1,
    pxc: { status: "ready", version: "8.4.2" },
  });
  expect(status?.conditions?.map(({ type }) => type)).toEqual(["initializing", "ready"]);
  expect(
    await sql(
      "SELECT @@gtid_mode, @@gtid_executed, @@binlog_format, @@log_bin_basename, @@max_connections, @@max_allowed_packet, @@bind_address",
    ),
  ).toEqual([["ON", "", "ROW", join(volume, "data", "binlog"), 77, 2 ** 30, "127.0.0.1"]]);
  expect(
    await sql(
      "SELECT plugin_name FROM information_schema.plugins WHERE plugin_name IN ('clone', 'mysqlx') AND plugin_status = 'ACTIVE'",
    ),
  ).toEqual([["clone"]]);
  expect(await sql("SELECT HOUR(FROM_UNIXTIME(1782900000))")).toEqual([[12]]);
  expect(await cluster.secret("shop-secrets", "monitor")).toBe("chosen");
  expect(await sql("SELECT CURRENT_USER()", "monitor")).toEqual([["monitor@%"]]);
  const events = await cluster.events();
  expect(events).toMatch(/Warning SizeNotServed: spec.pxc.size is 3/);
  expect(events).toMatch(/Warning .*haproxy/);
  expect(events).toMatch(/Normal Ready/);

  await sql("CREATE DATABASE shop");
  await sql("CREATE TABLE shop.orders (id INT PRIMARY KEY)");
  await sql("INSERT INTO shop.orders VALUES (7)");
});

step("writes nothing while idle", async () => {
  const before = [await cluster.read(), await cluster.events(), await server()];
  await cluster.run();
  expect([await cluster.read(), await cluster.events(), await server()]).toEqual(before);
});

step("applies a new password of any characters, in any SQL mode, without a GTID", async () => {
  const gtids = await sql("SELECT @@gtid_executed");
  await cluster.setSecret("shop-secrets", "root", "a'b\"c\\d;\n-- é😀 /* #");
  await cluster.patch({
    spec: { pxc: { configuration: "sql_mode=NO_BACKSLASH_ESCAPES\ncharacter_set_server=latin1" } },
  });
  await cluster.until({ ...READY, observedGeneration: 2 });
  expect(await sql("SELECT @@global.sql_mode")).toEqual([["NO_BACKSLASH_ESCAPES"]]);
  await cluster.setSecret("shop-secrets", "operator", "only this changed");
  await cluster.until({ state: "initializing" });
  await cluster.until(READY);
  expect(await sql("SELECT @@gtid_executed", "operator")).toEqual(gtids);
});

step("shows a refused option and goes on serving; shows why a server cannot start", async () => {
  await cluster.patch({ spec: { pxc: { configuration: "plugin_dir=plugins" } } });
  await cluster.until({ state: "error", ready: 1, message: [expect.stringContaining('"plugin_dir" is not allowed')] });
  await cluster.patch({ spec: { pxc: { configuration: "no_such_option=1" } } });
  await cluster.until({
    state: "error",
    ready: 0,
    message: [expect.stringContaining("unknown variable 'no_such_option=1'")],
  });
  await cluster.patch({ spec: { pxc: { configuration: null } } });
  expect((await cluster.until(READY)).status?.message).toBeUndefined();
});

step("comes back at the same address after a crash and after the stack was stopped", async () => {
  const host = await address();
  process.kill(Number((await server())?.child?.pid), "SIGKILL");
  await eventually(async () =>
    expect((await seams.hosts.pxc.observe(await cluster.read())).members).toMatchObject([{ ready: true, crashes: 1 }]),
  );
  await stopLocalProcesses(rig.host.home);
  expect((await server())?.lastExit?.succeeded).toBe(true);
  await cluster.until({ ...READY, host });
  expect(await sql("SELECT id FROM shop.orders")).toEqual([[7]]);
});

step("makes no empty database while an operation has moved the data, and leaves a port that was taken", async () => {
  const host = String(await address());
  await cluster.patch({ metadata: { annotations: { [OPERATION]: "Restore/r" } }, spec: { pause: true } });
  await cluster.until({ state: "paused", ready: 0 });
  renameSync(join(volume, "data"), join(volume, "work", "old"));
  await cluster.patch({ spec: { pause: false } });
  await cluster.until({ state: "error", message: [expect.stringContaining("Restore/r is under way")] });
  expect(existsSync(join(volume, "data"))).toBe(false);

  const squatter = createServer().listen(Number(host.split(":")[1]), "127.0.0.1");
  await once(squatter, "listening");
  renameSync(join(volume, "work", "old"), join(volume, "data"));
  await cluster.until(READY);
  squatter.close();
  expect(await address()).not.toBe(host);
});

step("stops a deleted cluster and keeps its data for the next of its name", async () => {
  await cluster.remove();
  expect(await server()).toBeUndefined();
  await cluster.create({ pxc: { size: 1 } });
  await cluster.until(READY);
  expect(await sql("SELECT id FROM shop.orders")).toEqual([[7]]);
});

step("a deletion's finalizers take the data, but no Secret that another cluster uses", async () => {
  const { kube } = rig.host;
  const { namespace } = rig;
  await kube.create(pxcClusterKind, { metadata: { namespace, name: "twin" }, spec: { sslSecretName: "shop-ssl" } });
  for (const name of ["shop-ssl", "shop-ssl-internal"])
    await kube.create(secretKind, { metadata: { namespace, name } });
  await cluster.patch({ metadata: { finalizers: ["delete-pxc-pvc", "percona.com/delete-ssl"] } });
  await kube.delete(pxcClusterKind, cluster.id);

  await eventually(async () => expect(await cluster.run()).toEqual({}));
  expect([await cluster.read(), await server(), existsSync(volume)]).toEqual([undefined, undefined, false]);
  const secrets = await kube.list(secretKind, { namespace });
  expect(secrets.map(({ metadata }) => metadata.name).filter((name) => name.startsWith("shop"))).toEqual(["shop-ssl"]);
  expect(await kube.list(leaseKind, { namespace })).toEqual([]);
});
