import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../../infra/stack/poll.ts";
import { readEncryptionRecord } from "../../../shared/database/encryption/encryption-record.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { createAccount } from "../../support/accounts.ts";
import { archivingTo, operationsOn } from "../../support/operations.ts";
import { interruptSelftest, inventory, resultsOf } from "../../support/selftest.ts";
import { shellIn } from "../../support/shell.ts";
import { story } from "../../support/story.ts";
import { startWorld, type World } from "../../support/world.ts";

let world: World;
let shell: ReturnType<typeof shellIn>;
let before: unknown;

async function everything() {
  const folders = ["processes", join("volumes", world.namespace, "mysql")];
  const files = folders.flatMap((folder) => readdirSync(join(world.home, folder)));
  const stores = Object.values(world.stores);
  return [
    ...(await inventory(world.kube, world.namespace, stores)),
    ...files.filter((name) => name.includes("selftest")),
  ];
}

beforeAll(async () => {
  world = await startWorld();
  shell = shellIn(world.home, world.env);
  await world.kube.create(secretKind, {
    metadata: world.id("keys"),
    stringData: { one: randomBytes(32).toString("hex") },
  });
  const targetRef = { kind: pxcClusterKind.kind, name: "db" };
  await world.create(backupPolicyKind, "db", { targetRef, encryption: { secretName: "keys" } });
  await world.createMysql("db", archivingTo("s3"));
  const operations = operationsOn(world, "db");
  await operations.restorableTo((await operations.backUp("s3")).name, Date.now() - 1000);
  // The database's own worker writes this once, some time after its first encrypted binlog.
  const database = { ...world.id("db"), kind: pxcClusterKind.kind };
  await poll("its timeline to be recorded as encrypted", async () => {
    return Object.keys((await readEncryptionRecord(world.kube, database))?.timelines ?? {}).length > 0;
  });
  before = await everything();
});
afterAll(() => world?.stop());

const step = story("a selftest on the local platform says what it cannot try, and leaves everything as it was");

step("it passes, with backups and binlogs in different storages and under a key of its own", async () => {
  const report = await shell.json(`refloat selftest db -n ${world.namespace} --storage azure --yes`);
  expect(resultsOf(report)).toEqual({ start: "ok", backup: "ok", restore: "ok", rejoin: "skipped", "clean-up": "ok" });
  expect(report.steps[1].message).toContain("encrypted");
  expect(report).toMatchObject({ result: "passed", facts: { image: expect.stringMatching(/^Not tried/) } });
  expect(await everything()).toEqual(before);
});

step("Ctrl-C in the middle of its restore removes everything", async () => {
  const { code, report } = await interruptSelftest(shell, world, "db");
  expect([code, report.result, resultsOf(report)["clean-up"]]).toEqual([130, "interrupted", "ok"]);
  expect(await everything()).toEqual(before);
});

step(
  "it is refused unconfirmed, to someone who could not remove it, and for a database with a Vault Secret",
  async () => {
    const refusal = async (flags: string) => {
      const { code, stderr } = await shell.run(`refloat selftest db -n ${world.namespace} ${flags}`);
      return `${code} ${stderr.trim().split("\n").at(-1)}`;
    };
    expect(await refusal("")).toMatch(/^3 .*Add --yes/);
    const maker = await createAccount(world, "maker");
    await maker.grant([{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "create", "patch"] }]);
    maker.connect();
    expect(await refusal("--yes --kubeconfig maker.kubeconfig")).toMatch(/^4 .*may not: delete perconaxtradbclusters/);
    expect(await everything()).toEqual(before);
    await world.kube.create(secretKind, { metadata: world.id("db-vault"), stringData: { "keyring_vault.conf": "" } });
    expect(await refusal("--yes")).toMatch(/^3 .*Secret db-vault turns on encryption/);
  },
);
