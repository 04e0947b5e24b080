import type { Transaction } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { readLoggedSql, TRANSACTION_CONTROL } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { type ApplierOptions, withApplier } from "./applier.ts";
import { Differences, type StoredDifferences } from "./differences.ts";
import { sparingMemoryTables } from "./memory-tables.ts";
import { type ReplayStream, replay } from "./replay.ts";
import { SkipCheck } from "./skip-check.ts";

/** What one replay hands to the next on the same copy. The server is restarted in between. */
export interface ReplayState {
  differences?: StoredDifferences;
  /** Sessions of the source had temporary tables open at its end. */
  temporaryTables?: boolean;
}

export interface ExactReplay extends ApplierOptions {
  /** The transactions to skip. They are still in `pieces`. */
  skip: GtidSet;
  state: ReplayState;
  onProgress(last: Transaction, count: number): void;
}

/** The replay needs a temporary table that an earlier one left open, so the copy has to be built again. */
export class TemporaryTableLost extends Error {}

/** What a server logs when a session ends, or a table of any kind is dropped. */
const NEEDS_NO_TABLE = /^DROP\b(?!.*TEMPORARY)|^DROP\b.*IF EXISTS/is;

/** Replays so that the result is exact, or throws. */
export async function replayExactly(
  server: PrivateServer,
  pieces: ReplayStream,
  request: ExactReplay,
): Promise<ReplayState> {
  const { session } = server;
  const { skip, state } = request;
  const differences = new Differences(state.differences);
  return withApplier(server, request, async (applier) => {
    let stream = state.temporaryTables ? withoutTemporaryTables(pieces) : pieces;
    if (!skip.isEmpty) stream = new SkipCheck(skip, differences, session).filter(stream);
    await replay(sparingMemoryTables(stream, session, applier), applier, request.onProgress);
    const open = await session.globals("STATUS", ["Replica_open_temp_tables", "Slave_open_temp_tables"]);
    const temporaryTables = state.temporaryTables || Object.values(open).some((count) => count !== "0");
    return { differences: differences.toJSON(), temporaryTables };
  });
}

async function* withoutTemporaryTables(source: ReplayStream): ReplayStream {
  for await (const chunk of source) {
    for (const piece of chunk) {
      if (piece.kind !== "statement" || TRANSACTION_CONTROL.test(piece.sql)) continue;
      const { sql, sessionBound } = readLoggedSql(piece.event);
      if (sessionBound && !NEEDS_NO_TABLE.test(sql)) throw new TemporaryTableLost();
    }
    yield chunk;
  }
}
