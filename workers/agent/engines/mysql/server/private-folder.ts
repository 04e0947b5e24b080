import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ADMINISTRATOR } from "./session.ts";

/** A folder that only this user can read, with a path short enough for a socket. */
export async function withPrivateFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "refloat-"));
  try {
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Returns the argument that signs a MySQL program in, which keeps the password out of argv. It must come first. */
export async function loginArgument(folder: string, password: string, user = ADMINISTRATOR): Promise<string> {
  const path = join(folder, "login.cnf");
  const escaped = password.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
  await writeFile(path, `[client]\nuser=${user}\npassword="${escaped}"\n`, { mode: 0o600 });
  return `--defaults-file=${path}`;
}
