import { afterAll, beforeAll, expect, test } from "vitest";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { shellIn } from "../../support/shell.ts";
import { startWorld, type World } from "../../support/world.ts";

let world: World;
beforeAll(async () => {
  world = await startWorld();
  const targetRef = { kind: postgresClusterKind.kind, name: "pg" };
  await world.create(backupPolicyKind, "pg", { targetRef, storage: world.storages.s3 });
  await world.createPostgres("pg");
});
afterAll(() => world.stop());

test("upgrade names a blocker in a rehearsal, upgrades once confirmed, and undoes", async () => {
  const shell = shellIn(world.home, world.env);
  const upgrade = `refloat upgrade pg -n ${world.namespace}`;
  const query = async (sql: string) => (await shell.ok(`echo "${sql}" | refloat sql pg -n ${world.namespace}`)).trim();
  const state = () => query("SELECT current_setting('server_version_num')::int / 10000, sum(id) FROM kept");
  await query("CREATE TABLE kept AS SELECT 1 AS id; CREATE TABLE bad (p regproc)");

  const rehearsal = await shell.run(`${upgrade} --to 18 --rehearse`);
  expect([rehearsal.code, rehearsal.stdout]).toEqual([1, expect.stringMatching(/^Blocked.*blocker .*bad/s)]);
  await query("DROP TABLE bad");
  for (const flags of ["--to 18", "--to 13 --yes", "--undo --yes"])
    expect((await shell.run(`${upgrade} ${flags}`)).code).toBe(3);
  expect(await state()).toBe("14\t1");

  await shell.ok(`${upgrade} --to 18 --yes`);
  await query("INSERT INTO kept VALUES (2)");
  expect(await state()).toBe("18\t3");
  await shell.ok(`${upgrade} --undo --yes`);
  expect(await state()).toBe("14\t1");
});
