import { expect, onTestFinished } from "vitest";
import { type Entry, type Ledger, openLedger, rows } from "./ledger.ts";
import { type ProtectedPostgres, protectedPostgres } from "./protected-postgres.ts";
import { story } from "./story.ts";
import type { World } from "./world.ts";

/** Each kind of target gives exactly the rows that were committed before it, while clients write. */
export function restoresEveryTarget(version: number, storage: string, worldOf: () => World) {
  const step = story(`PostgreSQL ${version} restores to every kind of target from ${storage}`);
  let db: ProtectedPostgres;
  let ledger: Ledger;
  let backup: string;
  let first: string;
  const marks: Record<string, { entries: Entry[]; flag: string }> = {};
  const restore = async (flags: string) => (await db.refloat("restore", `${flags} --yes`)).message;

  step("a backup under writes, and a mark of each kind", async () => {
    db = await protectedPostgres(worldOf(), `pg${version}`, { version, storage });
    ledger = await openLedger(db.connect);
    onTestFinished(() => ledger.stop());
    await db.sql("CREATE UNLOGGED TABLE shop.cache AS SELECT 1 AS n");
    ledger.start();
    backup = (await db.refloat("backup")).name;
    await db.restorable();
    first = (await db.protection()).timeline;
    await ledger.grow();
    const second = await ledger.markSecond();
    marks.time = { entries: second.entries, flag: `--to "${second.date}"` };
    await ledger.grow();
    const lsn = await ledger.between((other) => rows(other, "SELECT pg_current_wal_insert_lsn()::text"));
    marks.lsn = { entries: lsn.entries, flag: `--to ${lsn.value[0][0]}` };
    await ledger.grow();
    await db.sql("SELECT pg_switch_wal()");
    const point = await ledger.between((other) => rows(other, "SELECT pg_create_restore_point('before the release')"));
    marks.point = { entries: point.entries, flag: "--point 'before the release'" };
    await ledger.grow();
    const drop = await ledger.markStatement("DROP TABLE shop.orders");
    marks.transaction = { entries: drop.entries, flag: `--before ${drop.gtid}` };
    await ledger.grow();
    await db.archived();
  });

  step("the plan says that unlogged tables come back empty", async () => {
    const { stderr } = await db.shell.run(
      `refloat restore pg${version} -n ${worldOf().namespace} --to latest --dry-run`,
    );
    expect(stderr).toContain("Unlogged tables come back empty. The backup has these: postgres.shop.cache.");
  });

  step("latest loses no commit, and the undo gives the very files back", async () => {
    await restore("--to latest");
    await ledger.grow();
    await ledger.stop();
    await ledger.expectEveryCommit();
    expect(await db.sql("TABLE shop.cache")).toEqual([]);
    await db.sql("INSERT INTO shop.cache VALUES (2)");
    const replaced = await ledger.read();
    await restore(marks.transaction.flag);
    await ledger.expectRewoundTo(marks.transaction.entries);
    expect(await db.sql("SELECT item FROM shop.orders ORDER BY id")).toEqual([["tea"], ["jam"]]);
    await restore("--undo");
    await ledger.expectRewoundTo(replaced);
    expect(await db.sql("TABLE shop.cache")).toEqual([[2]]);
  });

  step("a time, a restore point and an LSN, each on a timeline that the database has left", async () => {
    for (const kind of ["time", "point", "lsn"]) {
      await restore(marks[kind].flag + (kind === "lsn" ? ` --timeline ${first}` : ""));
      await ledger.expectRewoundTo(marks[kind].entries);
      await ledger.add();
    }
  });

  step("the first backup still leads to the live data, through every restore", async () => {
    await db.archived();
    await db.restorable();
    expect((await db.refloat("drill", `--backup ${backup}`)).message).toMatch(/4 tables passed/);
    await restore("--to latest");
    await ledger.expectEveryCommit();
  });

  step("what the archive lacks is refused by name, and nothing is touched", async () => {
    const started = await db.value("SELECT pg_postmaster_start_time()");
    expect(await db.refused("restore", "--point nowhere --yes")).toContain("no restore point of that name");
    expect(await db.refused("restore", "--before 4000000 --yes")).toContain("no commit of that transaction");
    expect(await db.refused("restore", "--to 7/0 --yes")).toContain("it is not in the archive");
    expect(await db.refused("restore", "--skip 735 --yes")).toContain("bring back its table instead");
    expect(await db.value("SELECT pg_postmaster_start_time()")).toEqual(started);
  });
}
