import { join } from "node:path";
import { isatty } from "node:tty";
import type { Family } from "../../../shared/database/database.ts";
import { codeOf, Refusal } from "../../../shared/errors.ts";
import { connectKube } from "../../../shared/kube/connect.ts";
import { readSettings } from "../../../shared/settings.ts";
import { runInForeground } from "../../bootstrap/foreground.mjs";
import { choosePlatform } from "../../connect/choose-platform.ts";
import { findLogin, type Login, requireDatabase } from "../../connect/database-login.ts";

interface Client {
  program: string;
  args: string[];
  /** Holds the password, which other users could read in the arguments. */
  env: NodeJS.ProcessEnv;
}

export async function sql(name: string, options: { namespace: string; engine?: Family }): Promise<void> {
  const kube = connectKube();
  const { hosts } = choosePlatform(readSettings(process.env), kube, process.env);
  const database = await requireDatabase(kube, { namespace: options.namespace, name }, options.engine);
  const login = await findLogin(kube, hosts, database);
  const piped = !isatty(0);
  process.exitCode = await run(
    database.family === "mysql" ? mysql(login, piped) : psql(login, piped, database.status.version),
  );
}

function mysql({ host, port, user, password }: Login, piped: boolean): Client {
  const connection = ["--protocol=tcp", `--host=${host}`, `--port=${port}`, `--user=${user}`];
  const limits = ["--default-character-set=utf8mb4", "--max-allowed-packet=1G"];
  const output = piped ? ["--batch", "--skip-column-names", "--unbuffered"] : [];
  return {
    program: join(process.env.REFLOAT_MYSQL_BIN ?? "", "mysql"),
    args: ["--no-defaults", ...connection, ...limits, ...output],
    env: { ...process.env, MYSQL_PWD: password },
  };
}

function psql({ host, port, user, password }: Login, piped: boolean, version?: string): Client {
  const connection = [`--host=${host}`, `--port=${port}`, `--username=${user}`, "--dbname=postgres", "--no-password"];
  const output = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--field-separator=\t", "--pset=pager=off"];
  // PGHOSTADDR, PGSERVICE and their like would send the password to another server.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("PG")));
  return {
    program: join(process.env.REFLOAT_POSTGRES_BIN?.replaceAll("{version}", String(version)) ?? "", "psql"),
    args: [...connection, ...(piped ? [...output, "--set=ON_ERROR_STOP=1"] : [])],
    env: { ...env, PGPASSWORD: password, PGCLIENTENCODING: "UTF8" },
  };
}

async function run({ program, args, env }: Client): Promise<number> {
  try {
    return await runInForeground(program, args, { env, extendEnv: false, interactive: true });
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    const mend = "Put it on PATH, or name its folder in REFLOAT_MYSQL_BIN or REFLOAT_POSTGRES_BIN.";
    throw new Refusal("ProgramMissing", `The client ${program} was not found. ${mend}`);
  }
}
