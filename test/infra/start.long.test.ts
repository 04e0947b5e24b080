import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { join, relative } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, expect, onTestFinished } from "vitest";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { poll } from "../../infra/stack/poll.ts";
import { Refusal } from "../../shared/errors.ts";
import { processesIn } from "../support/processes-in.ts";
import { newHomeFolder } from "../support/sandbox.ts";
import { story } from "../support/story.ts";

const home = newHomeFolder(`a user's home with a path ${"too long for a socket ".repeat(4)}in it`);
const envFile = join(home, "env");

function npmStart() {
  // The second variable only lets `processesIn` find the stack's own process.
  const env = { ...process.env, REFLOAT_HOME: relative(CHECKOUT, home), STARTED_FOR: home };
  const npm = spawn("npm", ["start"], { cwd: CHECKOUT, env });
  let output = "";
  for (const stream of [npm.stdout, npm.stderr]) stream.on("data", (data) => (output += data));
  const ended = once(npm, "close").then(([status]) => ({ status, output }));
  return {
    ended,
    prints: (words: string) =>
      poll(`npm start to print "${words}"`, () => {
        if (npm.exitCode !== null) throw new Refusal("Ended", output);
        return output.includes(words);
      }),
    stop(signal: NodeJS.Signals) {
      npm.kill(signal);
      return ended;
    },
  };
}

/** Runs a command as a user would: in another folder, in a shell that has sourced the env file. */
function spawnInShell(command: string[]) {
  return spawn("sh", ["-c", '. "$0" && exec "$@"', envFile, ...command], { cwd: "/", env: { PATH: process.env.PATH } });
}

async function run(command: string[], input = "") {
  const shell = spawnInShell(command);
  shell.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [status]] = await Promise.all([text(shell.stdout), text(shell.stderr), once(shell, "close")]);
  return { status, stdout, stderr };
}

async function output(command: string[], input?: string) {
  const { status, stdout, stderr } = await run(command, input);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  return stdout;
}

const sql = (name: string, input: string) => output(["refloat", "sql", name], input);
const kubectl = (...args: string[]) => output(["kubectl", ...args]);
const variable = async (name: string) => (await output(["printenv", name])).trim();
const pidOf = (words: string) => processesIn(home).find(({ argv }) => argv.includes(words))?.pid;

const TABLES = { cluster1: "shop.notes", hippo: "notes" };
const ROWS = "1\tnaïve 🦛\n2\ttwo words\n";

async function expectRows() {
  for (const [name, table] of Object.entries(TABLES))
    expect(await sql(name, `SELECT * FROM ${table} ORDER BY id;`)).toBe(ROWS);
}

let stack: ReturnType<typeof npmStart>;
// A step that fails would leave the stack running.
afterAll(() => stack?.stop("SIGINT"));

const step = story("npm start runs a stack that survives stops, kills and restarts");

step("leaves nothing running when it is stopped while it starts", async () => {
  stack = npmStart();
  await stack.prints("Starting the functions");
  await poll("a database to be starting", () => pidOf("supervisor.mjs"));

  expect(await stack.stop("SIGINT")).toMatchObject({ status: 0 });
  expect(processesIn(home)).toEqual([]);
  expect(existsSync(envFile)).toBe(false);
});

step("writes a private env file once both databases answer", async () => {
  stack = npmStart();
  await stack.prints("Refloat is ready");

  await sql("cluster1", "CREATE DATABASE shop;");
  for (const [name, table] of Object.entries(TABLES)) {
    const load = `CREATE TABLE ${table} (id int PRIMARY KEY, note text);
      INSERT INTO ${table} VALUES (1, 'naïve 🦛'), (2, 'two words');`;
    expect(await sql(name, `${load} SELECT char_length(note) FROM ${table} WHERE id = 1;`)).toBe("7\n");
  }
  await expectRows();
  expect(await kubectl("get", "pxc", "cluster1", "-o", "jsonpath={.status.state}")).toBe("ready");
  expect((await fetch(`${await variable("REFLOAT_URL")}/healthz`)).status).toBe(200);
  expect(statSync(envFile).mode & 0o777).toBe(0o600);
});

step("shows no credential in any process's arguments or in its logs", async () => {
  const secrets = [
    await variable("REFLOAT_TOKEN"),
    await variable("AWS_SECRET_ACCESS_KEY"),
    new URL(await variable("REFLOAT_REDIS_URL")).password,
    /AccountKey=([^;]+)/.exec(await variable("AZURE_STORAGE_CONNECTION_STRING"))?.[1] ?? "",
    atob(await kubectl("get", "secret", "cluster1-secrets", "-o", "jsonpath={.data.root}")),
  ];
  const logs = ["worker", "functions", "valkey", "minio", "azurite"].map((name) =>
    readFileSync(join(home, "logs", `${name}.log`), "utf8"),
  );
  const visible = JSON.stringify(processesIn(home)) + logs.join();

  expect(visible).toContain("mysqld");
  for (const secret of secrets) expect(visible).not.toContain(secret);
});

step("refloat sql stops at an error, takes a large statement, and names an unknown database", async () => {
  for (const name of Object.keys(TABLES)) {
    const { status, stdout, stderr } = await run(["refloat", "sql", name], "SELECT 1;\nSELECT nonsense;\nSELECT 2;\n");
    expect(status).toBeGreaterThan(0);
    expect({ stdout, stderr }).toEqual({ stdout: "1\n", stderr: expect.stringContaining("nonsense") });
  }
  expect(await sql("cluster1", `SELECT length('${"x".repeat(20_000_000)}');`)).toBe("20000000\n");
  expect(await run(["refloat", "sql", "hippo", "-n", "other"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('no database "hippo" in namespace other'),
  });
});

step("refuses a second start on the same home, and keeps serving", async () => {
  expect(await npmStart().ended).toMatchObject({ status: 1, output: expect.stringContaining("already running") });
  await expectRows();
});

step("restarts the worker and Valkey when they are killed", async () => {
  for (const words of ["refloat worker", "valkey-server"]) {
    const pid = await poll(words, () => pidOf(words));
    process.kill(pid, "SIGKILL");
    await poll(`another ${words}`, () => (pidOf(words) ?? pid) !== pid);
  }
});

step("lets a further functions process and a further worker run by hand", async () => {
  for (const name of ["functions", "worker"]) {
    const child = spawnInShell(["refloat", name]);
    onTestFinished(() => void child.kill("SIGKILL"));
    await once(child.stderr, "data");
    child.kill("SIGTERM");
    expect(await once(child, "exit")).toEqual([0, null]);
  }
});

step("stops every process on SIGTERM, and keeps data, edits and ports for the next start", async () => {
  await kubectl(
    "patch",
    "pxc",
    "cluster1",
    "--type=merge",
    '--patch={"spec":{"backup":{"pitr":{"timeBetweenUploads":2}}}}',
  );
  const envBefore = readFileSync(envFile, "utf8");

  expect(await stack.stop("SIGTERM")).toMatchObject({ status: 0 });
  expect(processesIn(home)).toEqual([]);
  expect(existsSync(envFile)).toBe(false);

  stack = npmStart();
  await stack.prints("Refloat is ready");
  await expectRows();
  expect(await kubectl("get", "pxc", "cluster1", "-o", "jsonpath={.spec.backup.pitr.timeBetweenUploads}")).toBe("2");
  expect(readFileSync(envFile, "utf8")).toBe(envBefore);
});

step("cleans up after a stack that was killed, and moves a storage whose port is taken", async () => {
  const formerEndpoint = await variable("AWS_ENDPOINT_URL");
  const [stackPid, minioPid] = await Promise.all(
    ["refloat.mjs start", "minio server"].map((words) => poll(words, () => pidOf(words))),
  );
  process.kill(Number(stackPid), "SIGKILL");
  await stack.ended;
  process.kill(Number(minioPid), "SIGKILL");
  await poll("MinIO to end", () => !pidOf("minio server"));
  const squatter = createServer((socket) => socket.destroy());
  onTestFinished(() => void squatter.close());
  await poll("MinIO's port", () =>
    once(squatter.listen(Number(new URL(formerEndpoint).port), "127.0.0.1"), "listening"),
  );
  const leftovers = processesIn(home);
  expect(leftovers.length).toBeGreaterThan(5);

  stack = npmStart();
  await stack.prints("Refloat is ready");

  for (const leftover of leftovers) expect(processesIn(home)).not.toContainEqual(leftover);
  const endpoint = await variable("AWS_ENDPOINT_URL");
  expect(endpoint).not.toBe(formerEndpoint);
  expect(await kubectl("get", "backuppolicy", "hippo", "-o", "jsonpath={.spec.storages.s3.s3.endpointUrl}")).toBe(
    endpoint,
  );
  await expectRows();
});

step("refloat stop ends it from another shell", async () => {
  await output(["refloat", "stop"]);

  expect(await stack.ended).toMatchObject({ status: 0 });
  expect(processesIn(home)).toEqual([]);
});
