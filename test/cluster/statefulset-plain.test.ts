import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { PRIVILEGES } from "../../shared/engines/mysql/privileges.ts";
import { ownerReference } from "../../shared/kube/owner.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { configMapKind, statefulSetKind } from "../../shared/resources/workloads.ts";
import { issueAuthority, issueCertificate } from "../../workers/hosts/pxc/tls/issue.ts";
import type { Entry } from "../support/ledger.ts";
import { story } from "../support/story.ts";
import { connectPod, loggingArgs, type Server } from "./support/mysql-sets.ts";
import { PATIENTLY, type ProtectedSet, startSet } from "./support/protected-set.ts";

const RESTORABLE = { status: "True", reason: "Restorable" };

describe("Bitnami's chart with its defaults, which has no GTIDs", () => {
  const step = story("it gets plain backups, and the exact change");
  let set: ProtectedSet;
  let entries: Entry[];

  step("protect finds the replicas' StatefulSet, and says what the server lacks", async () => {
    set = await startSet({ server: "8.0", layout: "bitnami", replicas: 1 });
    const refused = await set.shell.run(set.line("protect sts/db-secondary --storage s3://unused"));
    expect([refused.code, refused.stderr]).toEqual([3, expect.stringContaining("Protect statefulset/db,")]);
    await set.ledger.add();
    entries = await set.ledger.read();
    const { code, stderr } = await set.protect();
    expect([code, stderr]).toEqual([0, expect.stringContaining("`--gtid_mode=ON --enforce_gtid_consistency=ON`")]);
    await set.protectionBecomes({ status: "False", message: expect.stringContaining("--gtid_mode=ON") });
    expect(await set.refloat("drill db")).toMatchObject({ phase: "Succeeded" });
  });

  step("the backup restores, the replica follows, and the accounts have their Secret's new passwords", async () => {
    await set.ledger.add();
    await set.query(
      "db-0",
      "ALTER USER root@'%' IDENTIFIED BY 'new \\' root', root@localhost IDENTIFIED BY 'new \\' root', app@'%' IDENTIFIED BY 'new app'",
    );
    await set.world.kube.patch(secretKind, set.world.id("db"), { stringData: { root: "new ' root", app: "new app" } });
    const refused = await set.shell.run(set.line("restore db --to latest --yes"));
    expect([refused.code, refused.stderr]).toEqual([3, expect.stringContaining("lacked GTIDs")]);
    const { name } = (await set.protection()).lastBackup;
    expect((await set.refloat(`restore db --backup ${name} --yes`)).message).toContain(
      "replicating again: db-secondary-0",
    );
    await set.ledger.expectRewoundTo(entries);
    await set.ledger.add();
    await set.expectReplicated("db-secondary-0");
    for (const pod of set.pods) (await connectPod(set.world, pod, "db", "app")).destroy();
  });

  step("once the change is made, a new backup rolls forward, and the old one does not", async () => {
    const old = (await set.protection()).lastBackup.name;
    for (const name of ["db", "db-secondary"]) {
      const additions = loggingArgs("8.0").map((value) => ({
        op: "add",
        path: "/spec/template/spec/containers/0/args/-",
        value,
      }));
      await set.world.kubectl("patch", `statefulset/${name}`, "--type=json", `--patch=${JSON.stringify(additions)}`);
      await set.world.kubectl("rollout", "status", `statefulset/${name}`);
    }
    await set.ledger.add();
    await set.protectionBecomes({
      status: "False",
      message: expect.stringMatching(/^The backup was taken while.*Take another/),
    });
    const refused = await set.shell.run(set.line(`restore db --backup ${old} --to latest --yes`));
    expect([refused.code, refused.stderr]).toEqual([3, expect.stringContaining("lacked GTIDs")]);
    await set.refloat("backup db");
    await set.ledger.add();
    await set.protectionBecomes(RESTORABLE);
    await set.refloat("restore db --to latest --table shop.ledger");
    expect(await set.ledger.sql("SELECT n, token FROM shop.ledger_restored ORDER BY n")).toEqual(
      await set.ledger.read(),
    );
  });
});

describe.each<Server>(["8.4", "mariadb"])("%s with an account that has only the listed privileges", (server) => {
  const step = story("it is protected and restored, through a failed restore and the loss of its volume");
  let set: ProtectedSet;

  step("protect gives the GRANT for what the account lacks", async () => {
    set = await startSet({ server, layout: "official", logging: true });
    const privileges = PRIVILEGES[server === "mariadb" ? "mariadb" : "mysql"].filter((name) => name !== "INDEX");
    await set.query(
      "db-0",
      `CREATE USER keeper@'%' IDENTIFIED BY 'keeper-password'; GRANT ${privileges} ON *.* TO keeper@'%'`,
    );
    await set.world.kube.patch(secretKind, set.world.id("db"), { stringData: { keeper: "keeper-password" } });
    const { code, stderr } = await set.protect("--user keeper --password-secret db/keeper");
    expect([code, stderr]).toEqual([0, expect.stringContaining("`GRANT INDEX ON *.* TO 'keeper'@'%'`")]);
    await set.query("db-0", "GRANT INDEX ON *.* TO keeper@'%'");
    await set.ledger.add();
    await set.refloat("restore db --to latest --table shop.ledger");
    expect(await set.ledger.sql("SELECT n, token FROM shop.ledger_restored ORDER BY n")).toEqual(
      await set.ledger.read(),
    );
  });

  step("where another operator owns it, only the restore in place is refused", async () => {
    const owner = await set.world.kube.create(configMapKind, { metadata: set.world.id("operator") });
    await set.world.kube.patch(statefulSetKind, set.world.id("db"), {
      metadata: { ownerReferences: [ownerReference(owner)] },
    });
    const { code, stderr } = await set.shell.run(set.line("restore db --to latest --yes"));
    expect([code, stderr]).toEqual([
      3,
      expect.stringMatching(/ConfigMap operator runs StatefulSet db.*--table.*refloat clone db/),
    ]);
    const spec = { targetRef: { kind: "StatefulSet", name: "db" }, backupName: (await set.refloat("backup db")).name };
    await set.world.kube.create(restoreKind, { metadata: set.world.id("owned"), spec });
    await set.inStep("owned");
    expect((await set.refloat("status db")).operations).toContainEqual(
      expect.objectContaining({ name: "owned", phase: "Failed", message: expect.stringContaining("was not touched") }),
    );
    await set.world.kube.patch(statefulSetKind, set.world.id("db"), { metadata: { ownerReferences: null } });
  });

  step("restored data that will not start gives the old data back", async () => {
    await set.ledger.add();
    const work = join(await set.world.volumeFolder("data-db-0"), ".refloat");
    await set.refloat(`restore db --backup ${(await set.protection()).lastBackup.name} --yes --no-wait --name spoilt`);
    await set.inStep("spoilt", "guard", "stop");
    const [folder] = readdirSync(work).filter((entry) => entry.startsWith("restore-"));
    writeFileSync(join(work, folder, "staged", "ibdata1"), "spoilt");
    await set.inStep("spoilt");
    const { status } = (await set.world.kube.get(restoreKind, set.world.id("spoilt"))) ?? {};
    expect(status).toMatchObject({ state: "Failed", comments: expect.stringMatching(/would not start.*rolled back/s) });
    await set.ledger.expectEveryCommit();
  });

  step("a lost volume raises the alarm, and the command in it brings every row back", async () => {
    await set.ledger.add();
    await set.archived();
    await set.world.kubectl("scale", "statefulset/db", "--replicas=0");
    await set.world.kubectl("delete", "persistentvolumeclaim/data-db-0", "--wait=false");
    await set.world.kubectl("wait", "--for=delete", "persistentvolumeclaim/data-db-0", "--timeout=3m");
    await set.world.kubectl("scale", "statefulset/db", "--replicas=1");
    // The new server lacks Refloat's account, so nothing can be read of it.
    await set.protectionBecomes({ status: "False", message: expect.stringContaining("keeper's password") });
    await set.query("db-0", "CREATE USER keeper@'%' IDENTIFIED BY 'keeper-password'; GRANT ALL ON *.* TO keeper@'%'");
    await set.protectionBecomes({ reason: "TimelineChanged" });
    const [, command] = /To bring it back, run `([^`]*)`/.exec((await set.protection()).message) ?? [];
    await set.shell.ok(`${command} --yes`);
    await set.ledger.expectEveryCommit();
    await set.protectionBecomes(RESTORABLE);
  });
});

describe.each<Server>(["8.4", "mariadb"])("%s with a certificate and a replica", (server) => {
  const step = story("its certificate is checked, and it outlives the deletion of its StatefulSet");
  const DAY = 86_400_000;
  let set: ProtectedSet;

  step("protect finds the authority, and no task signs in to a server that it does not vouch for", async () => {
    const [ours, other] = await Promise.all(["ours", "other"].map((name) => issueAuthority(name, DAY, Date.now())));
    const request = { commonName: "db", dnsNames: ["db"], ipAddresses: [], validityMs: DAY, authorityValidityMs: DAY };
    const tls = await issueCertificate(ours, request, Date.now());
    set = await startSet({
      server,
      layout: server === "mariadb" ? "bitnami" : "official",
      tls,
      replicas: 1,
      logging: server === "mariadb",
    });
    await set.ledger.add();
    expect(await set.protect()).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/authoritySecret:\s+name: db-tls\s+key: ca/),
    });
    await set.world.kube.patch(secretKind, set.world.id("db-tls"), { stringData: { ca: other.cert } });
    const { code, stdout, stderr } = await set.shell.run(set.line("backup db"));
    expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/does not vouch for.*authoritySecret/s)]);
    await set.world.kube.patch(secretKind, set.world.id("db-tls"), { stringData: { ca: tls.ca } });
  });

  step("a restore whose StatefulSet is deleted in mid-swap gives the old data to the next one", async () => {
    const { world } = set;
    const { kube } = world;
    const sets = await kube.list(statefulSetKind, { namespace: world.namespace });
    const status = async () => (await kube.get(restoreKind, world.id("orphan")))?.status;
    // No backup has these rows.
    await set.ledger.add();
    await set.refloat(`restore db --backup ${(await set.protection()).lastBackup.name} --yes --no-wait --name orphan`);
    await set.inStep("orphan", "swap");
    await set.world.waitFor("the swap's task", async () => (await world.kubectl("get", "jobs")).includes("swap"));
    await world.kubectl("delete", "statefulsets", "--all");
    await expect
      .poll(status, PATIENTLY)
      .toMatchObject({ comments: expect.stringContaining("safe on claim data-db-0") });
    expect(
      readdirSync(join(await set.world.volumeFolder("data-db-0"), ".refloat"), { recursive: true }),
    ).toContainEqual(expect.stringMatching(/previous\/shop\/ledger/));
    for (const { metadata, spec } of sets) {
      if (metadata.name !== "db")
        await expect
          .poll(status, PATIENTLY)
          .toMatchObject({ comments: expect.stringContaining(`no StatefulSet ${metadata.name}`) });
      await kube.create(statefulSetKind, { metadata: world.id(metadata.name), spec });
    }
    await set.inStep("orphan");
    expect(await status()).toMatchObject({
      state: "Failed",
      comments: expect.stringMatching(/was deleted.*rolled back/s),
    });
    await set.ledger.expectEveryCommit();
    await set.ledger.add();
    for (const pod of set.pods.slice(1)) await set.expectReplicated(pod);
    await set.refloat("backup db");
  });

  step("one whose StatefulSets are made anew while its replica is rebuilt goes on, and can be undone", async () => {
    const { world, ledger } = set;
    const sets = await world.kube.list(statefulSetKind, { namespace: world.namespace });
    const [backedUp, { name }] = [await ledger.read(), await set.refloat("backup db")];
    await ledger.add();
    const replaced = await ledger.read();
    await set.refloat(`restore db --backup ${name} --yes --no-wait --name remade`);
    await set.inStep("remade", "rebuild-replicas");
    await world.kubectl("delete", "statefulsets", "--all");
    for (const { metadata, spec } of sets)
      await world.kube.create(statefulSetKind, { metadata: world.id(metadata.name), spec });
    await set.inStep("remade");
    const { status } = (await world.kube.get(restoreKind, world.id("remade"))) ?? {};
    expect(status).toMatchObject({ state: "Succeeded", comments: expect.stringContaining("replicating again") });
    expect(status?.comments).not.toContain("failed");
    await ledger.expectRewoundTo(backedUp);
    await set.refloat("restore db --undo --yes");
    await ledger.expectRewoundTo(replaced);
    await ledger.add();
    await set.expectReplicated(set.pods[1]);
  });
});
