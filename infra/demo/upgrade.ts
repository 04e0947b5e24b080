import type { Client } from "pg";
import { findCondition } from "../../shared/kube/conditions.ts";
import { DRIVE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind, type Upgrade } from "../../shared/resources/operations/upgrade.ts";
import { connectPostgres } from "../connect/database-connection.ts";
import { compare, type Progress, type Stage } from "./stage.ts";

const CLUSTER = "hippo";
const UPGRADE = "hippo-to-18";
const READINGS = 100_000;

export async function playUpgrade(stage: Stage): Promise<void> {
  stage.say(`Loading ${READINGS} readings into PostgreSQL cluster ${CLUSTER}`);
  const rows = await withHippo(stage, async (hippo) => {
    await hippo.query(`
      CREATE TABLE readings (id serial PRIMARY KEY, value double precision NOT NULL, note text NOT NULL);
      INSERT INTO readings (value, note) SELECT random(), md5(i::text) FROM generate_series(1, ${READINGS}) i`);
    return describeReadings(hippo);
  });

  stage.say(`Upgrading ${CLUSTER} from PostgreSQL 14 to 18`);
  await stage.annotate(postgresClusterKind, CLUSTER, { "postgres-operator.crunchydata.com/allow-upgrade": UPGRADE });
  const spec = { postgresClusterName: CLUSTER, fromPostgresVersion: 14, toPostgresVersion: 18 };
  await stage.create(pgUpgradeKind, UPGRADE, spec, { [DRIVE]: "true" });
  await stage.follow(pgUpgradeKind, UPGRADE, upgradeProgress);

  const found = await withHippo(stage, async (hippo) => {
    const [{ server_version }] = (await hippo.query("SHOW server_version")).rows;
    return `${await describeReadings(hippo)}, on PostgreSQL ${Number.parseInt(server_version, 10)}`;
  });
  compare(stage, found, `${rows}, on PostgreSQL 18`);
}

async function withHippo<T>(stage: Stage, use: (hippo: Client) => Promise<T>): Promise<T> {
  const hippo = await connectPostgres(await stage.login(CLUSTER));
  try {
    return await use(hippo);
  } finally {
    await hippo.end();
  }
}

async function describeReadings(hippo: Client): Promise<string> {
  const { rows } = await hippo.query("SELECT count(*), md5(string_agg(r::text, ',' ORDER BY id)) FROM readings r");
  return `${rows[0].count} rows, MD5 ${rows[0].md5.slice(0, 16)}`;
}

function upgradeProgress({ status }: Upgrade): Progress {
  const succeeded = findCondition(status?.conditions, "Succeeded");
  if (succeeded) return { text: succeeded.message, end: succeeded.status === "True" ? "succeeded" : "failed" };
  return { text: findCondition(status?.conditions, "Progressing")?.message ?? "" };
}
