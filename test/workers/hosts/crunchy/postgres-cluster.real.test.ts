import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { postgresCluster } from "../../../../workers/hosts/crunchy/postgres-cluster.ts";
import type { Hosts } from "../../../../workers/hosts/hosts.ts";
import { onMachine } from "../../../../workers/hosts/local/local-hosts.ts";
import { localPostgres } from "../../../../workers/hosts/local/postgres-members.ts";
import { processFolder, volumeFolder } from "../../../../workers/platform/local/layout.ts";
import { identify } from "../../../../workers/platform/local/process-table.ts";
import { inspectProcess } from "../../../../workers/platform/local/processes.ts";
import { DISGUISES, unprivileged } from "../../../../workers/platform/local/unprivileged.ts";
import { postgresBin } from "../../../support/programs.ts";
import { eventually, type LocalRig, startLocalRig } from "../../platform/local/local-rig.ts";
import { drivenCluster } from "../cluster-rig.ts";

let rig: LocalRig;
beforeAll(async () => {
  rig = await startLocalRig();
});
afterAll(() => rig?.stop());

const READY = {
  conditions: [{ type: "Ready", status: "True" }],
  instances: [{ name: "one", replicas: 1, readyReplicas: 1 }],
};
const STOPPED = { conditions: [{ status: "False", reason: "Paused" }], instances: [{ replicas: 0 }] };
const specOf = (postgresVersion: number) => ({ postgresVersion, instances: [{ name: "one" }] });

function clusterNamed(name: string, change: Partial<Hosts> = {}) {
  const { platform, hosts: usual } = onMachine(rig.host);
  const hosts = { ...usual, ...change };
  const cluster = drivenCluster(rig, { platform, hosts }, postgresCluster, postgresClusterKind, name);
  const member = async () => (await hosts.crunchyStandIn?.observe(await cluster.read()))?.members[0];
  const connect = async (password?: string) => {
    const { host, port } = (await member()) ?? {};
    const client = new pg.Client({
      host,
      port,
      user: "postgres",
      password: password ?? (await cluster.secret(`${name}-pguser-postgres`, "password")),
    });
    client.on("error", () => {});
    await client.connect();
    return client;
  };
  return {
    ...cluster,
    member,
    connect,
    volume: volumeFolder(rig.host.home, "postgres", cluster.id),
    server: () => inspectProcess(processFolder(rig.host.home, "postgres", cluster.id)),
    async sql(text: string) {
      const client = await connect();
      return (await client.query({ text, rowMode: "array" }).finally(() => client.end())).rows;
    },
  };
}

test("serves with the Secret's password, survives a crash, and shuts down cleanly under a client", async () => {
  const cluster = clusterNamed("hippo");
  await cluster.create(specOf(14));
  await cluster.until({ ...READY, observedGeneration: 1, startupInstance: "hippo-one" });
  await cluster.sql("CREATE TABLE kept AS SELECT 7 AS id");
  await expect(cluster.connect("wrong")).rejects.toThrow("password authentication failed");
  await cluster.setSecret("hippo-pguser-postgres", "password", "a'b\\c é");
  await cluster.until(READY);
  const idle = await cluster.read();
  await cluster.run();
  expect(await cluster.read()).toEqual(idle);

  // A backend that computes does not notice that its postmaster has died.
  const busy = await cluster.connect();
  const backend = (await busy.query("SELECT pg_backend_pid() AS pid")).rows[0].pid;
  busy.query("DO $$ BEGIN LOOP END LOOP; END $$").catch(() => {});
  await eventually(async () =>
    expect(await cluster.sql(`SELECT state FROM pg_stat_activity WHERE pid = ${backend}`)).toEqual([["active"]]),
  );
  process.kill(Number((await cluster.server())?.child?.pid), "SIGKILL");
  await eventually(async () => expect(await cluster.member()).toMatchObject({ ready: true, crashes: 1 }));
  expect(identify(backend)).toBeUndefined();
  expect(await cluster.sql("SELECT id FROM kept")).toEqual([[7]]);

  await cluster.connect();
  await cluster.patch({ spec: { shutdown: true } });
  await cluster.until({ ...STOPPED, observedGeneration: 2, startupInstance: "hippo-one" });
  const control = execFileSync(join(postgresBin(14), "pg_controldata"), [join(cluster.volume, "pg14")], { env: {} });
  expect(String(control)).toMatch(/cluster state: +shut down\n/);
  expect(await cluster.events()).toMatch(/Normal Ready[\s\S]*Normal Paused/);
});

test("makes no empty database beside another version's, and moves to a version whose data is there", async () => {
  const cluster = clusterNamed("rhino");
  await cluster.create(specOf(14));
  await cluster.until(READY);
  const before = await cluster.member();
  await cluster.patch({ spec: { postgresVersion: 18 } });
  await cluster.until({
    conditions: [{ status: "False", reason: "DataOfAnotherVersion", message: expect.stringContaining("only pg14") }],
  });
  expect(readdirSync(cluster.volume)).not.toContain("pg18");

  const [initdb, ...args] = await unprivileged()([
    join(postgresBin(18), "initdb"),
    "-N",
    "-U",
    "postgres",
    "--auth-host=scram-sha-256",
    "--auth-local=trust",
    join(cluster.volume, "pg18"),
  ]);
  execFileSync(initdb, args);
  await cluster.until(READY);
  expect(await cluster.sql("SHOW server_version")).toEqual([[expect.stringMatching(/^18\./)]]);
  expect(await cluster.member()).toEqual(before);
  await cluster.remove();
  expect(await cluster.server()).toBeUndefined();
});

test("moves to another port if its own is taken while it is down, and stays down once shut down", async () => {
  const cluster = clusterNamed("okapi");
  await cluster.create(specOf(18));
  await cluster.until(READY);
  const port = (await cluster.member())?.port;
  const { supervisor, child } = (await cluster.server()) ?? {};
  // With its supervisor held, the server cannot come back before the port is taken.
  process.kill(Number(supervisor?.pid), "SIGSTOP");
  process.kill(Number(child?.pid), "SIGINT");
  const squatter = await eventually(async () => {
    const server = createServer((socket) => socket.destroy()).listen(port, "127.0.0.1");
    await once(server, "listening");
    return server;
  });
  process.kill(Number(supervisor?.pid), "SIGCONT");
  await cluster.until(READY);
  squatter.close();
  expect((await cluster.member())?.port).not.toBe(port);

  appendFileSync(join(cluster.volume, "pg18", "postgresql.conf"), "shared_preload_libraries = 'absent'\n");
  process.kill(Number((await cluster.server())?.child?.pid), "SIGINT");
  await cluster.until({
    conditions: [{ reason: "CrashLoop", message: expect.stringContaining('could not access file "absent"') }],
  });
  await cluster.patch({ spec: { shutdown: true } });
  await cluster.until(STOPPED);
  expect((await cluster.server())?.phase).toBe("ended");
});

test("names a version that is not installed", async () => {
  const cluster = clusterNamed("dodo");
  await cluster.create(specOf(11));
  await cluster.until({
    conditions: [{ reason: "ProgramMissing", message: expect.stringContaining("spec.postgresVersion") }],
  });
});

test("leaves a cluster alone where Crunchy's operator runs it", async () => {
  const cluster = clusterNamed("theirs", { crunchyStandIn: undefined });
  const created = await cluster.create(specOf(14));
  expect(await cluster.run()).toEqual({});
  expect(await cluster.read()).toEqual(created);
  expect(await cluster.server()).toBeUndefined();
});

// An ordinary user has nothing to give up.
test.runIf(process.getuid?.() === 0)(
  "as root without user namespaces, runs as another user, or says that it cannot",
  async () => {
    const without = (disguises: typeof DISGUISES) => ({
      crunchyStandIn: localPostgres(rig.host, unprivileged(disguises)),
    });
    const stuck = clusterNamed("tapir", without([["false"]]));
    await stuck.create(specOf(18));
    await stuck.until({ conditions: [{ reason: "CannotDropRoot" }] });

    const cluster = clusterNamed("tapir", without([["false"], ...DISGUISES.slice(1)]));
    await cluster.until(READY);
    expect((await cluster.server())?.spec.command[0]).toBe("setpriv");
    expect(await cluster.sql("SELECT current_user")).toEqual([["postgres"]]);
  },
);
