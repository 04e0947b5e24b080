import { setTimeout as sleep } from "node:timers/promises";
import type { Transaction } from "../../../../shared/binlog/event-fields.ts";
import { hasChecksums, withField } from "../../../../shared/binlog/event-fields.ts";
import type { Piece } from "../../../../shared/binlog/scanner.ts";
import type { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { readClock, readPosition } from "../server-state.ts";
import type { Source } from "./source.ts";

/** A position, and a moment at which the server had not got past it. */
interface Look {
  time: number;
  position: GtidSet;
}

const LOOK_INTERVAL_MS = 500;
/** A smaller correction is within what MariaDB's whole seconds leave open anyway. */
export const NOTABLE_MS = 2000;

/**
 * MariaDB stamps a transaction with the start of its last statement, which may be hours before its commit.
 * This watches the server's position, and restamps a transaction that was seen not to have committed by a later second.
 */
export class CommitTimes {
  /** A transaction was restamped by much. Whoever else archives it cannot know that, so it should be stored soon. */
  isUrgent = false;
  private readonly looks: Look[] = [];
  private checksummed = false;
  private stamp?: number;

  /** Looks until the signal ends it. A look that fails only leaves the stamps less exact. */
  async watch({ session, state }: Pick<Source, "session" | "state">, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        this.note({ time: await readClock(session), position: await readPosition(session, state) });
      } catch {}
      await sleep(LOOK_INTERVAL_MS, undefined, { signal }).catch(() => {});
    }
  }

  /** The clock must have been read before the position. */
  note(look: Look): void {
    if (this.looks.at(-1)?.position.contains(look.position)) this.looks.pop();
    this.looks.push(look);
  }

  *restamp(pieces: Iterable<Piece>): Generator<Piece> {
    for (const piece of pieces) {
      if (piece.kind === "format") this.checksummed = hasChecksums(piece.event);
      if (piece.kind === "begin") this.stamp = this.correct(piece.transaction);
      if (piece.kind !== "bytes" || this.stamp === undefined) yield piece;
      else {
        // The first bytes are the GTID event, whose time says nothing to a server that replays it.
        yield { kind: "bytes", bytes: withField(piece.bytes, 0, this.stamp, this.checksummed) };
        this.stamp = undefined;
      }
    }
  }

  /** Returns the new stamp, in seconds, if the transaction gets one. */
  private correct(transaction: Transaction): number | undefined {
    const last = this.looks.findLastIndex(({ position }) => !position.has(transaction.gtid));
    const seconds = Math.floor((this.looks[last]?.time ?? 0) / 1000);
    // Transactions come in order, so no later one needs an earlier look.
    this.looks.splice(0, last);
    if (seconds * 1000 <= transaction.committedAt) return undefined;
    this.isUrgent ||= seconds * 1000 - transaction.committedAt >= NOTABLE_MS;
    transaction.committedAt = seconds * 1000;
    return seconds;
  }
}
