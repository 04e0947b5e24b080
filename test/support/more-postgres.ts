import { mkdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { installProgramSet } from "../../infra/programs/install.ts";
import { postgresBin } from "./programs.ts";
import { newHomeFolder } from "./sandbox.ts";

/** The oldest version on conda-forge, and the one before the newest, whose builds have ICU and the builtin provider. */
const MORE_VERSIONS = ["10.6", "17.10"];

/** A value for REFLOAT_POSTGRES_BIN that has these beside the stack's versions. */
export async function withMoreVersions(versions = MORE_VERSIONS) {
  const folder = newHomeFolder();
  await mkdir(folder, { recursive: true });
  for (const major of [14, 15, 18]) await symlink(dirname(postgresBin(major)), join(folder, String(major)));
  for (const version of versions) {
    const major = String(Number.parseInt(version, 10));
    const set = { name: `postgres${major}`, packages: [`postgresql=${version}`] };
    await symlink(await installProgramSet(set, { say: console.error }), join(folder, major));
  }
  return join(folder, "{version}", "bin");
}
