import { setTimeout as sleep } from "node:timers/promises";
import { hasChecksums, type Transaction, withField } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Access, Address } from "../../access.ts";
import { connectFirst, watchPrimary } from "../server/roles.ts";
import { readClock, readPosition, readServerState } from "../server/server-state.ts";

/** One poll of the server: a position, and a moment at which the server had not got past it. */
interface Look {
  time: number;
  position: GtidSet;
}

const LOOK_INTERVAL_MS = 500;
/** A smaller correction is within what MariaDB's whole seconds leave open anyway. */
export const NOTABLE_MS = 2000;
/** Polls that are further apart than this leave the commits between them untimed. */
const LONGEST_PAUSE_MS = 5000;
/** Bounds the memory through a storage's outage: about seven busy hours. */
const MOST_LOOKS = 50_000;

/**
 * MariaDB stamps a transaction with the start of its last statement, which may be hours before its commit.
 * This watches the server's position, and restamps a transaction that was seen not to have committed by a later second.
 */
export class CommitTimes {
  /** A transaction was restamped by much. Whoever else archives it cannot know that, so it should be stored soon. */
  isUrgent = false;
  private looks: Look[] = [];
  private watchedSince = 0;
  private isWatching = false;
  /** No transaction of the stream needs a poll before this index. */
  private cursor = 0;
  private checksummed = false;
  private stamp?: number;

  /** Starts polling, on connections of its own, so that it goes on through an outage of the storage or of a member. */
  watch(access: Access, { readSecret, signal }: Pick<AgentContext, "readSecret" | "signal">): void {
    if (this.isWatching) return;
    this.isWatching = true;
    const pause = (): Promise<void> => sleep(LOOK_INTERVAL_MS, undefined, { signal, ref: false }).catch(() => {});
    const lookAt = async (members: Address[]): Promise<void> => {
      const first = await connectFirst({ ...access, members }, readSecret);
      const { session } = first;
      try {
        const confirmPrimary = await watchPrimary(first, access, readSecret);
        for (const state = await readServerState(session); !signal.aborted; await pause()) {
          const look = { time: await readClock(session), position: await readPosition(session, state) };
          // A replica's lag would pass for a late commit.
          await confirmPrimary();
          this.note(look);
        }
      } finally {
        session.destroy();
      }
    };
    const turns = access.replicated ? [access.members] : access.members.map((address) => [address]);
    void (async () => {
      // A failed poll shows as a pause between two others.
      while (!signal.aborted) for (const members of turns) await lookAt(members).catch(pause);
    })();
  }

  /** Since when every commit up to `now` has been seen. */
  timedSince(now: number): number {
    return now - (this.looks.at(-1)?.time ?? 0) > LONGEST_PAUSE_MS ? now : this.watchedSince;
  }

  /** The clock must have been read before the position. */
  note(look: Look): void {
    if (this.looks.length >= MOST_LOOKS) [this.looks, this.cursor] = [[], 0];
    this.watchedSince = this.timedSince(look.time);
    if (this.looks.at(-1)?.position.contains(look.position)) this.looks.pop();
    this.looks.push(look);
  }

  /** Call it between two transactions. A stream that starts again sends nothing that is stored. */
  forget(stored: GtidSet): void {
    this.looks.splice(
      0,
      this.looks.findLastIndex(({ position }) => stored.contains(position)),
    );
    this.cursor = 0;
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
    const lacks = (at: number): boolean => this.looks[at]?.position.has(transaction.gtid) === false;
    while (lacks(this.cursor + 1)) this.cursor++;
    const seconds = lacks(this.cursor) ? Math.floor((this.looks[this.cursor]?.time ?? 0) / 1000) : 0;
    if (seconds * 1000 <= transaction.committedAt) return undefined;
    this.isUrgent ||= seconds * 1000 - transaction.committedAt >= NOTABLE_MS;
    transaction.committedAt = seconds * 1000;
    return seconds;
  }
}
