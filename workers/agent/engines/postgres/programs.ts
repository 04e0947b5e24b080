import { delimiter, dirname, join } from "node:path";
import { majorOf } from "../../../../shared/engines/postgres/major-version.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { runProgram } from "../../../../shared/process/run-program.ts";
import { exists, firstThatExists } from "../../files/durable-files.ts";
import { AGENT_ENV } from "../../protocol/protocol.ts";
import type { DataFolder } from "../../upgrade/site.ts";

/** The program folders of Crunchy's and PGDG's packages, of Debian's and the official image, and of Alpine's. */
export const USUAL_PROGRAMS = [
  "/usr/pgsql-{version}/bin",
  "/usr/lib/postgresql/{version}/bin",
  "/usr/libexec/postgresql{version}",
] as const;

/** The folder with one major version's programs. Undefined if this machine or image has none. */
export async function findBin(version: number): Promise<string | undefined> {
  const patterns = [process.env[AGENT_ENV.postgresBin] ?? [], USUAL_PROGRAMS]
    .flat()
    .filter((one) => one.includes("{version}"));
  const named = await firstThatExists(
    patterns.map((one) => join(one.replaceAll("{version}", `${version}`), "postgres")),
  );
  if (named) return dirname(named);
  for (const folder of [process.env[AGENT_ENV.postgresBin], ...(process.env.PATH?.split(delimiter) ?? [])]) {
    const program = join(folder ?? "", "postgres");
    if (folder && (await exists(program)) && majorOf(await runProgram(program, ["--version"])) === version)
      return folder;
  }
  return undefined;
}

export async function dataFolderAt(path: string, versionText: string): Promise<DataFolder> {
  const version = majorOf(versionText);
  const bin = await findBin(version);
  if (bin) return { path, version, bin };
  throw new Refusal(
    "IncompatibleVersion",
    `The backup is of PostgreSQL ${version}, and the programs of that version are not here. Make a clone of it, which runs the image that it had.`,
  );
}
