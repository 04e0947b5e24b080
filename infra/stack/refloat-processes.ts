import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { StackPrograms } from "../programs/stack-programs.ts";
import type { Home } from "./home.ts";
import type { ProcessSpec } from "./kept-process.ts";
import { LOOPBACK } from "./ports.ts";
import type { ServerAccess } from "./server-state.ts";

/** Puts `kubectl`, and `refloat` under its own name and a plugin's, in the home's `bin`. */
export function linkCommands(home: Home, bundleDir: string, programs: StackPrograms): void {
  const refloat = join(bundleDir, "refloat.mjs");
  const plugin = { "kubectl-refloat": refloat, "kubectl_complete-refloat": refloat };
  const commands = { refloat, ...plugin, kubectl: join(programs.serversBin, "kubectl") };
  for (const [name, target] of Object.entries(commands)) {
    rmSync(join(home.bin, name), { force: true });
    symlinkSync(target, join(home.bin, name));
  }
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
    REFLOAT_TOOLS_BIN: programs.toolsBin,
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
