import { createHash } from "node:crypto";
import type { ReadSecret, SecretRef } from "../../../shared/kube/secret-ref.ts";
import type { TimelineOrigin } from "../../../shared/recovery/origin.ts";
import type { OnlineStatus } from "../../../shared/resources/operations/upgrade.ts";
import type { MirrorState } from "../../../shared/resources/policy/mirrors.ts";
import type { SiteLog } from "../../../shared/storage/site-log.ts";

/** What a platform tells the agent, through its environment. */
export const AGENT_ENV = {
  /** JSON: `{ action, input }`. It holds references to secrets, never their values. */
  task: "REFLOAT_TASK",
  /** "postgres" for a task of that engine. Otherwise it is of the MySQL family. */
  family: "REFLOAT_FAMILY",
  /** The data folder. For an upgrade, the folder that holds `pgNN`. */
  dataDir: "REFLOAT_DATA_DIR",
  /** Scratch space on the data folder's filesystem. It may lie inside the data folder. */
  workDir: "REFLOAT_WORK_DIR",
  /** A folder apart from the data, for a task that asked for one. */
  scratchDir: "REFLOAT_SCRATCH_DIR",
  /** Where the claim of a `filesystem` storage is mounted. */
  claimDir: "REFLOAT_CLAIM_DIR",
  /** PostgreSQL's programs, with `{version}` standing for the major version. Others come from PATH. */
  postgresBin: "REFLOAT_POSTGRES_BIN",
  /** "true" where the cloud identity in this environment is the task's to use. */
  ownIdentity: "REFLOAT_OWN_IDENTITY",
  /** For `install-agent`: the server's pod, where the task shares its volume and it names no SELinux level. */
  besideUnlabelled: "REFLOAT_BESIDE_UNLABELLED",
  /** "true" where a task that starts as root is to go on as the owner of the data folder, as the server does. */
  asOwner: "REFLOAT_AS_OWNER",
  /** A file that also gets the last line, where the platform may lose the output. */
  endFile: "REFLOAT_END_FILE",
} as const;

export const SECRET_ENV_PREFIX = "REFLOAT_SECRET_";

/** The variable in which a platform hands the agent one secret. */
export function secretEnvName(ref: SecretRef): string {
  const digest = createHash("sha256").update(`${ref.secretName}/${ref.secretKey}`).digest("hex");
  return SECRET_ENV_PREFIX + digest.slice(0, 16).toUpperCase();
}

export interface Progress {
  /** A sentence for the object's status. */
  message: string;
  /** Names a stage of the task that deserves its own Event: one CamelCase word. */
  reason?: string;
  /** Set while a long-lived task cannot do its job: one CamelCase word. */
  problem?: string;
  server?: ServerReport;
  listening?: Listening;
  sites?: SitesReport;
  follow?: FollowReport;
}

/** How an online upgrade's copy stands. Once it is `fenced`, the task waits for a worker to stop the old server. */
export interface FollowReport extends Pick<OnlineStatus, "lagBytes" | "comparison"> {
  stage: "copying" | "following" | "closing" | "fenced";
}

export interface Trouble {
  reason: string;
  message: string;
}

/** How a database's mirrors, and the locks on its own storages, stand. */
export interface SitesReport {
  mirrors: MirrorReport[];
  locks: (LockReport & { storage: string })[];
}

export interface MirrorReport extends Pick<MirrorState, "name" | "lastBackup" | "lastCommitAt"> {
  backupsBehindSince?: string;
  archiveBehindSince?: string;
  trouble?: Trouble;
  lock?: LockReport;
}

export interface LockReport {
  /** A round has succeeded since the task began. */
  isKnown: boolean;
  lockedUntil?: string;
  /** The URL of a locked manifest that someone has deleted or overwritten. */
  displaced?: string;
  trouble?: Trouble;
}

/** The loopback port on which a task takes its caller's TLS connections, and the certificate that it shows there. */
export interface Listening {
  port: number;
  certificate: string;
}

/** What a task has read from the primary of a database whose members Refloat does not run. */
export interface ServerReport {
  timeline: string;
  /** The member's name. */
  primary?: string;
  version: string;
  /** How a fail-over began that timeline, if one did. */
  origin?: TimelineOrigin;
}

/** The agent prints one of these a line. It ends with `result` and status 0, or `failure` and 1. */
export type AgentLine =
  | ({ type: "progress" } & Progress)
  | { type: "result"; result: unknown }
  | { type: "failure"; reason: string; message: string; lasting: boolean };

export interface AgentContext {
  /** The value of one of AGENT_ENV's settings. Throws if the platform did not give it. */
  setting(name: Exclude<keyof typeof AGENT_ENV, "task">): string;
  readSecret: ReadSecret;
  /** Repeats of one sentence with other numbers are thinned to about one a second. */
  report(progress: Progress): void;
  /** Shared by every store that the task opens. */
  sites?: SiteLog;
  /** Aborted by SIGTERM: clean up and throw. */
  signal: AbortSignal;
}

/** One thing that the agent can do. Each may be killed at any line and run again. */
export type Action<Input, Result> = (input: Input, context: AgentContext) => Promise<Result>;
