import { rmSync } from "node:fs";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { openLedger } from "../support/ledger.ts";
import { postgresBin } from "../support/programs.ts";
import { startClusterWorld } from "./support/cluster-world.ts";
import { loadPostgresImages } from "./support/images/base-images.ts";
import { startCrunchyCluster } from "./support/postgres/crunchy-operator.ts";
import { connectPrimary } from "./support/postgres/database.ts";
import { node } from "./support/test-node.ts";
import { userShell } from "./support/user-shell.ts";

beforeAll(() => loadPostgresImages(node), 1_800_000);

test("a copy of a PostgresCluster has its latest rows, from a tablespace too, and takes no write", async () => {
  const [world, shell] = [await startClusterWorld(), await userShell({ REFLOAT_POSTGRES_BIN: postgresBin(14) })];
  onTestFinished(() => world.stop().finally(() => rmSync(shell.home, { recursive: true })), 600_000);
  const operator = await startCrunchyCluster(world, "db");
  onTestFinished(() => operator.stop());
  const config = { ssl: { rejectUnauthorized: false } };
  const ledger = await openLedger(() => connectPrimary(world, [`${operator.primary}-0`], config));
  onTestFinished(() => ledger.stop());
  await ledger.sql("CREATE TABLESPACE fast LOCATION '/tablespaces/fast/data'");
  await ledger.sql("CREATE TABLE shop.gear TABLESPACE fast AS SELECT 'rope' AS item");
  await shell.ok(`refloat protect postgrescluster/db --storage s3://${world.namespace} -n ${world.namespace}`);
  await ledger.sql("INSERT INTO shop.gear VALUES ('oar')");

  const sql = "SELECT item FROM shop.gear ORDER BY 1; DELETE FROM shop.gear";
  expect(await shell.run(`echo '${sql}' | refloat sql db -n ${world.namespace} --at latest`)).toEqual({
    code: 3,
    stdout: "oar\nrope\n",
    stderr: expect.stringContaining("cannot execute DELETE in a read-only transaction"),
  });
});
