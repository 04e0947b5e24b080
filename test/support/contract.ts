import type { Connection } from "mysql2/promise";
import { expect, onTestFinished } from "vitest";
import { restoresIncrementals } from "./incrementals.ts";
import { type Entry, type Ledger, openLedger, rows } from "./ledger.ts";
import type { shellIn } from "./shell.ts";
import { story } from "./story.ts";

/** One database on some host and engine, which nothing protects yet. */
export interface ContractSubject {
  /** As `refloat protect` takes it. */
  target: string;
  name: string;
  namespace: string;
  storageUrl: string;
  /** More options of `refloat protect`. */
  protect?: string;
  shell: Pick<ReturnType<typeof shellIn>, "run" | "ok" | "json">;
  /** A new connection as root, to the member of this database, or of its clone, that takes writes. */
  connect(name: string): Promise<Connection>;
}

const EVENT = "SELECT definer, status, event_definition, time_zone, sql_mode FROM information_schema.events";

const SUBSCRIPTION = "SELECT subname, subenabled, subslotname FROM pg_subscription";

/** What a user may expect of every host and engine, through the command line alone. */
export function keepsTheContract(title: string, subjectOf: () => ContractSubject) {
  const step = story(`${title} keeps the contract`);
  let subject: ContractSubject;
  let ledger: Ledger;
  let second: Awaited<ReturnType<Ledger["markSecond"]>>;
  let drop: Awaited<ReturnType<Ledger["markStatement"]>>;
  let replaced: Entry[];
  let event: unknown[][];
  const refloat = (command: string, rest = "") =>
    subject.shell.json(`refloat ${command} ${subject.name} -n ${subject.namespace} ${rest}`);
  const orders = (table = "orders") => ledger.sql(`SELECT item FROM shop.${table} ORDER BY id`);
  /** What would act on the outside a second time if a copy ran it. */
  const outward = () => (ledger.isPostgres ? SUBSCRIPTION : EVENT);
  const protection = async () => (await refloat("status")).items[0].protection;
  const patiently = { timeout: 120_000, interval: 1000 };

  step("one command protects it under writes", async () => {
    subject = subjectOf();
    ledger = await openLedger(() => subject.connect(subject.name));
    onTestFinished(() => ledger.stop());
    ledger.start();
    await subject.shell.ok(
      `refloat protect ${subject.target} -n ${subject.namespace} --storage ${subject.storageUrl} ${subject.protect ?? ""}`,
    );
    await expect.poll(protection, patiently).toMatchObject({ status: "True", reason: "Restorable" });
    expect((await protection()).schedules).toMatchObject([
      { action: "Backup", schedule: "@daily" },
      { action: "Drill", schedule: "@weekly" },
    ]);
  });

  step("find names the accident", async () => {
    await (ledger.isPostgres ? subscribe(ledger) : schedule(ledger));
    event = await ledger.sql(outward());
    await ledger.grow();
    second = await ledger.markSecond();
    await ledger.grow();
    drop = await ledger.markStatement("DROP TABLE shop.orders");
    await ledger.grow();
    await expect
      .poll(async () => (await refloat("find", "--table shop.orders")).changes[0], patiently)
      .toMatchObject({
        operation: "DROP TABLE",
        ...(ledger.isPostgres ? { xid: Number(drop.gtid) } : { gtid: drop.gtid }),
      });
    expect(JSON.stringify((await refloat("find")).changes)).not.toContain("refloat_timeline");
  });

  step("the table comes back while it serves", async () => {
    await refloat("restore", `--before ${drop.gtid} --table shop.orders`);
    expect(await orders("orders_restored")).toEqual([["tea"], ["jam"]]);
  });

  step("a restore to the end under writes, without the accident, loses no commit", async () => {
    // WAL cannot be replayed without a transaction.
    if (ledger.isPostgres) await refloat("restore", `--before ${drop.gtid} --table shop.orders=orders`);
    await refloat("restore", ledger.isPostgres ? "--to latest --yes" : `--skip ${drop.gtid} --yes`);
    await ledger.grow();
    await ledger.stop();
    await ledger.expectEveryCommit();
    expect(await orders()).toEqual([["tea"], ["jam"]]);
    expect(await ledger.sql(outward())).toEqual(event);
    replaced = await ledger.read();
  });

  step("a restore to a second gives exactly the rows before it, and the undo those that it replaced", async () => {
    await refloat("restore", `--to "${second.date}" --yes`);
    await ledger.expectRewoundTo(second.entries);
    await refloat("restore", "--undo --yes");
    await ledger.expectRewoundTo(replaced);
  });

  step("the first backup still leads to the live data, through all three restores", async () => {
    await ledger.add();
    await expect.poll(protection, patiently).toMatchObject({ status: "True", reason: "Restorable" });
    expect(await refloat("drill")).toMatchObject({ phase: "Succeeded" });
  });

  step("a clone has the same rows, its events off, and leaves the original alone", async () => {
    await ledger.add();
    await refloat("clone", "copy");
    const copy = await subject.connect("copy");
    expect(await ledger.read(() => subject.connect("copy"))).toEqual(await ledger.read());
    // MariaDB with Galera has a word of its own for an event that another server id made.
    const off = expect.stringMatching(/^(SLAVESIDE_)?DISABLED$/);
    expect(await rows(copy, outward())).toEqual([ledger.isPostgres ? ["feed", false, null] : event[0].with(1, off)]);
    await copy.query("DROP TABLE shop.ledger").finally(() => copy.destroy());
    await ledger.expectEveryCommit();
    expect(await ledger.sql(outward())).toEqual(event);
  });

  step("incrementals restore exactly, across DDL, renamed and truncated files, a restore and a key's rotation", () =>
    restoresIncrementals(subject, ledger),
  );
}

async function schedule(ledger: Ledger) {
  await ledger.sql(`SET time_zone = '+02:00', sql_mode = 'ANSI_QUOTES';
      CREATE EVENT shop."tidy" ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM shop.orders WHERE item = 'thé?'`);
  await ledger.sql("SET time_zone = '+02:00', sql_mode = 'ANSI_QUOTES'; ALTER EVENT shop.tidy COMMENT 'altered'");
}

async function subscribe(ledger: Ledger) {
  await ledger.sql("CREATE SUBSCRIPTION feed CONNECTION 'host=/nowhere' PUBLICATION feed WITH (connect = false)");
  await ledger.sql("ALTER SUBSCRIPTION feed ENABLE");
}
