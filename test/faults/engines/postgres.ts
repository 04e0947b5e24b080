import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { connectPostgres } from "../../../infra/connect/database-connection.ts";
import type { Login } from "../../../infra/connect/database-login.ts";
import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { walTimelines } from "../../../shared/engines/postgres/history-file.ts";
import type { ObjectName } from "../../../shared/kube/kube-client.ts";
import { startProgram } from "../../../shared/process/run-program.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { timelinePrefix } from "../../../shared/recovery/timeline-id.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { postgresEngine } from "../../../workers/agent/engines/postgres/postgres-engine.ts";
import { unprivileged } from "../../../workers/platform/local/unprivileged.ts";
import { asConnection } from "../../support/postgres-connection.ts";
import { postgresBin } from "../../support/programs.ts";
import { query, whileRunning } from "./stock-server.ts";
import { type Ask, type TestedEngine, WRITER } from "./tested-engine.ts";

const SCHEMA = `CREATE USER ${WRITER.user} SUPERUSER PASSWORD '${WRITER.password}';
  CREATE SCHEMA shop;
  CREATE TABLE shop.counter AS SELECT 0 AS n;
  CREATE TABLE shop.ledger (n int PRIMARY KEY, token text NOT NULL);
  CREATE TABLE shop.marks (round int PRIMARY KEY)`;
const APPEND = `WITH next AS (UPDATE shop.counter SET n = n + 1 RETURNING n)
  INSERT INTO shop.ledger SELECT n, ? FROM next RETURNING n`;
const HISTORY = `SELECT system_identifier::text, number, coalesce(pg_read_file('pg_wal/' || number || '.history', 0, 1000000, true), '')
  FROM pg_control_system(), left(pg_walfile_name(pg_current_wal_lsn()), 8) AS number`;

async function timeline(ask: Ask, database: ObjectName) {
  const [[systemId = "", number = "", history = ""] = []] = await ask(HISTORY);
  return walTimelines(timelinePrefix(database), systemId, Number.parseInt(number, 16), history).at(-1)?.id as string;
}

const signIn = async (login: Login) => asConnection(await connectPostgres(login));
const dataFolder = (volume: string) => join(volume, readdirSync(volume).find((name) => /^pg\d+$/.test(name)) as string);

export const POSTGRES: TestedEngine = {
  family: "postgres",
  clusterKind: postgresClusterKind,
  backupKind,
  restoreKind,
  agent: postgresEngine,
  specs: (storages, { seconds, ...archive }, postgresVersion) => ({
    cluster: { postgresVersion, instances: [{ name: "instance1", replicas: 1 }] },
    policy: { storages, archive: archive.storageName && { ...archive, intervalSeconds: seconds } },
  }),
  paused: (shutdown) => ({ shutdown }),
  release: async ({ hosts }, id) => Boolean(await hosts.crunchyStandIn?.release(id)),
  dataFolder,
  signIn,
  password: (cluster) => ({ secretName: postgresSecretName(cluster as PostgresCluster), key: "password" }),
  schema: SCHEMA,
  connectWriter: (port) => signIn({ host: "127.0.0.1", port, ...WRITER }),
  append: async (connection, token) => Number((await connection.query(APPEND, [token])).flat(2)[0]),
  timeline,
  async position(ask, database) {
    const [[lsn = ""] = []] = await ask("SELECT pg_logical_emit_message(true, 'test', '')::text");
    return { server: await timeline(ask, database), executed: GtidSet.parse(lsn) };
  },
  commit: async (ask, statement) =>
    `${(await ask(`${statement} ON CONFLICT DO NOTHING; SELECT txid_current()`))[0]?.[0]}`,
  ledgerFile: async (ask, { volume }) =>
    join(dataFolder(volume), `${(await ask("SELECT pg_relation_filepath('shop.ledger')"))[0]}`),
  flood: `SELECT pg_logical_emit_message(true, 'flood', string_agg(sha256(random()::text::bytea), ''))
    FROM generate_series(1, 300000)`,
  async purge(connection) {
    await connection.query(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'walsender';
      SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'refloat_archive'`);
    for (const statement of ["SELECT pg_switch_wal()", "CHECKPOINT"]) await connection.query(statement);
  },
  async readFolder<T>(dir: string, sql: string) {
    chmodSync(dir, 0o700);
    const bin = postgresBin(Number(readFileSync(join(dir, "PG_VERSION"), "utf8")));
    const [program, ...args] = await unprivileged()([join(bin, "postgres"), "-D", dir, "-h", "", "-k", dir]);
    return whileRunning(startProgram(program, args), "SIGQUIT", async () => {
      const client = new pg.Client({ host: dir, port: 5432, user: "postgres", database: "postgres" });
      await client.on("error", () => {}).connect();
      const connection = asConnection(client);
      try {
        const [[position = ""] = []] = await query<string[]>(connection, "SELECT pg_last_wal_replay_lsn()::text");
        return { rows: await query<T>(connection, sql), position };
      } finally {
        connection.destroy();
      }
    });
  },
};

/** The campaign is root, as which PostgreSQL does not run. Returns the pattern of a folder whose programs change user. */
export async function unprivilegedPostgresBin(folder: string) {
  for (const version of [14, 18]) {
    mkdirSync(join(folder, `${version}`), { recursive: true });
    for (const name of readdirSync(postgresBin(version))) {
      const words = (await unprivileged()([join(postgresBin(version), name)])).map((word) => `'${word}'`);
      writeFileSync(join(folder, `${version}`, name), `#!/bin/sh\nexec ${words.join(" ")} "$@"\n`, { mode: 0o755 });
    }
  }
  return join(folder, "{version}");
}
