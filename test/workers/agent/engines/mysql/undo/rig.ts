import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { createConnection } from "mysql2/promise";
import { currentBuild } from "../../../../../../infra/bootstrap/build.mjs";
import { poll } from "../../../../../../infra/stack/poll.ts";
import { choosePorts } from "../../../../../../infra/stack/ports.ts";
import { JOURNAL_PREFIX } from "../../../../../../shared/engines/holding.ts";
import { secretRefsIn } from "../../../../../../shared/kube/secret-ref.ts";
import { GtidSet } from "../../../../../../shared/recovery/gtid-set.ts";
import { timelinePrefix } from "../../../../../../shared/recovery/timeline-id.ts";
import { readReport } from "../../../../../../shared/repository/undo-report.ts";
import { storageFromSpec } from "../../../../../../shared/storage/storage-from-spec.ts";
import { AGENT_ENV, secretEnvName } from "../../../../../../workers/agent/protocol/protocol.ts";
import { rows } from "../../../../../support/ledger.ts";
import { programs } from "../../../../../support/programs.ts";
import { startSandbox } from "../../../../../support/sandbox.ts";

export type Engine = "mysql" | "mariadb";
export type UndoRig = Awaited<ReturnType<typeof startUndoRig>>;

const PASSWORD = "the-undo-rigs-password";
const USER = `--user=${userInfo().username}`;

async function programsOf(engine: Engine) {
  if (engine === "mysql") {
    const env = { PATH: `${programs.mysqlBin}:${process.env.PATH}` };
    const initialise = [
      "mysqld",
      "--no-defaults",
      ...(process.getuid?.() === 0 ? [USER] : []),
      "--initialize-insecure",
    ];
    return {
      env,
      initialise,
      server: ["mysqld", "--no-defaults", "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--mysqlx=OFF"],
    };
  }
  const { mariadbEnv, mariadbRoot } = await import("../../../../../support/mariadb-programs.ts");
  const common = ["--no-defaults", `--basedir=${mariadbRoot}/usr`];
  return {
    env: { ...mariadbEnv, PATH: `${mariadbEnv.PATH}:${process.env.PATH}` },
    initialise: ["mariadb-install-db", ...common, USER, "--skip-test-db", "--auth-root-authentication-method=normal"],
    server: ["mariadbd", ...common],
  };
}

/** A server as a StatefulSet would run it, with the bundled agent as its archiver and for each task. */
export async function startUndoRig(engine: Engine) {
  const [sandbox, build, { env, initialise, server }] = await Promise.all([
    startSandbox(),
    currentBuild(),
    programsOf(engine),
  ]);
  const [dataDir, socketPath] = [join(sandbox.home, "data"), join(sandbox.home, "socket")];
  await execa(initialise[0], [...initialise.slice(1), `--datadir=${dataDir}`], { env });
  const { port } = await choosePorts(["port"] as const);
  const own = [
    `--datadir=${dataDir}`,
    `--socket=${socketPath}`,
    `--port=${port}`,
    "--bind-address=127.0.0.1",
    `--tmpdir=${sandbox.home}`,
  ];
  const logging = ["--log-bin=binlog", "--binlog-format=ROW", "--server-id=7", "--sync-binlog=0"];
  const running = execa(server[0], [...server.slice(1), USER, ...own, ...logging], { env, reject: false });
  const connect = () => createConnection({ socketPath, user: "root", multipleStatements: true, charset: "utf8mb4" });
  const db = await poll("the server to answer", connect);
  await db.query(`CREATE USER refloat@'%' IDENTIFIED BY '${PASSWORD}'; GRANT ALL ON *.* TO refloat@'%'`);

  const database = { namespace: sandbox.namespace, name: "db", uid: randomUUID() };
  const storage = storageFromSpec(sandbox.storages.s3, "s3");
  const access = {
    members: [{ name: "db-0", host: "127.0.0.1", port }],
    password: { secretName: "db", secretKey: "password" },
    replicated: { user: "refloat", database: timelinePrefix(database), alone: true },
  };
  const live = { database, access, storage };

  async function start(action: string, input: object, onProgress = (_message: string) => {}) {
    const scratch = join(sandbox.home, `scratch-${randomUUID()}`);
    mkdirSync(scratch);
    const secrets = await Promise.all(
      secretRefsIn(input).map(async (ref) => [
        secretEnvName(ref),
        ref.secretName === "db" ? PASSWORD : await sandbox.readSecret(ref),
      ]),
    );
    const settings = {
      [AGENT_ENV.dataDir]: dataDir,
      [AGENT_ENV.workDir]: `${dataDir}-work`,
      [AGENT_ENV.scratchDir]: scratch,
    };
    const child = spawn(process.execPath, [join(build, "agent.mjs")], {
      env: {
        ...process.env,
        ...env,
        ...Object.fromEntries(secrets),
        ...settings,
        [AGENT_ENV.task]: JSON.stringify({ action, input }),
      },
      stdio: ["ignore", "pipe", "inherit"],
    });
    const closed = once(child, "close");
    const ended = (async () => {
      let last: { type?: string; result?: unknown; reason?: string; message?: string } = {};
      for await (const line of createInterface({ input: child.stdout })) {
        last = JSON.parse(line);
        if (last.type === "progress") onProgress(last.message ?? "");
      }
      await closed;
      if (last.type !== "result")
        throw new Error(last.type === "failure" ? `${last.reason}: ${last.message}` : "killed");
      // biome-ignore lint/suspicious/noExplicitAny: each action has a result of its own.
      return last.result as any;
    })();
    return { child, ended };
  }
  const run = async (action: string, input: object) => (await start(action, input)).ended;

  const archiving = Promise.withResolvers<void>();
  const archiver = await start("archiveBinlogs", { ...live, intervalSeconds: 0.2 }, (message) => {
    if (message.startsWith("Archiving")) archiving.resolve();
  });
  await Promise.race([archiving.promise, archiver.ended]);

  const sql = async (text: string) => (await rows(db, text)) as unknown[][];
  const position = async () =>
    GtidSet.parsePosition(
      `${(await sql(`SELECT @@global.${engine === "mysql" ? "gtid_executed" : "gtid_binlog_pos"}`))[0][0]}`,
    );
  let backup: object | undefined;

  function requestFor(gtids: unknown, options: object = {}) {
    const id = randomUUID();
    const common = {
      live,
      archives: { current: [storage], former: [] },
      lineage: { database },
      onConflict: "Refuse",
      mode: "Apply",
    };
    return {
      ...common,
      gtids: `${gtids}`,
      journal: JOURNAL_PREFIX + id.replaceAll("-", ""),
      report: `${Date.now()}-${id}`,
      ...options,
    };
  }

  /** Runs the tasks of one undo as its workflow does, and reads its report. */
  async function finish(input: ReturnType<typeof requestFor>) {
    let result = await run("undoRows", input);
    const why = result.why;
    if (why) {
      const pitr = {
        target: { type: "transaction", gtid: result.copyBefore },
        timeline: result.timeline,
        crossGaps: false,
        archives: input.archives,
      };
      result = await run("undoRows", { ...input, copy: { backup, pitr } });
    }
    if (result.applied) await db.query(`DROP DATABASE ${input.journal}`);
    const lines = [];
    if (input.mode === "Sql" || result.counts.conflicts + result.counts.overwritten > 0)
      for await (const line of readReport(sandbox.stores.s3, input.report)) lines.push(line);
    const conflicts = lines.flatMap((line) => ("conflict" in line ? line.conflict : []));
    return {
      ...result,
      why,
      conflicts,
      script: lines.flatMap((line) => ("sql" in line ? `${line.sql}\n` : [])).join(""),
    };
  }

  return {
    engine,
    sandbox,
    database,
    db,
    sql,
    connect,
    start,
    run,
    requestFor,
    finish,
    undo: (gtids: unknown, options?: object) => finish(requestFor(gtids, options)),
    /** Runs SQL, and gives the transactions that it logged. */
    async commit(text: string) {
      const before = await position();
      await db.query(text);
      return (await position()).minus(before);
    },
    async backUp() {
      const folder = `db-${randomUUID()}`;
      await run("takeBackup", { owner: randomUUID(), ...live, choice: { member: "db-0" }, folder, extraArgs: [] });
      backup = { storage, folder };
    },
    /** One of the server's own client programs, such as mysql or mysqldump. */
    async client(program: string, args: string[], input?: string) {
      const options = { env, input, encoding: "latin1", maxBuffer: 2 ** 30 } as const;
      return (await execa(program, ["--no-defaults", `--socket=${socketPath}`, "--user=root", ...args], options))
        .stdout;
    },
    async stop() {
      archiver.child.kill("SIGKILL");
      await archiver.ended.catch(() => {});
      db.destroy();
      running.kill("SIGTERM");
      await running;
      await sandbox.stop();
    },
  };
}
