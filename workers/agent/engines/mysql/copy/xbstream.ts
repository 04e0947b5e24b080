import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { refuseUnsafeArgs } from "../../../../../shared/engines/mysql/extra-args.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { type Program, runProgram, startProgram } from "../../../../../shared/process/run-program.ts";
import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { borrow } from "../../../../../shared/repository/lent-bytes.ts";
import { recordedPosition } from "../../../../../shared/repository/percona/backup-records.ts";
import { feed } from "../../../../../shared/repository/through-program.ts";
import { findBinlogs } from "../binlog/stored-binlogs.ts";
import { loginArgument, withPrivateFolder } from "../server/private-folder.ts";
import { readClock } from "../server/server-state.ts";
import type { Session } from "../server/session.ts";
import type { Copy, CopyRequest, Engine } from "./engine.ts";
import { outputSocket } from "./output-socket.ts";
import type { ProgramConnection, TlsRequest } from "./tls-options.ts";

/** All that differs between the two programs that write xbstream. */
export interface XbstreamCommands {
  backup: string;
  extract: string;
  /** The file in `--extra-lsndir` whose `binlog_pos` line has the GTID position. */
  infoFile: RegExp;
  /** What only this program needs for a backup. */
  ownArgs: string[];
  /** What only this program needs for `--prepare`. */
  prepareArgs: string[];
  secure(request: TlsRequest, folder: string): Promise<ProgramConnection>;
  unrestorable: Unrestorable[];
}

/** Something that the program would copy without complaint, and that a restore could not open. */
export interface Unrestorable {
  reason: string;
  /** SQL that lists such objects, in a column `name`. */
  query: string;
  problem: string;
  mend: string;
}

/** With one thread, the disk waits while the stream is busy, and the other way round. */
const PARALLEL = "--parallel=2";

/** Folders on the volume that hold no database. The programs can take one for an empty database and copy it. */
const NOT_DATABASES = [".refloat", "lost+found"];

/** What the backup programs leave beside the data, and the Galera state of the member that was copied. */
const NOT_DATA =
  /^(xtrabackup_|mariadb_backup_|backup-my\.cnf$|grastate\.dat$|gvwstate\.dat$|galera\.cache$|auto\.cnf$)/;

export function xbstreamEngine(commands: XbstreamCommands): Engine {
  return {
    container: "xbstream",
    copy: (request) => withPrivateFolder((folder) => copy(commands, request, folder)),
    extract: (dir, bytes, signal) => extract(commands, dir, bytes, signal),
    prepare: (dir, signal) => prepare(commands, dir, signal),
  };
}

export function backupArgs(request: Pick<CopyRequest, "address" | "dataDir" | "extraArgs">, folder: string): string[] {
  const { address, dataDir, extraArgs } = request;
  // The storage's arguments may have been edited since the request was checked.
  refuseUnsafeArgs(extraArgs, "containerOptions.args.xtrabackup");
  // The last value wins, so the user's can replace the default but not the ones that the format depends on.
  return [
    PARALLEL,
    ...extraArgs,
    "--backup",
    "--stream=xbstream",
    `--host=${address.host}`,
    `--port=${address.port}`,
    `--datadir=${dataDir}`,
    `--target-dir=${folder}`,
    `--extra-lsndir=${folder}`,
  ];
}

export function positionIn(info: string): GtidSet {
  if (!/^binlog_pos = filename/m.test(info)) throw new Error("The backup program recorded no binlog position");
  return recordedPosition(info);
}

async function refuseUnrestorable({ unrestorable }: XbstreamCommands, session: Session): Promise<void> {
  for (const { reason, query, problem, mend } of unrestorable) {
    const found = await session.query<{ name: string }>(`${query} ORDER BY 1 LIMIT 20`);
    if (found.length > 0) throw new Refusal(reason, `${problem}: ${found.map(({ name }) => name).join(", ")}. ${mend}`);
  }
}

async function copy(commands: XbstreamCommands, request: CopyRequest, folder: string): Promise<Copy> {
  await refuseUnrestorable(commands, request.session);
  const program = await runBackup(commands, request, folder);
  const consistentAt = await readClock(request.session);
  // A table may have been encrypted or moved before the program locked DDL out.
  await refuseUnrestorable(commands, request.session);
  await request.releaseMember();
  const infoFile = (await readdir(folder)).find((name) => commands.infoFile.test(name));
  if (!infoFile) throw new Error(`${commands.backup} wrote no record of the backup: ${program.errors().slice(-500)}`);
  const info = await readFile(join(folder, infoFile), "utf8");
  return { position: request.unlogged ? recordedPosition(info) : positionIn(info), consistentAt };
}

async function runBackup(commands: XbstreamCommands, request: CopyRequest, folder: string): Promise<Program> {
  const { address, args: tls, close } = await commands.secure(request, folder);
  try {
    const login = await loginArgument(folder, request.password, request.user);
    const args = [login, ...backupArgs({ ...request, address }, folder), ...tls, ...commands.ownArgs];
    const program = await streamOutput(commands.backup, args, request, folder);
    await program.ended;
    return program;
  } finally {
    close?.();
  }
}

async function streamOutput(command: string, args: string[], request: CopyRequest, folder: string): Promise<Program> {
  const output = await outputSocket(folder);
  let program: Program | undefined;
  try {
    program = startProgram(command, args, {
      signal: request.signal,
      cwd: folder,
      stdio: ["ignore", output.writeEnd, "pipe"],
    });
    output.writeEnd.destroy();
    await request.upload(output.chunks);
    return program;
  } catch (error) {
    program?.child.kill("SIGKILL");
    throw error;
  } finally {
    output.close();
  }
}

async function extract(
  commands: XbstreamCommands,
  dir: string,
  bytes: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): Promise<void> {
  const program = startProgram(commands.extract, ["-x", PARALLEL, "-C", dir], {
    signal,
    stdio: ["pipe", "ignore", "pipe"],
  });
  try {
    // A broken pipe means that the program gave up first, and it knows why.
    if (!(await feed(program.child.stdin as Writable, borrow(bytes)))) {
      await program.ended;
      throw new Error(`${commands.extract} stopped reading before the backup's end`);
    }
  } catch (error) {
    program.child.kill("SIGKILL");
    await program.ended.catch(() => {});
    throw error;
  }
  await program.ended;
}

async function prepare(commands: XbstreamCommands, dir: string, signal: AbortSignal): Promise<void> {
  for (const name of NOT_DATABASES) await rm(join(dir, name), { recursive: true, force: true });
  await runProgram(commands.backup, ["--prepare", ...commands.prepareArgs, `--target-dir=${dir}`], { signal });

  const { index, files } = await findBinlogs(dir);
  const leftovers = (await readdir(dir, { withFileTypes: true })).filter(
    (entry) => entry.isFile() && NOT_DATA.test(entry.name),
  );
  for (const path of [...files, ...(index ? [index] : []), ...leftovers.map(({ name }) => join(dir, name))])
    await rm(path, { force: true });
}
