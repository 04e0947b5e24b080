import { join } from "node:path";
import { installProgramSet } from "../../infra/programs/install.ts";
import { command } from "../cluster/support/command.ts";

const PROMETHEUS = { name: "prometheus", packages: ["prometheus=2.34.0"] };

/** Throws unless it exits with 0. */
export async function promtool(args: string[], input?: string) {
  return command(join(await installProgramSet(PROMETHEUS, { say: console.error }), "bin", "promtool"), args, { input });
}
