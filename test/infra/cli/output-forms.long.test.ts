import { existsSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { addDatabaseCommands } from "../../../infra/cli/program/database-commands.ts";
import { storageEnv } from "../../../infra/stack/env-file.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { openLedger } from "../../support/ledger.ts";
import { archivingTo, operationsOn } from "../../support/operations.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { shellIn } from "../../support/shell.ts";
import { startWorld, type World } from "../../support/world.ts";

const SUCCEEDED = { phase: "Succeeded" };
const PENDING = { phase: "Pending" };
const someItem = (item: object) => ({ items: expect.arrayContaining([expect.objectContaining(item)]) });

/**
 * Each way to call each command, with what it tells a person and a program. `FORM` keeps the runs' names apart,
 * and `dryRun` is what a program gets from `--dry-run`.
 */
const CALLS: { line: string; code?: number; text: RegExp; result: object; dryRun?: object }[] = [
  { line: "status -n NS", text: /db +mysql/, result: someItem({ name: "db" }) },
  { line: "status db -n NS", text: /db-backup-1/, result: someItem({ name: "db" }) },
  { line: "find db -n NS", text: /CREATE TABLE/, result: { changes: expect.arrayContaining([expect.anything()]) } },
  { line: "show db GTID -n NS", text: /Transaction .*, committed at/, result: { rows: expect.any(Array) } },
  { line: "undo db GTID -n NS --yes --no-wait", text: /undo.*created/, result: { kind: "Undo" } },
  { line: "list db -n NS", text: /db-backup-1 .*Succeeded/, result: { items: [expect.anything()] } },
  { line: "list URL", text: /db-\d{4}-/, result: someItem({ backups: [expect.anything()] }) },
  { line: "logs db-backup-1 -n NS", text: /Succeeded: Stored/, result: { operation: SUCCEEDED } },
  { line: "retention db -n NS", text: /keep +Backup +db-backup-1/, result: someItem({ name: "db-backup-1" }) },
  { line: "doctor db -n NS", text: /storage s3/, result: someItem({ name: "db: storage s3", result: "ok" }) },
  { line: "doctor URL", text: /bucket/, result: someItem({ name: "bucket", result: "ok" }) },
  { line: "export db -n NS --backup db-backup-1 --file a-FORM", text: /Exported/, result: { container: "tar" } },
  { line: "export URL --file b-FORM", text: /Exported/, result: { container: "tar" } },
  {
    line: "protect db -n NS --storage s3 --no-wait",
    text: /backuppolicy/,
    result: PENDING,
    dryRun: { kind: "BackupPolicy" },
  },
  {
    line: "clone db copy-FORM -n NS --backup db-backup-1 --no-wait",
    text: /restore.*created/,
    result: PENDING,
    dryRun: { kind: "Restore" },
  },
  { line: "backup db -n NS --no-wait", text: /backup.*created/, result: PENDING, dryRun: { kind: "Backup" } },
  {
    line: "drill db -n NS --backup none --no-wait",
    text: /drill.*created/,
    result: { kind: "Drill" },
    dryRun: { kind: "Drill" },
  },
  { line: "verify db -n NS --backup db-backup-1", text: /Succeeded/, result: SUCCEEDED, dryRun: { kind: "Drill" } },
  {
    line: "verify URL",
    text: /backup .* Intact/,
    result: someItem({ result: "Intact" }),
    dryRun: { backups: [expect.stringMatching(/^db-/)] },
  },
  {
    line: "restore db -n NS --backup db-backup-1 --table shop.orders=orders_FORM --no-wait",
    text: /restore.*created/,
    result: PENDING,
    dryRun: { kind: "Restore" },
  },
  {
    line: "restore URL --to latest --into data-FORM",
    text: /data-text/,
    result: { position: expect.stringContaining(":1-") },
    dryRun: { backup: expect.anything() },
  },
  {
    line: "upgrade pg -n NS --to 18 --rehearse --no-wait",
    text: /upgrade.*created/,
    result: PENDING,
    dryRun: { kind: "Upgrade" },
  },
  {
    line: "import URL -n ELSEWHERE --secret s3-credentials --yes",
    text: /created|exists/,
    result: someItem({ database: "db" }),
    dryRun: someItem({ database: "db" }),
  },
  {
    // Out of time before its first step, which costs no server.
    line: "selftest db -n NS --yes --timeout 0s",
    code: 1,
    text: /Selftest failed.*FAILED +start .*--timeout/s,
    result: { result: "failed" },
    dryRun: { kind: "PerconaXtraDBCluster" },
  },
];
const FORMS = { text: "", json: "-o json", yaml: "-o yaml" };

let world: World;
let elsewhere: Sandbox;
let gtid: string;

beforeAll(async () => {
  // All operations print their end in one way, so only the cheapest, a verify, is carried out.
  const settings = { REFLOAT_DISABLED_KINDS: "Backup,Restore,Upgrade,PostgresCluster" };
  [world, elsewhere] = await Promise.all([startWorld(settings), startSandbox()]);
  const targetRef = { kind: "PostgresCluster", name: "pg" };
  await world.create(backupPolicyKind, "pg", { targetRef, storage: world.storages.azure });
  await world.create(postgresClusterKind, "pg", { postgresVersion: 14, instances: [{ name: "one" }] });
  await world.createMysql("db", archivingTo("s3"));
  const ledger = await openLedger(() => world.mysql("db"));
  const operations = operationsOn(world, "db");
  const { name } = await operations.backUp("s3");
  await ledger.add();
  ({ gtid } = await ledger.markStatement("INSERT INTO shop.orders VALUES (77, 'figs')"));
  await operations.restorableTo(name, (await ledger.markSecond()).at);
  await world.patch(pxcClusterKind, "db", { spec: { pause: true } });
});
afterAll(() => Promise.all([world?.stop(), elsewhere?.stop()]));

/** Runs the line once in each form, and gives the text for people and the two documents. */
async function inEveryForm(line: string, name = "FORM", expectedCode = 0) {
  const shell = shellIn(world.home, { ...world.env, ...storageEnv(world.servers) });
  const values = { NS: world.namespace, ELSEWHERE: elsewhere.namespace, URL: `s3://${world.bucket}`, GTID: gtid };
  const printed = [];
  for (const [form, flag] of Object.entries(FORMS)) {
    const filled = line
      .replace(/NS|ELSEWHERE|URL|GTID/g, (word) => values[word])
      .replace("FORM", name.replace("FORM", form));
    const { code, stdout, stderr } = await shell.run(`refloat ${filled} ${flag}`);
    expect(code, `${filled} ${flag}\n${stdout}${stderr}`).toBe(expectedCode);
    expect(stderr).not.toMatch(/Warning: /);
    printed.push(flag ? stdout : stdout + stderr);
  }
  const [text, json, yaml] = printed;
  expect(yaml).toMatch(/^\w+:/);
  return { text, documents: [JSON.parse(json), parse(yaml)] };
}

async function operationNames() {
  const lists = [world, elsewhere].flatMap(({ kube, namespace }) =>
    OPERATION_KINDS.map((kind) => kube.list(kind, { namespace })),
  );
  return (await Promise.all(lists)).flat().map(({ metadata }) => metadata.name);
}

test("the calls below cover every command that has an output form, and every --dry-run", () => {
  const program = new Command();
  addDatabaseCommands(program);
  const named = (calls: typeof CALLS) => new Set(calls.map(({ line }) => line.split(" ")[0]));
  const having = (flag: string) =>
    new Set(program.commands.filter(({ options }) => options.some(({ long }) => long === flag)).map((it) => it.name()));
  expect(named(CALLS)).toEqual(having("--output"));
  // The plan of an undo needs a database that serves, so test/e2e/undo has it.
  expect(named(CALLS.filter(({ dryRun }) => dryRun)).add("undo")).toEqual(having("--dry-run"));
});

test.each(CALLS)("refloat $line prints its result in every form", async ({ line, code, text, result }) => {
  const printed = await inEveryForm(line, "FORM", code);
  expect(printed.text).toMatch(text);
  expect(printed.documents).toMatchObject([result, result]);
});

test.each(CALLS.filter(({ dryRun }) => dryRun))(
  "refloat $line --dry-run prints in every form, and makes nothing",
  async ({ line, dryRun }) => {
    const before = await operationNames();
    const printed = await inEveryForm(`${line} --dry-run`, "dry");
    expect(printed.text).not.toBe("");
    expect(printed.documents).toMatchObject([dryRun, dryRun]);
    expect(await operationNames()).toEqual(before);
    expect(existsSync(join(world.home, "data-dry"))).toBe(false);
  },
);
