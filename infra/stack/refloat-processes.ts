import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { StackPrograms } from "../programs/stack-programs.ts";
import { shellQuote } from "./env-file.ts";
import type { Home } from "./home.ts";
import type { ProcessSpec } from "./kept-process.ts";
import { LOOPBACK } from "./ports.ts";
import type { ServerAccess } from "./server-state.ts";

const REFLOAT_NAMES = ["refloat", "kubectl-refloat", "kubectl_complete-refloat"];

/** Puts `kubectl`, and `refloat` under its own name and a plugin's, in the home's `bin`. */
export function linkCommands(home: Home, bundleDir: string, programs: StackPrograms): void {
  // A script for both sh and Node. It names this Node, since the one on the user's PATH may be too old.
  const script = `#!/bin/sh
":" //; exec ${shellQuote(process.execPath)} "$0" "$@"
import(${JSON.stringify(pathToFileURL(join(bundleDir, "refloat.mjs")))});
`;
  for (const name of [...REFLOAT_NAMES, "kubectl"]) rmSync(join(home.bin, name), { force: true });
  for (const name of REFLOAT_NAMES) writeFileSync(join(home.bin, name), script, { mode: 0o700 });
  symlinkSync(join(programs.serversBin, "kubectl"), join(home.bin, "kubectl"));
}

/** What any `refloat` command needs to work on this home. */
export function refloatEnv(home: Home, access: ServerAccess, programs: StackPrograms): Record<string, string> {
  return {
    KUBECONFIG: access.kubeconfig,
    REFLOAT_REDIS_URL: access.redisUrl,
    REFLOAT_PLATFORM: "local",
    REFLOAT_HOME: home.root,
    // A further process, started by hand, takes any free port.
    REFLOAT_LISTEN: `${LOOPBACK}:0`,
    REFLOAT_MYSQL_BIN: programs.mysqlBin,
    REFLOAT_POSTGRES_BIN: programs.postgresBin,
  };
}

export function refloatProcess(home: Home, name: "functions" | "worker", env: Record<string, string>): ProcessSpec {
  return {
    name,
    program: process.execPath,
    args: [join(home.bin, "refloat"), name],
    env: { ...process.env, AWS_EC2_METADATA_DISABLED: "true", ...env },
  };
}
