import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connectPostgres } from "../../infra/connect/database-connection.ts";
import { poll } from "../../infra/stack/poll.ts";
import { readDatabase } from "../../shared/database/kinds.ts";
import { firstTimeline } from "../../shared/engines/postgres/history-file.ts";
import { parseLsn } from "../../shared/engines/postgres/lsn.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { type Program, runProgram, startProgram } from "../../shared/process/run-program.ts";
import { timelinePrefix } from "../../shared/recovery/timeline-id.ts";
import { readManifest } from "../../shared/repository/manifest.ts";
import { sizesOfParts } from "../../shared/repository/manifest-schema.ts";
import { listSegments } from "../../shared/repository/segment.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { openStore, withStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { AGENT_ENV } from "../../workers/agent/protocol/protocol.ts";
import { socketFolder, socketRoot, volumeFolder } from "../../workers/platform/local/layout.ts";
import { unprivileged } from "../../workers/platform/local/unprivileged.ts";
import { command } from "../cluster/support/command.ts";
import { postgresBin, programs } from "../support/programs.ts";
import { protectedPostgres } from "../support/protected-postgres.ts";
import { startWorld, type World } from "../support/world.ts";
import { downtimeOf } from "./downtime.ts";
import { compare, figure, median, percentile, publish, sideBySide } from "./figures.ts";
import { installPgbackrest } from "./postgres/pgbackrest.ts";
import { startTlsMinio } from "./postgres/tls-minio.ts";
import { startAgent } from "./transfer/start-agent.ts";
import { timed } from "./transfer/timing.ts";

const ROWS_IN_A_TABLE = 175_000;
const CONTENTS = "SELECT count(*)::text, sum(hashtext(body))::text FROM orders_1";
const BIN = postgresBin(14);
const asUser = async (...words: [string, ...string[]]) => unprivileged()(words);

let world: World;
let minio: Awaited<ReturnType<typeof startTlsMinio>>;
let block: object;
let pgbackrest: Awaited<ReturnType<typeof installPgbackrest>>;
let original: unknown;
let backups = 0;
const peaks = { backup: [] as number[], restore: [] as number[] };

const sql = async (name: string, text: string) => (await (await world.postgres(name)).query(text)).rows;
const restoredDir = () => join(world.home, "restored");

/** Tables of 1 kB rows, of which a third is random. */
async function fill(name: string, tables: number) {
  await world.createPostgres(name);
  const random = Array.from({ length: 5 }, (_, part) => `encode(sha512((id || '-${part}-' || $1)::bytea), 'hex')`).join(
    " || ",
  );
  for (let table = 1; table <= tables; table++) {
    const rows = `SELECT id, ${random.replaceAll("$1", `${table}`)} || repeat('ordered ', 45) FROM generate_series(1, ${ROWS_IN_A_TABLE}) id`;
    await sql(
      name,
      `CREATE TABLE orders_${table} (id, body) AS ${rows}; ALTER TABLE orders_${table} ADD PRIMARY KEY (id)`,
    );
  }
  for (const statement of ["VACUUM FREEZE", "CHECKPOINT"]) await sql(name, statement);
}

async function agent(action: string, name: string, input: object) {
  const { host, port, password } = await world.login(name);
  const database = { ...world.id(name), uid: name };
  const replicated = { user: "postgres", database: timelinePrefix(database), alone: true };
  const access = { members: [{ host, port, name }], password: { secretName: "users", secretKey: "root" }, replicated };
  const { accessKeyId, secretAccessKey } = world.servers.s3;
  return (more: object = {}) =>
    startAgent(
      action,
      { database, into: database, access, storage: storageFromSpec(block, "s3"), ...input, ...more },
      restoredDir(),
      {
        env: {
          PATH: process.env.PATH,
          [AGENT_ENV.family]: "postgres",
          [AGENT_ENV.postgresBin]: programs.postgresBin,
          AWS_EC2_METADATA_DISABLED: "true",
        },
        secrets: { root: password, AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey },
        wrapper,
      },
    );
}
const wrapper = await asUser("env");

async function backUp(name: string, base?: string) {
  const folder = `backup-${++backups}`;
  const start = await agent("takeBackup", name, { owner: folder, folder, base, extraArgs: [] });
  return timed(async () => peaks.backup.push(await start().ended));
}

/** Until a server on the folder takes writes, and the folder is on the disk. It is left stopped. */
async function restore(build: () => Promise<unknown>, { empty = true } = {}) {
  const dir = restoredDir();
  if (empty) for (const folder of [dir, `${dir}-work`]) rmSync(folder, { recursive: true, force: true });
  const socket = socketRoot(world.home);
  const connect = async () => {
    const client = new pg.Client({ host: socket, port: 5432, user: "postgres" }).on("error", () => {});
    await client.connect();
    return client;
  };
  let server: Program | undefined;
  const seconds = await timed(async () => {
    await build();
    chmodSync(dir, 0o700);
    const [program, ...args] = await asUser(
      join(BIN, "postgres"),
      "-D",
      dir,
      "-h",
      "",
      "-k",
      socket,
      "--archive-mode=off",
    );
    server = startProgram(program, args);
    const takesWrites = async () => {
      const client = await connect();
      return client.query("SELECT txid_current()").finally(() => client.end());
    };
    await poll("the restored server", takesWrites, { intervalMs: 20 });
    await command("sync", ["--file-system", dir]);
  });
  const client = await connect();
  expect((await client.query(CONTENTS).finally(() => client.end())).rows).toEqual(original);
  server?.child.kill("SIGINT");
  await server?.ended;
  return seconds;
}

async function restoreByAgent() {
  const backup = { storage: storageFromSpec(block, "s3"), folder: `backup-${backups}` };
  const input = { owner: "bench", backup, passwords: {}, live: [] };
  const [stage, swap] = [await agent("stageRestore", "large", input), await agent("swapData", "large", input)];
  return restore(async () => {
    peaks.restore.push(await stage().ended);
    await swap().ended;
  });
}

beforeAll(async () => {
  world = await startWorld();
  const { s3 } = world.servers;
  minio = await startTlsMinio(join(world.home, "minio"), s3);
  block = {
    type: "s3",
    verifyTLS: false,
    s3: { ...world.storages.s3.s3, bucket: "bench", endpointUrl: minio.endpointUrl },
  };
  await Promise.all([fill("small", 1), fill("large", 10)]);
  original = await sql("large", CONTENTS);
  pgbackrest = await installPgbackrest(world.home, join(BIN, "../lib"), {
    "pg1-path": join(volumeFolder(world.home, "postgres", world.id("large")), "pg14"),
    "pg1-socket-path": socketFolder(world.home, world.id("large")),
    "pg1-port": (await world.login("large")).port,
    "pg1-user": "postgres",
    "repo1-type": "s3",
    "repo1-path": "/pgbackrest",
    "repo1-s3-bucket": "bench",
    "repo1-s3-endpoint": "127.0.0.1",
    "repo1-storage-port": minio.port,
    "repo1-storage-verify-tls": "n",
    "repo1-s3-uri-style": "path",
    "repo1-s3-region": "us-east-1",
    "repo1-s3-key": s3.accessKeyId,
    "repo1-s3-key-secret": s3.secretAccessKey,
    "repo1-bundle": "y",
    "repo1-retention-full": 99,
    "compress-type": "zst",
    "compress-level": 1,
    "start-fast": "y",
  });
  process.stdout.write(await pgbackrest.run("version"));
  await pgbackrest.run("stanza-create");
  for (const setting of ["archive_mode = on", `archive_command = '${pgbackrest.program} archive-push %p'`])
    await sql("large", `ALTER SYSTEM SET ${setting}`);
  for (const [shutdown, state] of [
    [true, "paused"],
    [false, "ready"],
  ] as const) {
    await world.kube.patch(postgresClusterKind, world.id("large"), { spec: { shutdown } });
    await world.waitFor(postgresClusterKind, "large", (cluster) => readDatabase(cluster).status.state === state);
  }
}, 900_000);

afterAll(async () => {
  await minio?.stop();
  await world?.stop();
});

const fullBackup = (count: number) => timed(() => pgbackrest.run("backup", "--type=full", `--process-max=${count}`));
const theirRestore = (count: number, ...more: string[]) =>
  restore(() => pgbackrest.run("restore", `--pg1-path=${restoredDir()}`, `--process-max=${count}`, ...more), {
    empty: more.length === 0,
  });

/** The count of processes with which pgBackRest is fastest, by one run of each. */
async function bestCount(run: (count: number) => Promise<number>) {
  const times = [];
  for (const count of [2, 4]) times.push({ count, seconds: await run(count) });
  process.stdout.write(`pgBackRest by processes: ${JSON.stringify(times)}\n`);
  return times.reduce((best, one) => (one.seconds < best.seconds ? one : best)).count;
}

let restoreCount = 2;

test("backup and restore, and the agent's memory", async () => {
  await backUp("small");
  await restoreByAgent();
  const count = await bestCount(fullBackup);
  publish(
    await compare({
      name: "PostgreSQL backup",
      unit: "s",
      atMost: 1,
      baseline: () => fullBackup(count),
      refloat: () => backUp("large"),
    }),
  );
  restoreCount = await bestCount(theirRestore);
  publish(
    await compare({
      name: "PostgreSQL restore",
      unit: "s",
      atMost: 1,
      baseline: () => theirRestore(restoreCount),
      refloat: restoreByAgent,
    }),
  );
  for (const [work, [atATenth, ...others]] of Object.entries(peaks))
    publish([
      figure(`PostgreSQL agent's memory in a ${work}`, Math.max(...others), "MiB", 256),
      figure(`PostgreSQL agent's memory in a ${work}, at ten times`, median(others) / (atATenth as number), "×", 1.25),
    ]);
});

test("an incremental", async () => {
  // One page in fifty: a row leaves one, and lands on another.
  const scatter = async () => {
    for (let table = 1; table <= 10; table++) {
      const ids = `SELECT (random() * ${ROWS_IN_A_TABLE})::int FROM generate_series(1, ${Math.round(ROWS_IN_A_TABLE / 7 / 50 / 1.6)})`;
      await sql("large", `UPDATE orders_${table} SET body = body WHERE id IN (${ids})`);
    }
    await sql("large", "CHECKPOINT");
  };
  const theirs = (type: string, ...more: string[]) =>
    pgbackrest.run("backup", `--type=${type}`, "--process-max=2", ...more);
  await backUp("large");
  const full = backups;
  for (const [name, ...options] of [["by blocks", "--repo1-block"], ["by files"]]) {
    await theirs("full", ...options);
    const baseline = () => scatter().then(() => timed(() => theirs("incr", ...options)));
    const refloat = () => backUp("large", `backup-${backups}`);
    publish(
      await compare({ name: `PostgreSQL incremental, against one ${name}`, unit: "s", atMost: 1, baseline, refloat }),
    );
  }
  const [whole, last] = await withStore(
    storageFromSpec(block, "s3"),
    secretReader(world.kube, world.namespace),
    {},
    (store) => Promise.all([full, backups].map((number) => readManifest(store, `backup-${number}`))),
  );
  publish([
    figure("PostgreSQL incremental, pages stored, with its WAL", (100 * last.packs[0].rawBytes) / last.rawBytes, "%"),
    figure(
      "PostgreSQL incremental, bytes of a full one",
      (100 * sizesOfParts(last).storedBytes) / sizesOfParts(whole).storedBytes,
      "%",
      5,
    ),
  ]);
});

test("the downtime of a restore", async () => {
  const measurer = async (name: string) => {
    const db = await protectedPostgres(world, name, { policy: { storages: { s3: block } } });
    await db.refloat("backup");
    await db.restorable();
    const login = await world.login(name);
    const connect = async () => {
      const client = await connectPostgres(login);
      return { ask: () => client.query("SELECT txid_current()"), close: () => client.end() };
    };
    return async () => {
      const now = Date.now() + 1000;
      await sleep(1100);
      await db.sql("DELETE FROM orders_1 WHERE id < 100");
      const to = `--to ${new Date(now).toISOString()}`;
      await poll("the archive to pass that moment", () => db.refloat("restore", `${to} --dry-run`));
      const seconds = await downtimeOf(connect, () => db.refloat("restore", `${to} --yes`));
      expect(await sql(name, CONTENTS)).toEqual(original);
      return seconds;
    };
  };
  await fullBackup(restoreCount);
  await theirRestore(restoreCount);
  const small = await measurer("small");
  const atATenth = median([await small(), await small(), await small()]);
  // Its own archive has the deletes too, and would follow Refloat's restores onto their timelines.
  const toItsBackup = ["--type=immediate", "--target-action=promote"];
  const baseline = () => theirRestore(restoreCount, "--delta", ...toItsBackup);
  const figures = await compare({
    name: "PostgreSQL downtime",
    unit: "s",
    atMost: 0.2,
    baseline,
    refloat: await measurer("large"),
  });
  publish([...figures, figure("PostgreSQL downtime, from 200 MB to 2 GB", figures[1].value / atATenth, "×", 1.25)]);
});

test("the archive under pgbench", async () => {
  await world.createPostgres("busy");
  const { host, port, user, password } = await world.login("busy");
  const env = { PGHOST: host, PGPORT: `${port}`, PGUSER: user, PGPASSWORD: password };
  const pgbench = (...args: string[]) => runProgram(join(BIN, "pgbench"), args, { env });
  const commits = async () => Number(/tps = ([\d.]+)/.exec(await pgbench("-n", "-c", "4", "-T", "10"))?.[1]);
  await pgbench("-i", "-s", "10");
  await commits();

  const store = await openStore(storageFromSpec(block, "s3"), secretReader(world.kube, world.namespace));
  const [{ id }] = await sql("busy", "SELECT system_identifier::text AS id FROM pg_control_system()");
  const timeline = firstTimeline(timelinePrefix(world.id("busy")), id);
  const stored = async () => Math.max(0, ...(await listSegments(store, timeline)).map(({ to }) => to));
  const client = await world.postgres("busy");
  const commit = async () =>
    parseLsn((await client.query("SELECT pg_logical_emit_message(true, 'bench', '')::text AS lsn")).rows[0].lsn);
  const startArchiver = await agent("archiveBinlogs", "busy", { intervalSeconds: 1 });
  async function archiving<T>(work: () => Promise<T>) {
    const archiver = startArchiver();
    await poll("the archiver to catch up", async () => {
      const lsn = await commit();
      await sleep(1500);
      return (await stored()) >= lsn;
    });
    const result = await work();
    archiver.stop();
    await archiver.ended;
    return result;
  }

  const runs = { baseline: [] as number[], refloat: [] as number[] };
  for (let round = 0; round < 3; round++) {
    runs.baseline.push(await commits());
    runs.refloat.push(await archiving(commits));
  }
  const [alone, archived] = sideBySide("pgbench, commits", "/s", runs);
  publish([alone, archived, figure("The archive's cost to pgbench", 100 * (1 - archived.value / alone.value), "%", 5)]);

  const lags = await archiving(async () => {
    const [waiting, seconds]: [{ lsn: number; at: number }[], number[]] = [[], []];
    const load = commits();
    for (const end = performance.now() + 10_000; performance.now() < end || waiting.length > 0; await sleep(20)) {
      if (performance.now() < end) waiting.push({ lsn: await commit(), at: performance.now() });
      for (const upTo = await stored(); waiting[0] && waiting[0].lsn < upTo; waiting.shift())
        seconds.push((performance.now() - waiting[0].at) / 1000);
    }
    await load;
    return seconds;
  });
  store.close();
  publish([figure("PostgreSQL commit to stored, p99", percentile(lags, 0.99), "s", 2)]);
});
