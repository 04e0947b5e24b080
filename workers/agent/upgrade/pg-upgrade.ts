import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { lastLines } from "../../../shared/process/run-program.ts";
import { PRIVATE_PORT, seclusion, stopStrayServer, withSocketDir } from "../engines/postgres/private-server.ts";
import { type Endpoint, type Login, UNRESTRICTED } from "../engines/postgres/session.ts";
import { namesIn, remove } from "../files/durable-files.ts";
import { type DataFolder, ownFailure, runTool, type Site, type TransferMethod, type UpgradeInput } from "./site.ts";

/** Each method's options, and the first version of pg_upgrade that has it. */
export const TRANSFER_METHODS: Record<TransferMethod, { options: string[]; since: number }> = {
  Link: { options: ["--link"], since: 10 },
  Copy: { options: [], since: 10 },
  Clone: { options: ["--clone"], since: 12 },
  CopyFileRange: { options: ["--copy-file-range"], since: 17 },
};

const REQUIRED_FOLDERS = [
  "base",
  "global",
  "pg_multixact",
  "pg_subtrans",
  "pg_tblspc",
  "pg_twophase",
  "pg_wal",
  "pg_xact",
];
/** Where pg_upgrade 15 and later write their reports. Earlier ones use the working directory. */
const OUTPUT_FOLDER = "pg_upgrade_output.d";

/**
 * `pg_upgrade --check` against a running server. To learn whether that server runs, pg_upgrade tries to start
 * another on its folder, and from a second container the lock file would not stop it. So it is shown a stand-in
 * folder that no server can start on, whose lock file leads to the real one.
 */
export async function checkUpgrade(site: Site, input: UpgradeInput, old: Endpoint, signal: AbortSignal): Promise<void> {
  const standIn = site.work("stand-in");
  await remove(standIn);
  for (const name of REQUIRED_FOLDERS) await mkdir(join(standIn, name), { recursive: true, mode: 0o700 });
  for (const name of ["PG_VERSION", "global/pg_control"])
    await copyFile(join(site.old.path, name), join(standIn, name));
  await writeFile(join(standIn, "postmaster.pid"), [process.pid, standIn, 0, old.port, old.host, ""].join("\n"));
  const newPort = old.port === PRIVATE_PORT ? PRIVATE_PORT + 1 : PRIVATE_PORT;
  const args = ["--check", `--old-port=${old.port}`, `--new-port=${newPort}`];
  const folders = { ...site, old: { ...site.old, path: standIn } };
  await pgUpgrade(folders, input, { args, login: old, signal, starts: [site.staged] });
}

/** Fills the staged folder from the old one, which must be stopped. */
export function runUpgrade(site: Site, input: UpgradeInput, login: Login, signal: AbortSignal): Promise<void> {
  return pgUpgrade(site, input, { args: [`--jobs=${input.jobs}`], login, signal, starts: [site.old, site.staged] });
}

interface Invocation {
  args: string[];
  login: Login;
  signal: AbortSignal;
  /** The folders on which it starts servers, which it leaves running when it is killed. */
  starts: DataFolder[];
}

async function pgUpgrade(
  { old, staged }: Site,
  { method }: UpgradeInput,
  { args, login, signal, starts }: Invocation,
): Promise<void> {
  // pg_upgrade puts its servers' sockets in the working directory.
  await withSocketDir(async (cwd) => {
    const describe = (side: string, folder: DataFolder): string[] => {
      const settings = Object.entries(seclusion(folder, cwd)).map(([name, value]) => `-c ${name}=${value}`);
      return [
        `--${side}-bindir=${folder.bin}`,
        `--${side}-datadir=${folder.path}`,
        `--${side}-options=${settings.join(" ")}`,
      ];
    };
    const folders = [...describe("old", old), ...describe("new", staged)];
    const all = [...folders, `--username=${login.user}`, ...TRANSFER_METHODS[method].options, ...args];
    try {
      const env = { PGPASSWORD: login.password ?? "", PGOPTIONS: UNRESTRICTED };
      await runTool(staged, "pg_upgrade", all, { cwd, signal, env });
    } catch (error) {
      for (const folder of starts) await stopStrayServer(folder);
      const { output } = ownFailure(error);
      const reports = [...(await reportsIn(cwd)), ...(await reportsIn(join(staged.path, OUTPUT_FOLDER)))];
      const message = `pg_upgrade stopped: ${[causeIn(output), ...reports].join(" ")}`;
      // A server or a client that was killed under it is no verdict on the database.
      if (/server closed the connection|terminating connection|by signal|Connection refused/.test(message)) {
        throw new Error(message);
      }
      throw new Refusal("UpgradeBlocked", `${message} Mend what it names.`);
    }
  });
}

/** What pg_upgrade printed, less the checks that passed. */
function causeIn(output: string): string {
  const lines = output.split("\n").filter((line) => !/\sok$|^-+$|^Performing |^Failure, exiting/.test(line.trimEnd()));
  return lines.join(" ").replace(/\s+/g, " ").trim().slice(-1200);
}

/** The lists of offending objects, and the errors in the logs. */
async function reportsIn(dir: string): Promise<string[]> {
  const reports: string[] = [];
  for (const file of await namesIn(dir, { recursive: true })) {
    if (!/\.(txt|log)$/.test(file) || file.endsWith("internal.log")) continue;
    const lines = (await readFile(join(dir, file), "utf8")).split("\n");
    const telling = file.endsWith(".txt") ? lines : lines.filter((line) => /\b(ERROR|FATAL|PANIC|error):/.test(line));
    if (telling.length > 0) reports.push(`${basename(file)}: ${lastLines(telling.slice(0, 12).join("\n"), 12)}.`);
  }
  return reports;
}
