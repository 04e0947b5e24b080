import { mkdir, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startProgram } from "../../../../../shared/process/run-program.ts";
import type { CopyRequest } from "../../../../../workers/agent/engines/mysql/copy/engine.ts";
import { engineFor } from "../../../../../workers/agent/engines/mysql/copy/engines.ts";
import { outputSocket } from "../../../../../workers/agent/engines/mysql/copy/output-socket.ts";
import { xtrabackupTls } from "../../../../../workers/agent/engines/mysql/copy/tls-options.ts";
import { backupArgs, positionIn, xbstreamEngine } from "../../../../../workers/agent/engines/mysql/copy/xbstream.ts";
import { chunked, digest, MIB, noise } from "../../../../support/bytes.ts";

const A = "11111111-1111-1111-1111-111111111111";
const B = "22222222-2222-2222-2222-222222222222";
const START = "filename 'binlog.000007', position '197'";
const IDLE = {
  backup: "true",
  extract: "true",
  infoFile: /^$/,
  ownArgs: [],
  prepareArgs: [],
  secure: xtrabackupTls,
  unrestorable: [],
};
const info = (position: string) => `lock_time = 0\nbinlog_pos = ${position}\ninnodb_from_lsn = 0\n`;

test.each([
  ["on one line", `, GTID of the last change '${A}:1-21,${B}:1-8'`, `${A}:1-21,${B}:1-8`],
  ["over several lines", `, GTID of the last change '${A}:1-21,\n${B}:1-8'`, `${A}:1-21,${B}:1-8`],
  ["in MariaDB's notation", ", GTID of the last change '1-1-42'", "1:1-42"],
  ["of a server without GTIDs yet", "", ""],
])("a position %s is read whole", (_, gtids, expected) => {
  expect(positionIn(info(START + gtids)).toString()).toBe(expected);
});

test("a record without a binlog position is an error, not an empty position", () => {
  expect(() => positionIn(info(""))).toThrow("no binlog position");
});

test("the command line takes the user's safe arguments, and refuses others that came after the request's check", () => {
  const argsWith = (arg: string) =>
    backupArgs({ address: { host: "db", port: 1 }, dataDir: "/d", extraArgs: [arg] }, "/t");
  expect(argsWith("--parallel=4").slice(0, 3)).toEqual(["--parallel=2", "--parallel=4", "--backup"]);
  expect(() => argsWith("--compress")).toThrow("--compress");
});

test.each([
  ["xtrabackup", "innodb_tablespaces", "EncryptedData"],
  ["xtrabackup", "innodb_redo_log_encrypt", "EncryptedData"],
  ["xtrabackup", "innodb_datafiles", "ExternalTablespace"],
  ["mariadb", "plugins", "EncryptedData"],
] as const)("%s refuses, by name and before copying, what it finds in %s", async (engine, source, reason) => {
  const session = { query: async (sql: string) => (sql.includes(source) ? [{ name: "the-culprit" }] : []) };
  const installation = { engine, version: "8.4.2", server: "", client: "" };
  await expect(engineFor(installation).copy({ session } as unknown as CopyRequest)).rejects.toMatchObject({
    reason,
    message: expect.stringContaining("the-culprit"),
  });
});

test("a program's output arrives whole through one buffer, however slowly it is read", async () => {
  const folder = await mkdtemp(join(tmpdir(), "refloat-xbstream-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const bytes = noise(5 * MIB + 1);
  await writeFile(join(folder, "file"), bytes);
  const output = await outputSocket(folder);
  onTestFinished(output.close);
  const program = startProgram("cat", [join(folder, "file")], { stdio: ["ignore", output.writeEnd, "pipe"] });
  output.writeEnd.destroy();
  const copies = [];
  for await (const chunk of output.chunks) {
    await new Promise(setImmediate);
    copies.push(Buffer.from(chunk));
  }
  await program.ended;
  expect(digest(Buffer.concat(copies))).toBe(digest(bytes));
});

test.each([
  ["false", "false ended with status 1"],
  ["true", "true stopped reading before the backup's end"],
])("a copy is not prepared when its extractor, %s, leaves early", async (extract, message) => {
  const engine = xbstreamEngine({ ...IDLE, extract });
  await expect(engine.extract("/nowhere", chunked(noise(5 * MIB)), new AbortController().signal)).rejects.toThrow(
    message,
  );
});

test("a prepared copy keeps its data and loses the programs' records, the binlog and the copied work folder", async () => {
  const dir = await mkdtemp(join(tmpdir(), "refloat-xbstream-"));
  onTestFinished(() => rm(dir, { recursive: true }));
  const kept = ["ibdata1", "mysql.ibd", "undo_001", "ib_logfile0", "#innodb_redo/x", "xtrabackup_notes/t.ibd"];
  const dropped = ["xtrabackup_info", "backup-my.cnf", "binlog.000007", "binlog.index", ".refloat/db.opt"];
  for (const file of [...kept, ...dropped]) {
    await mkdir(dirname(join(dir, file)), { recursive: true });
    await writeFile(join(dir, file), "./binlog.000007\n");
  }
  // The folder stands as the two programs would leave it, so here they do nothing.
  const engine = xbstreamEngine(IDLE);
  await engine.prepare(dir, new AbortController().signal);
  expect((await readdir(dir)).sort()).toEqual(kept.map((file) => file.split("/")[0]).sort());
});

test("XtraBackup rolls back the transactions that a backup caught prepared, as Percona's own restore has it do", async () => {
  const dir = await mkdtemp(join(tmpdir(), "refloat-xbstream-"));
  onTestFinished(() => rm(dir, { recursive: true }).then(() => void vi.unstubAllEnvs()));
  const [bin, copy] = [join(dir, "bin"), join(dir, "copy")];
  for (const folder of [bin, copy]) await mkdir(folder);
  await writeFile(join(copy, "prepared-transaction"), "");
  const prepare = `case "$*" in --prepare*--rollback-prepared-trx*) rm '${copy}/prepared-transaction' ;; esac`;
  await writeFile(join(bin, "xtrabackup"), `#!/bin/sh\n${prepare}\n`, { mode: 0o755 });
  await writeFile(join(bin, "xbstream"), "#!/bin/sh\n", { mode: 0o755 });
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  const engine = engineFor({ engine: "xtrabackup", version: "8.4.2", server: "", client: "" });
  await engine.prepare(copy, new AbortController().signal);
  expect(await readdir(copy)).toEqual([]);
});
