import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

export type OperationName = keyof typeof STEPS;

/** A share of the way through a step. */
export interface Moment {
  step: string;
  share: number;
}

const RESTORE = {
  all: [
    "check",
    "claim",
    "stage",
    "await-rollout",
    "stop",
    "swap",
    "start",
    "finish",
    "rejoin",
    "remove-tasks",
    "release",
  ],
  struck: ["check", "stage", "stage", "stop", "swap", "swap", "start", "finish"],
};

/** Each operation's steps in order, and those that faults are aimed at, the more likely ones repeated. */
export const STEPS = {
  backup: {
    all: ["check", "await-database", "claim-destination", "copy", "remove-tasks", "release-destination"],
    struck: ["check", "claim-destination", "copy", "copy", "copy", "copy"],
  },
  restore: RESTORE,
  /** Two restores of one database, created at once. */
  rivals: RESTORE,
  verify: { all: ["check", "drill", "mark"], struck: ["check", "drill", "drill"] },
  prune: { all: ["judge", "erase"], struck: ["judge", "erase", "erase"] },
  upgrade: {
    all: ["await-permission", "rehearse", "snapshot", "stop", "ship-wal", "upgrade", "start", "refresh", "tidy"],
    struck: ["rehearse", "snapshot", "stop", "ship-wal", "upgrade", "upgrade", "start", "refresh", "tidy"],
  },
};

/** How long each step has lately taken, so that a moment means the same on a slow machine as on a fast one. */
export type Pace = Map<string, number>;

const FIRST_GUESS_MS = 1000;

/** One operation, as far as faults need to know it. */
export class Underway {
  step = "";
  isOver = false;
  /** When each step was first seen. */
  readonly entered = new Map<string, number>();
  #isFailing = false;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #over = new AbortController();

  constructor(
    readonly name: OperationName,
    readonly pace: Pace,
  ) {}

  enter(step: string, isFailing = false) {
    if (this.isOver || this.entered.has(step)) return;
    const took = Date.now() - (this.entered.get(this.step) ?? Date.now());
    const usual = this.pace.get(this.#key(this.step)) ?? took;
    // Faults only ever make a step longer.
    this.pace.set(this.#key(this.step), Math.min(took, usual * 1.2 + 50));
    this.step = step;
    this.#isFailing = isFailing;
    this.entered.set(step, Date.now());
    this.#changes.emit("change");
  }

  end() {
    this.enter("end");
    this.isOver = true;
    this.#over.abort();
    this.#changes.emit("change");
  }

  /** Waits for the moment, or for the first one after it. A fault whose step never comes strikes the rollback. */
  async replayLimit({ step, share }: Moment) {
    const { all } = STEPS[this.name];
    const isReached = () => this.isOver || this.#isFailing || all.indexOf(this.step) >= all.indexOf(step);
    while (!isReached()) await once(this.#changes, "change");
    if (this.step !== step) return;
    const usual = this.pace.get(this.#key(step)) ?? FIRST_GUESS_MS;
    await Promise.race([this.last(share * usual), once(this.#changes, "change")]);
  }

  /** Waits so long, or until the operation is over. */
  async last(ms: number) {
    await sleep(ms, undefined, { signal: this.#over.signal }).catch(() => {});
  }

  /** Looks until there is something to strike, or the operation is over. */
  async find<T>(look: () => T | undefined | false | Promise<T | undefined | false>) {
    for (; !this.isOver; await this.last(50)) {
      const found = await look();
      if (found) return found;
    }
    return undefined;
  }

  #key(step: string) {
    return `${this.name === "rivals" ? "restore" : this.name}/${step}`;
  }
}
