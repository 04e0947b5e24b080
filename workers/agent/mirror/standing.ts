import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { Trouble } from "../protocol/protocol.ts";

/** A round that takes no longer than this is not worth a change of status. */
const NOTABLE_MS = 30_000;
/** A fault that may pass counts once it has lasted this long. */
const PATIENCE_MS = 15_000;
const LONGEST_MESSAGE = 600;

/** How one loop has fared. Times are milliseconds since 1970. */
export class Standing {
  /** All that was stored before this has been dealt with. */
  #caughtUpAt = Date.now();
  #begunAt?: number;
  #hasSucceeded = false;
  #failing?: { since: number; faults: unknown[] };

  /** Runs one round, which returns or throws what went wrong. */
  async run(round: () => Promise<unknown[]>): Promise<void> {
    const begunAt = Date.now();
    this.#begunAt = begunAt;
    const faults = await round().catch((error) => [error]);
    this.#begunAt = undefined;
    this.#failing = faults.length > 0 ? { since: this.#failing?.since ?? begunAt, faults } : undefined;
    if (faults.length === 0) [this.#caughtUpAt, this.#hasSucceeded] = [begunAt, true];
  }

  /** Undefined while it keeps up. */
  behindSince(now: number): number | undefined {
    const isSlow = this.#begunAt !== undefined && now - this.#begunAt > NOTABLE_MS;
    return !this.#hasSucceeded || isSlow || this.#failing ? this.#caughtUpAt : undefined;
  }

  trouble(now: number): Trouble | undefined {
    const { since = now, faults = [] } = this.#failing ?? {};
    const lasting = faults.find((fault) => fault instanceof Refusal);
    if (!lasting && now - since < PATIENCE_MS) return undefined;
    const more = faults.length > 1 ? " Other things fail too." : "";
    const message = messageOf(lasting ?? faults[0]).slice(0, LONGEST_MESSAGE) + more;
    return { reason: lasting?.reason ?? "StorageUnreachable", message };
  }
}
