import { join } from "node:path";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import { ProgramFailed, runProgram } from "../../../shared/process/run-program.ts";
import type { AgentContext } from "../protocol/protocol.ts";

export type TransferMethod = "Link" | "Copy" | "Clone" | "CopyFileRange";

/** What every task of one upgrade is told. */
export interface UpgradeInput {
  /** The uid of the object that asked for the upgrade. */
  id: string;
  from: number;
  to: number;
  method: TransferMethod;
  jobs: number;
  /** A superuser. As a secret, its name would be blotted out of every message. */
  user: string;
  password: SecretRef;
  /** The serving member. Without it the database is stopped, and a task starts a private server where it needs one. */
  server?: Server;
  /** By version, where the data folders are not simply `pgNN` beside each other. */
  places?: Record<number, Pick<DataFolder, "path" | "home">>;
}

export type Versions = Pick<UpgradeInput, "from" | "to">;

/** Whether an upgrade meets what this version changed. */
export function crosses({ from, to }: Versions, version: number): boolean {
  return from < version && version <= to;
}

export interface Server {
  host: string;
  port: number;
  /** With an authority, as a file or as text, TLS is required, and the certificate checked. Without, TLS is used if the server offers it. */
  tls?: { caFile?: string; ca?: string };
  /** Who may open a replication connection, where the superuser may not. */
  replication?: { user: string; password?: SecretRef; certFile?: string; keyFile?: string };
}

/** A data folder, and the programs of the major version that opens it. */
export interface DataFolder {
  path: string;
  /** Where a member finds it, if that is not `path`. Configuration files name this one. */
  home?: string;
  version: number;
  bin: string;
}

/** Where one upgrade keeps things on the database's volume. */
export interface Site {
  old: DataFolder;
  /** The new version's folder while it is being made. No member ever runs on it. */
  staged: DataFolder;
  /** The new version's folder once it is whole. */
  new: DataFolder;
  /** This upgrade's scratch folder, or a path inside it. */
  work(...names: string[]): string;
}

export function siteOf({ id, from, to, places }: UpgradeInput, context: AgentContext): Site {
  const work = (...names: string[]): string => join(context.setting("workDir"), `upgrade-${id}`, ...names);
  const folder = (version: number, path = join(context.setting("dataDir"), `pg${version}`)): DataFolder => ({
    path,
    version,
    bin: context.setting("postgresBin").replaceAll("{version}", String(version)),
  });
  const placed = (version: number): DataFolder => ({ ...folder(version), ...places?.[version] });
  return { old: placed(from), staged: folder(to, work("staged")), new: placed(to), work };
}

/** The programs' output is parsed, so it must not be translated. */
export const UNTRANSLATED = { LC_ALL: "C" };

/** Runs one of the programs of a folder's version. */
export function runTool(
  folder: DataFolder,
  tool: string,
  args: readonly string[],
  options: Parameters<typeof runProgram>[2] = {},
): Promise<string> {
  return runProgram(join(folder.bin, tool), args, { ...options, env: { ...UNTRANSLATED, ...options.env } });
}

/** For `catch`: returns the failure of a program that ended with a status of its own, and throws anything else. */
export function ownFailure(error: unknown): ProgramFailed {
  if (error instanceof ProgramFailed && error.status !== null) return error;
  throw error;
}
