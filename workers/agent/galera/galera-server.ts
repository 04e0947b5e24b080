import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { execa, type Subprocess } from "execa";
import { Session } from "../engines/mysql/server/session.ts";
import type { MemberLog } from "./member-log.ts";
import { MEMBER_USER, SOCKET } from "./start/server-files.ts";

const QUERY_TIMEOUT_MS = 10_000;
/** A server that is still starting may ignore SIGTERM. It has served nobody, so killing it loses nothing. */
const STARTING_GRACE_MS = 3000;
const LAST_LINES_MS = 500;
const STATUS = ["cluster_status", "cluster_state_uuid", "local_state", "local_state_comment", "ready"].map(
  (name) => `wsrep_${name}`,
);
const VARIABLES = ["version", "wsrep_reject_queries", "pxc_maint_mode"];

export interface GaleraStatus {
  primary: boolean;
  /** Synced, or desynced to give a backup or a state transfer, in a primary component. */
  ready: boolean;
  synced: boolean;
  /** Neither `wsrep_reject_queries` nor `pxc_maint_mode` is set. */
  takesClients: boolean;
  /** Galera's own word, such as `Joined`. */
  state: string;
  uuid: string;
  version: string;
}

export function galeraStatus(variables: Record<string, string>, version: string): GaleraStatus {
  const primary = variables.wsrep_cluster_status === "Primary";
  const syncedOrDonor = variables.wsrep_local_state === "4" || variables.wsrep_local_state === "2";
  const { wsrep_reject_queries = "NONE", pxc_maint_mode = "DISABLED" } = variables;
  return {
    primary,
    synced: variables.wsrep_local_state === "4",
    takesClients: wsrep_reject_queries === "NONE" && pxc_maint_mode === "DISABLED",
    ready: primary && syncedOrDonor && variables.wsrep_ready === "ON",
    state: variables.wsrep_local_state_comment ?? "unknown",
    uuid: variables.wsrep_cluster_state_uuid ?? "",
    version,
  };
}

/** One run of the database server. */
export class GaleraServer {
  /** Resolves with how the server ended. */
  readonly ended: Promise<string>;
  running = true;
  readonly #child: Subprocess;
  readonly #password: string;
  #session: Session | undefined;
  #hasAnswered = false;

  constructor(program: string, args: string[], password: string, log: MemberLog) {
    // A clean shutdown may take minutes, and the pod's grace period bounds it.
    const child = execa(program, args, { stdin: "ignore", buffer: false, reject: false, forceKillAfterDelay: false });
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => log.serverLine(line));
    }
    this.#child = child;
    this.#password = password;
    this.ended = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(`could not start (${error.message})`));
      child.on("exit", (status, signal) => {
        const end = (): void => resolve(signal ? `was ended by ${signal}` : `ended with status ${status}`);
        // A state transfer's programs may outlive the server and hold its output open.
        child.on("close", end);
        setTimeout(end, LAST_LINES_MS);
      });
    }).finally(() => {
      this.running = false;
    });
  }

  /** Undefined while the server does not answer. */
  async status(): Promise<GaleraStatus | undefined> {
    try {
      const login = { socketPath: SOCKET, user: MEMBER_USER, password: this.#password };
      this.#session ??= await Session.open({ ...login, connectTimeout: 2000 });
      const session = this.#session;
      // SHOW works outside a primary component, where SELECT may not.
      const status = await session.globals("STATUS", STATUS, QUERY_TIMEOUT_MS);
      const { version = "", ...variables } = await session.globals("VARIABLES", VARIABLES, QUERY_TIMEOUT_MS);
      this.#hasAnswered = true;
      return galeraStatus({ ...status, ...variables }, version);
    } catch {
      this.#disconnect();
      return undefined;
    }
  }

  /** Waits that long, or until the server has ended. */
  async endedWithin(ms: number, signal: AbortSignal): Promise<void> {
    if (this.#child.exitCode === null && this.#child.signalCode === null) {
      const timer = new AbortController();
      const end = (): void => timer.abort();
      this.#child.once("exit", end);
      signal.addEventListener("abort", end);
      if (!signal.aborted) await sleep(ms, undefined, { signal: timer.signal }).catch(() => {});
      this.#child.off("exit", end);
      signal.removeEventListener("abort", end);
    } else {
      await this.ended;
    }
    signal.throwIfAborted();
  }

  async stop(): Promise<void> {
    this.#disconnect();
    this.#child.kill("SIGTERM");
    if (!this.#hasAnswered) {
      await Promise.race([this.ended, sleep(STARTING_GRACE_MS)]);
      this.#child.kill("SIGKILL");
    }
    await this.ended;
  }

  #disconnect(): void {
    this.#session?.destroy();
    this.#session = undefined;
  }
}
