import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { afterAll, beforeAll, expect } from "vitest";
import { parse } from "yaml";
import { connectMysql } from "../../infra/connect/database-connection.ts";
import { newTunnelKeys } from "../../shared/crypto/tunnel-keys.ts";
import { listReaders, readerOf } from "../../shared/database/retention/readers.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { hasEnded } from "../../shared/resources/operations/operation-kinds.ts";
import { PREVIEW_USER, type Preview, previewKind } from "../../shared/resources/operations/preview.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { scratchFolder } from "../../workers/platform/local/layout.ts";
import { createAccount } from "../support/accounts.ts";
import { runningAgents } from "../support/agents.ts";
import { AWKWARD, createAwkwardTables, readAwkward } from "../support/awkward-tables.ts";
import { rows } from "../support/ledger.ts";
import { createShop, expectOnlyReading } from "../support/mysql-previews.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { clientSocket, expectStrangersRefused, type OpenPreview, openPreview, PATIENTLY } from "../support/previews.ts";
import { processesIn } from "../support/processes-in.ts";
import { shellIn } from "../support/shell.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

const ORDERS = "SELECT * FROM shop.orders ORDER BY id";

let world: World;
let shell: ReturnType<typeof shellIn>;
let backupName: string;
let awkward: unknown;
let accident: string;
let beforeAccident: number;
let preview: OpenPreview;

beforeAll(async () => {
  world = await startWorld();
  shell = shellIn(world.home, world.env);
  await world.createMysql("db", archivingTo("s3"));
  const db = await world.mysql("db");
  await createShop(db);
  await createAwkwardTables(db);
  awkward = await readAwkward(db, AWKWARD);
  const operations = operationsOn(world, "db");
  backupName = (await operations.backUp("s3")).name;
  await db.query("INSERT INTO shop.orders VALUES (3, 'oar')");
  const other = await world.mysql("db");
  await other.query("XA START 'it''s'; INSERT INTO shop.orders VALUES (7, 'open'); XA END 'it''s'; XA PREPARE 'it''s'");
  beforeAccident = Math.ceil(Date.now() / 1000) * 1000 + 1000;
  await operations.restorableTo(backupName, beforeAccident);
  await db.query("UPDATE shop.orders SET item = 'oops' WHERE id IN (1, 2)");
  accident = `${(await rows(db, "SELECT @@gtid_executed"))[0][0]}`.replace(/:1-/, ":");
  await other.query("XA ROLLBACK 'it''s'");
  await operations.restorableTo(backupName, Date.now());
}, 300_000);

afterAll(() => world?.stop());

const open = (flags: string) => openPreview(world, shell, `db -n ${world.namespace} ${flags}`);
const piped = (sql: string, flags: string) =>
  shell.run(`echo "${sql}" | refloat sql db -n ${world.namespace} ${flags}`);
const ended = async ({ object }: OpenPreview) =>
  (await world.waitFor(previewKind, object.metadata.name, hasEnded)).status;
const reader = async () =>
  readerOf(await world.get(pxcBackupKind, backupName), await listReaders(world.kube, world.namespace));

function expectNothingLeft({ metadata }: Preview) {
  const scratch = scratchFolder(world.home, metadata.uid);
  expect(existsSync(scratch)).toBe(false);
  expect(processesIn(scratch)).toEqual([]);
}

const step = story("a client looks at a read-only copy of MySQL's past, which then goes");

step("the copy has the rows from just before a transaction, and the database keeps its own", async () => {
  preview = await open(`--at ${accident}`);
  expect(await preview.ask(ORDERS)).toBe("1\trope\n2\tBøje\n3\toar\n");
  const { socket: socketPath } = await clientSocket(preview);
  const copy = await connectMysql({ host: "", port: 0, user: PREVIEW_USER, password: "" }, { socketPath });
  expect(await readAwkward(copy, AWKWARD)).toEqual(awkward);
  await expect(copy.query("XA COMMIT 'it''s'")).rejects.toThrow("Unknown XID");
  await copy.end();
  expect((await piped(ORDERS, "")).stdout).toBe("1\toops\n2\toops\n3\toar\n");
});

step("nothing can be written, and nothing outside be reached", () => expectOnlyReading(preview));

step("only the caller can reach it, and the object holds no secret", async () => {
  const { port = 0 } = preview.object.status?.endpoint ?? {};
  await expectStrangersRefused({ host: "127.0.0.1", port });
  expect(statSync((await clientSocket(preview)).folder).mode & 0o777).toBe(0o700);
  const log = await shell.ok(`refloat logs ${preview.object.metadata.name} -n ${world.namespace}`);
  expect(log).toContain("The read-only copy is open");
  expect(JSON.stringify(preview.object) + log).not.toMatch(/PRIVATE KEY|Rf-Rf|rope/);
});

step("it holds its backup, blocks no other operation, and outlives its worker", async () => {
  expect(await reader()).toBe(`Preview ${preview.object.metadata.name}`);
  await world.killWorker();
  await operationsOn(world, "db", { prefix: "beside" }).backUp("s3");
  expect(await shell.ok(`refloat status db -n ${world.namespace}`)).toMatch(/Preview\s+Ready/);
  expect(await preview.ask("SELECT COUNT(*) FROM shop.orders")).toBe("3\n");
});

step("it goes with its client, whose status the command has", async () => {
  const { folder } = await clientSocket(preview);
  expect(await preview.end("DELETE FROM shop.orders;")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/ERROR 1(290|142)/),
  });
  await expect.poll(preview.read, PATIENTLY).toBeUndefined();
  expectNothingLeft(preview.object);
  expect(existsSync(folder)).toBe(false);
  expect(await reader()).toBeUndefined();
});

step("piped SQL prints only its rows, as of a time, the latest transaction or a backup", async () => {
  const time = new Date(beforeAccident).toISOString();
  expect(await piped(ORDERS, `--at ${time}`)).toMatchObject({ code: 0, stdout: "1\trope\n2\tBøje\n3\toar\n" });
  await piped("DELETE FROM shop.orders WHERE id = 2", "");
  expect(await piped(ORDERS, "--at latest --engine mysql")).toMatchObject({ code: 0, stdout: "1\toops\n3\toar\n" });
  expect(await piped(ORDERS, `--backup ${backupName}`)).toMatchObject({ code: 0, stdout: "1\trope\n2\tBøje\n" });
});

step("on a terminal, Ctrl-C cancels a statement and keeps the copy", async () => {
  const terminal = shell.start(`script -qec 'exec refloat sql db -n ${world.namespace} --at latest' /dev/null`);
  let screen = "";
  terminal.stdout.setEncoding("utf8").on("data", (chunk) => {
    screen += chunk;
  });
  const shown = (words: string) => expect.poll(() => screen, PATIENTLY).toContain(words);
  await shown("mysql> ");
  terminal.stdin.write("SELECT CONCAT('be', 'gun'); SELECT SLEEP(600) FROM shop.orders;\n");
  await shown("| begun");
  await expect
    .poll(() => terminal.stdin.write("\x03") && screen, { ...PATIENTLY, interval: 1000 })
    .toContain("aborted");
  await shown("interrupted");
  terminal.stdin.write("SELECT item FROM shop.orders WHERE id = 3;\n");
  await shown("| oar");
  terminal.stdin.write("quit\n");
  expect(await once(terminal, "close")).toEqual([0, null]);
});

step("a long statement keeps it, and a client that sits idle does not", async () => {
  preview = await open("--at latest --idle 10s");
  expect(await preview.ask("SELECT SLEEP(13)")).toBe("0\n");
  expect(await ended(preview)).toMatchObject({ state: "Succeeded", reason: "Idle" });
  expectNothingLeft(preview.object);
  const { code, stderr } = await preview.end("SELECT 1;");
  expect([code, stderr]).toEqual([1, expect.stringContaining("closed after 10 s without use")]);
});

step("deleting the object ends it", async () => {
  preview = await open("--at latest");
  await world.kube.delete(previewKind, preview.object.metadata);
  await expect.poll(preview.read, PATIENTLY).toBeUndefined();
  expectNothingLeft(preview.object);
  expect((await preview.end("SELECT 1;")).stderr).toContain("was deleted");
});

step("giving up while it is being built leaves nothing", async () => {
  const child = shell.start(`refloat sql db -n ${world.namespace} --at latest`);
  const find = async () =>
    (await world.kube.list(previewKind, { namespace: world.namespace })).find((one) => !hasEnded(one));
  await expect.poll(() => runningAgents(world.home, "servePreview"), PATIENTLY).toHaveLength(1);
  const object = (await find()) as Preview;
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([130, null]);
  await expect.poll(() => world.kube.get(previewKind, object.metadata), PATIENTLY).toBeUndefined();
  expectNothingLeft(object);
});

step("the Role of whoever is on call sees previews, and opens one only with the documented rules", async () => {
  const page = readFileSync(new URL("../../docs/security.md", import.meta.url), "utf8");
  const [onCall, more] = [...page.matchAll(/```yaml\n(rules:.*?)```/gs)].map(([, text]) => parse(text).rules);
  const account = await createAccount(world, "on-call");
  await account.grant(onCall);
  account.connect();
  const as = `--kubeconfig ${world.home}/on-call.kubeconfig`;
  for (const command of ["status", "logs"]) await shell.ok(`refloat ${command} db -n ${world.namespace} ${as}`);
  expect((await piped(ORDERS, `--at latest ${as}`)).stderr).toContain("may not: create previews, delete previews");
  await account.grant(more);
  await expect
    .poll(async () => (await piped(ORDERS, `--at latest ${as}`)).stderr, PATIENTLY)
    .toContain("With --backup NAME");
  const { code, stdout } = await piped(ORDERS, `--at ${accident} --backup ${backupName} ${as}`);
  expect([code, stdout]).toEqual([0, "1\trope\n2\tBøje\n3\toar\n"]);
  await expect.poll(() => runningAgents(world.home, "servePreview"), PATIENTLY).toEqual([]);
});

step("a killed task is reported, and leaves nothing", async () => {
  preview = await open("--at latest");
  const [task] = runningAgents(world.home, "servePreview");
  process.kill(task.pid, "SIGKILL");
  const status = await ended(preview);
  expect(status).toMatchObject({ state: "Failed", reason: "CopyLost", message: expect.stringContaining("SIGKILL") });
  expect(status?.endpoint).toBeUndefined();
  expectNothingLeft(preview.object);
  expect((await preview.end("SELECT 1;")).stderr).toContain("The copy was lost");
});

step("bad input is refused by name, and opens neither a copy nor the live database", async () => {
  for (const [flags, words] of [
    ["--at yesterday", '--at "yesterday" is not a point'],
    ["--at ''", "It is empty"],
    ["--at latest --idle 1d", "--idle is 86400s"],
    ["--at 2001-01-01T00:00:00Z", "Cannot restore to 2001"],
    ["--backup none", 'no backup "none"'],
    ["--timeline 1", "--timeline is for a read-only copy"],
  ])
    expect(await piped("SELECT 1", flags)).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(words) });
});

step("a certificate that was put in after the object's creation is refused", async () => {
  const [mine, theirs] = await Promise.all([newTunnelKeys(), newTunnelKeys()]);
  await world.stopWorker();
  const targetRef = { kind: pxcClusterKind.kind, name: "db" };
  await world.create(previewKind, "edited", { targetRef, backupName, clientCertificate: mine.cert });
  await world.patch(previewKind, "edited", { spec: { clientCertificate: theirs.cert } });
  await world.startWorker();
  expect((await world.waitFor(previewKind, "edited", hasEnded)).status).toMatchObject({ reason: "SpecEdited" });
});
