import type { InEffect } from "./member-settings.ts";

/** What a member and its worker tell each other: reports in the member's log, orders in its pod's annotation. */

export const MEMBER_PORT = 33061;
export const READY_PATH = "/ready";
/** For proxies: 200 while the member is ready and has not been told to turn clients away. */
export const AVAILABLE_PATH = "/available";
/** Like AVAILABLE_PATH, but 404 while the member is a donor or desynced, and so may lag. */
export const SYNCED_PATH = "/synced";
/** 503 only while a server that has served runs and does not answer. */
export const ALIVE_PATH = "/alive";

/** The server's second port, which takes an administrator when the first is full. */
export const ADMIN_PORT = 33062;

export interface MemberInput {
  /** `NAMESPACE/NAME`. A peer that answers with another belongs to another cluster. */
  cluster: string;
  /** A DNS name with the address of every member, ready or not. */
  peers: string;
  /** The user's own server settings. */
  configurationFile: string;
  /** Settings that come before the user's own. */
  tuningFile?: string;
  /** New accounts get `mysql_native_password`, unless the user's settings say otherwise. */
  nativePasswords?: boolean;
  /** A file that also gets each line of the log. */
  logFile?: string;
  /** Holds the ticket of this member's report once it is to bootstrap. */
  orderFile: string;
}

/** Set by the platform from the pod's own fields. */
export const MEMBER_ENV = { name: "REFLOAT_POD_NAME", address: "REFLOAT_POD_IP" } as const;

/** What a stopped member holds. */
export type Position =
  | { kind: "empty" }
  /** A state transfer began and did not end. */
  | { kind: "partial" }
  /** Data with no Galera state beside it, as a restore leaves it. */
  | { kind: "restored" }
  | { kind: "known"; uuid: string; seqno: number };

export type MemberReport =
  | { phase: "recovering" }
  /** The ticket is new for each wait, so an order can be obeyed only once. */
  | { phase: "waiting"; ticket: string; position: Position }
  | { phase: "starting"; doing: string }
  | { phase: "serving"; uuid: string; version: string; inEffect: InEffect };

/** The one `doing` that is no progress. */
export const NOT_ANSWERING = "running, but its server does not answer";

const PREFIX = '{"type":"member",';

export function reportLine(report: MemberReport): string {
  return JSON.stringify({ type: "member", ...report });
}

export function lastReport(log: string): MemberReport | undefined {
  const line = log.split("\n").findLast((candidate) => candidate.startsWith(PREFIX));
  try {
    return line === undefined ? undefined : (JSON.parse(line) as MemberReport);
  } catch {
    // The line is still being written.
    return undefined;
  }
}
