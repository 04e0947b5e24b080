import { join } from "node:path";
import { isatty } from "node:tty";
import { execa } from "execa";
import type { Database } from "../../../shared/database/database.ts";
import { codeOf, Refusal } from "../../../shared/errors.ts";
import { runInForeground } from "../../bootstrap/foreground.mjs";
import type { Login } from "../../connect/database-login.ts";

interface Client {
  program: string;
  args: string[];
  /** Holds the password, which other users could read in the arguments. */
  env: NodeJS.ProcessEnv;
}

/** With `socket`, `host` is that socket's folder. */
type ClientLogin = Omit<Login, "password"> & { password?: string; socket?: string };

export function clientFor(database: Database, login: ClientLogin): Client {
  return { program: programFor(database), ...(database.family === "mysql" ? mysql : psql)(login, !isatty(0)) };
}

function programFor({ family, status }: Database): string {
  if (family === "mysql") return join(process.env.REFLOAT_MYSQL_BIN ?? "", "mysql");
  return join(process.env.REFLOAT_POSTGRES_BIN?.replaceAll("{version}", String(status.version)) ?? "", "psql");
}

function mysql({ host, port, socket, user, password }: ClientLogin, piped: boolean): Omit<Client, "program"> {
  const connection = socket
    ? ["--protocol=socket", "--host=localhost", `--socket=${socket}`]
    : ["--protocol=tcp", `--host=${host}`, `--port=${port}`];
  const limits = ["--default-character-set=utf8mb4", "--max-allowed-packet=1G"];
  const output = piped ? ["--batch", "--skip-column-names", "--unbuffered"] : [];
  return {
    args: ["--no-defaults", ...connection, `--user=${user}`, ...limits, ...output],
    env: { ...process.env, MYSQL_PWD: password },
  };
}

function psql({ host, port, user, password }: ClientLogin, piped: boolean): Omit<Client, "program"> {
  const connection = [`--host=${host}`, `--port=${port}`, `--username=${user}`, "--dbname=postgres", "--no-password"];
  const output = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--field-separator=\t", "--pset=pager=off"];
  // PGHOSTADDR, PGSERVICE and their like would send the password to another server.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("PG")));
  return {
    args: [...connection, ...(piped ? [...output, "--set=ON_ERROR_STOP=1"] : [])],
    env: { ...env, PGPASSWORD: password, PGCLIENTENCODING: "UTF8" },
  };
}

export async function runClient({ program, args, env }: Client): Promise<number> {
  try {
    return await runInForeground(program, args, { env, extendEnv: false, interactive: true });
  } catch (error) {
    throw codeOf(error) === "ENOENT" ? missingClient(program) : error;
  }
}

export async function requireClient(database: Database): Promise<void> {
  const program = programFor(database);
  const { code } = await execa(program, ["--version"], { stdio: "ignore", reject: false });
  if (code === "ENOENT") throw missingClient(program);
}

function missingClient(program: string): Refusal {
  const mend = "Put it on PATH, or name its folder in REFLOAT_MYSQL_BIN or REFLOAT_POSTGRES_BIN.";
  return new Refusal("ProgramMissing", `The client ${program} was not found. ${mend}`);
}
