import type { Client } from "pg";
import { connectPostgres } from "../connect/database-connection.ts";
import type { Stage } from "./stage.ts";

export const CLUSTER = "hippo";
const READINGS = 100_000;

export async function loadReadings(stage: Stage): Promise<void> {
  stage.say(`Loading ${READINGS} readings into PostgreSQL cluster ${CLUSTER}`);
  await withHippo(stage, (hippo) =>
    hippo.query(`
      CREATE TABLE readings (id serial PRIMARY KEY, value double precision NOT NULL, note text NOT NULL);
      INSERT INTO readings (value, note) SELECT random(), md5(i::text) FROM generate_series(1, ${READINGS}) i`),
  );
}

export async function withHippo<T>(stage: Stage, use: (hippo: Client) => Promise<T>): Promise<T> {
  const hippo = await connectPostgres(await stage.login(CLUSTER));
  try {
    return await use(hippo);
  } finally {
    await hippo.end();
  }
}

export async function describeReadings(hippo: Client): Promise<string> {
  const { rows } = await hippo.query("SELECT count(*), md5(string_agg(r::text, ',' ORDER BY id)) FROM readings r");
  return `${rows[0].count} rows, MD5 ${rows[0].md5.slice(0, 16)}`;
}
