import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { GUARD_FILE } from "../../shared/engines/mysql/guard-file.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import type { Ledger } from "../support/ledger.ts";
import { story } from "../support/story.ts";
import { PASSWORDS, type Server } from "./support/mysql-sets.ts";
import { PATIENTLY, type ProtectedSet, startSet } from "./support/protected-set.ts";

const RESTORABLE = { status: "True", reason: "Restorable" };

describe.each<Server>(["8.4", "mariadb"])("%s", (server) => {
  const step = story("a primary and its replica keep one history through fail-overs, and are restored together");
  const mariadb = server === "mariadb";
  const [SOURCE, REPLICA] = mariadb ? ["MASTER", "SLAVE"] : ["SOURCE", "REPLICA"];
  let set: ProtectedSet;
  let second: Awaited<ReturnType<Ledger["markSecond"]>>;
  let timeline: string;

  const promote = async (pod: string) => {
    await set.query(pod, `STOP ${REPLICA}; RESET ${REPLICA} ALL; SET GLOBAL read_only = OFF`);
    set.state.primary = pod;
  };
  const follow = (pod: string, primary: string) => {
    const change = mariadb
      ? "SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos; CHANGE MASTER"
      : "CHANGE REPLICATION SOURCE";
    const options = [
      `HOST = '${primary}.db'`,
      "USER = 'copier'",
      `PASSWORD = '${PASSWORDS.copier}'`,
      "CONNECT_RETRY = 1",
    ].map((option) => `${SOURCE}_${option}`);
    const position = mariadb ? "MASTER_USE_GTID = slave_pos" : "SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1";
    return set.query(pod, `${change} TO ${options}, ${position}; START ${REPLICA}`);
  };

  step("it is protected, and backed up from its primary", async () => {
    set = await startSet({ server, layout: "official", logging: true, replicas: 1 });
    await set.ledger.sql("CREATE EVENT shop.tick ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO SELECT 1");
    await set.expectReplicated("db-1");
    set.ledger.start();
    const { code, stderr } = await set.protect();
    expect([code, stderr]).toEqual([0, expect.stringMatching(/db-0 runs .* the primary of 1 replica/)]);
    await set.world.kube.patch(backupPolicyKind, set.world.id("db"), { spec: { archive: { intervalSeconds: 1 } } });
    await set.protectionBecomes(RESTORABLE);
    ({ timeline } = await set.protection());
  });

  step("a switch-over keeps the timeline, without a gap", async () => {
    await set.ledger.stop();
    await set.expectReplicated("db-1");
    await set.query("db-0", "SET GLOBAL read_only = ON");
    await promote("db-1");
    await follow("db-0", "db-1");
    set.ledger.start();
    await set.ledger.grow();
    // MariaDB's commit times are known only from when the archiver has found the new primary.
    await set.archived();
    second = await set.ledger.markSecond();
    await set.ledger.grow();
    await set.archived();
    expect(await set.protection()).toMatchObject({ ...RESTORABLE, timeline });
  });

  step(
    "a restore under writes, from the old primary's backup, rebuilds the replica, although somebody scales up midway",
    async () => {
      const drop = await set.ledger.markStatement("DROP TABLE shop.orders");
      await set.refloat(`restore db --skip ${drop.gtid} --yes --no-wait --name skip`);
      await set.inStep("skip", "swap");
      await set.world.kubectl("scale", "statefulset/db", "--replicas=2");
      await set.inStep("skip");
      const { status } = (await set.world.kube.get(restoreKind, set.world.id("skip"))) ?? {};
      expect(status).toMatchObject({
        state: "Succeeded",
        comments: expect.stringContaining("replicating again: db-0"),
      });
      expect(status?.comments).not.toContain("failed");
      await set.ledger.grow();
      await set.ledger.stop();
      await set.ledger.expectEveryCommit();
      await set.expectReplicated("db-0");
      for (const pod of set.pods)
        expect(await set.query(pod, "SELECT item FROM shop.orders ORDER BY id")).toEqual([["tea"], ["jam"]]);
      expect(await set.query("db-0", "SELECT status FROM information_schema.events")).toEqual([
        [expect.stringContaining("SIDE_DISABLED")],
      ]);
      expect((await set.world.kube.get(statefulSetKind, set.world.id("db")))?.spec).toMatchObject({ replicas: 2 });
      expect(existsSync(join(await set.world.volumeFolder("data-db-0"), GUARD_FILE))).toBe(false);
    },
  );

  step(
    "a replica that is promoted without the last commits begins a timeline, and both histories restore",
    async () => {
      await set.protectionBecomes(RESTORABLE);
      const { timeline: left } = await set.protection();
      const shared = await set.ledger.read();
      await set.query("db-0", `STOP ${REPLICA}`);
      await set.ledger.add();
      const lost = await set.ledger.read();
      await set.archived();
      await set.query("db-1", "SET GLOBAL read_only = ON");
      await promote("db-0");
      await set.ledger.expectRewoundTo(shared);
      await set.ledger.add(8);
      await expect.poll(async () => (await set.protection()).timeline, PATIENTLY).not.toBe(left);
      await set.protectionBecomes(RESTORABLE);
      expect(await set.world.kubectl("get", "events", "--field-selector=reason=FailoverLostTransactions")).toContain(
        "db-0 became the primary",
      );

      await set.refloat(`restore db --to latest --timeline ${left} --table shop.ledger=lost`);
      expect(await set.ledger.sql("SELECT n, token FROM shop.lost ORDER BY n")).toEqual(lost);
      await set.refloat("restore db --to latest --table shop.ledger=live");
      expect(await set.ledger.sql("SELECT n, token FROM shop.live ORDER BY n")).toEqual(await set.ledger.read());
    },
  );

  step("a restore to a second keeps what only the old primary had, and says that it has no channel", async () => {
    const { message } = await set.refloat(`restore db --to "${second.date}" --yes`);
    await set.ledger.expectRewoundTo(second.entries);
    await set.expectReplicated("db-1");
    expect(message).toMatch(/db-1 has the restored data, but does not replicate: It is not known how/);
    expect(message.match(/The replaced data is in safety backup/g)).toHaveLength(2);
  });

  step("a replica that was scaled away does not come back on the data that a restore has replaced", async () => {
    await set.ledger.add();
    await set.world.kubectl("scale", "statefulset/db", "--replicas=1");
    await set.world.kubectl("wait", "--for=delete", "pod/db-1", "--timeout=2m");
    const { message } = await set.refloat(`restore db --to "${second.date}" --yes`);
    expect(message).toContain("kept from starting on the old data: db-1.");
    await set.ledger.expectRewoundTo(second.entries);
    await set.world.kubectl("scale", "statefulset/db", "--replicas=2");
    await set.world.waitFor("db-1 to meet the guard", async () =>
      (await set.world.kubectl("logs", "db-1")).includes(GUARD_FILE),
    );
  });

  step("a writable replica whose position the primary refuses is not taken for a primary", async () => {
    await set.world.kubectl("scale", "statefulset/db", "--replicas=1");
    await set.world.kubectl("delete", "persistentvolumeclaim/data-db-1", "--timeout=2m");
    await set.world.kubectl("scale", "statefulset/db", "--replicas=2");
    await set.world.waitFor(
      "db-1 to have its channel",
      async () => (await set.query("db-1", `SHOW ${REPLICA} STATUS`)).length > 0,
    );
    const change = mariadb ? "MASTER TO MASTER_USE_GTID = no," : "REPLICATION SOURCE TO";
    await set.query(
      "db-1",
      `STOP ${REPLICA}; CREATE DATABASE errant; CHANGE ${change} ${SOURCE}_LOG_FILE = 'purged.000001'; START ${REPLICA}`,
    );
    await set.world.waitFor("db-1 to be turned away", async () =>
      JSON.stringify(await set.query("db-1", `SHOW ${REPLICA} STATUS`)).includes("1236"),
    );
    await set.ledger.add();
    await set.refloat("backup db");
    await set.archived();
  });
});
