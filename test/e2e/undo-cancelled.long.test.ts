import { expect, onTestFinished, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { undoKind } from "../../shared/resources/operations/undo.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { shellIn } from "../support/shell.ts";
import { startWorld } from "../support/world.ts";

test("an undo that is deleted midway says how far it came, and can be taken back", async () => {
  const world = await startWorld();
  onTestFinished(() => world.stop());
  await world.createMysql("db", archivingTo("s3"));
  const [db, holder, shell] = [await world.mysql("db"), await world.mysql("db"), shellIn(world.home, world.env)];
  await db.query(`SET cte_max_recursion_depth = 30000; CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n INT);
    INSERT INTO shop.t WITH RECURSIVE seq (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM seq WHERE n < 15000) SELECT n, 1 FROM seq;
    UPDATE shop.t SET n = 0`);
  const gtid = (await rows(db, "SELECT @@gtid_executed"))[0][0].replace(/:\d+-/, ":");
  const undone = async () => Number((await rows(db, "SELECT SUM(n) FROM shop.t"))[0][0]);

  await holder.query("BEGIN; SELECT * FROM shop.t WHERE id = 1 FOR UPDATE");
  const undoing = shell.run(`refloat undo db ${gtid} --yes --name half -n ${world.namespace}`);
  const count = await poll("the first batch", undone);
  await world.kube.delete(undoKind, world.id("half"));
  const { code, stdout, stderr } = await undoing;
  await holder.query("COMMIT");
  const [, said, loggedAs] = /It had done (\d+) of 15000 changes.*?logged as (\S+),/.exec(stdout + stderr) ?? [];
  expect([code, Number(said), await undone()], stdout + stderr).toEqual([1, count, count]);

  await shell.ok(`refloat undo db ${loggedAs} --yes -n ${world.namespace}`);
  expect([await undone(), await rows(db, "SHOW DATABASES LIKE 'refloat%'")]).toEqual([0, []]);
});
