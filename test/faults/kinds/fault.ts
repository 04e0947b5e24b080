import type { Connection } from "mysql2/promise";
import { codeOf } from "../../../shared/errors.ts";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import type { Dice } from "../dice.ts";
import type { TestedEngine } from "../engines/tested-engine.ts";
import type { Rig } from "../rig/rig.ts";
import type { Site } from "../rig/site.ts";
import type { Writers } from "../rig/writers.ts";
import type { OperationName, Underway } from "../underway.ts";

/** What a round has for its faults to aim at. */
export interface Target {
  writers: Writers;
  /** The operation's object. */
  object?: { kind: Kind; name: string };
  /** The backup that the operation reads. `forget` tells the checks that a person has deleted it. */
  source?: { name: string; folder: string; keys: string[]; isShared(key: string): boolean; forget(): void };
  database?: {
    engine: TestedEngine;
    connect(): Promise<Connection>;
    /** Tells the checks that the archive may lack commits from here on. */
    noteGap(): void;
  };
}

export interface Scene extends Target {
  rig: Rig;
  site: Site;
  operation: Underway;
  dice: Dice;
  /** Called each time that the fault has really done something. */
  hit(detail?: string): void;
}

export interface Fault {
  name: string;
  /** The operations that it can strike, each with the steps in which it may begin. An empty list stands for any. */
  during: Partial<Record<OperationName, string[]>>;
  /** How likely it is as a round's second or third fault. */
  weight: number;
  /** It harms something that all lanes share. */
  isShared?: boolean;
  /** What a failure's message must match if this fault is to explain it. Without it, the operation must succeed. */
  causes?: RegExp;
  /** Returns once the fault has been healed. */
  strike(scene: Scene): Promise<void>;
}

export const ALWAYS = { backup: [], restore: [], rivals: [], verify: [], prune: [], upgrade: [] };

/** False if the process had ended by itself. */
export function signal(pid: number, name: NodeJS.Signals) {
  try {
    return process.kill(pid, name);
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
    return false;
  }
}

/** Several times what the slowest operation takes under its slowest faults, on a machine that is busy besides. */
export const DEADLINE_MS = 300_000;
