import { existsSync } from "node:fs";
import { join } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Environment } from "./processes.ts";

export interface Machine {
  kube: KubeClient;
  home: string;
  /** Holds agent.mjs and supervisor.mjs. */
  bundleDir: string;
  programs: {
    mysqlBin: string;
    /** `{version}` stands for the major version. */
    postgresBin: string;
  };
}

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/** All that a process is given. The worker's own environment holds credentials that are not an object's to use. */
export function baseEnvironment({ programs }: Machine, homeFolder: string): Environment {
  const { NODE_COMPILE_CACHE } = process.env;
  const PATH = [programs.mysqlBin, SYSTEM_PATH].filter(Boolean).join(":");
  return { PATH, HOME: homeFolder, ...(NODE_COMPILE_CACHE && { NODE_COMPILE_CACHE }) };
}

export function installedProgram(folder: string, name: string, mend: string): string {
  const path = join(folder, name);
  if (!existsSync(path)) throw new Refusal("ProgramMissing", `The program ${path} is not installed. ${mend}`);
  return path;
}
