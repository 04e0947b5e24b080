import type { Transaction } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import {
  HEADER_SIZE,
  hasChecksums,
  noPreviousGtids,
  withField,
} from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { readLoggedSql, TRANSACTION_CONTROL } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { readEventChange } from "../../../../../shared/engines/mysql/binlog/scheduled-events.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { BinlogFile } from "../binlog/binlog-file.ts";
import type { Applier } from "./applier.ts";

/** Bounds the disk that a replay needs, unless one transaction is larger. */
const BATCH_SIZE = 128 * 1024 * 1024;
/** In a format description: when the server started, if it did so with this file. */
const STARTED_OFFSET = HEADER_SIZE + 52;

/** A replay has applied every whole transaction before a `flush` when it asks for more. */
export type ReplayPiece = Piece | { kind: "flush" };
export type ReplayStream = AsyncIterable<ReplayPiece[]>;

interface Batch {
  file: BinlogFile;
  format: Buffer;
  gtids: GtidSet;
  lastSequence: number;
}

/** Gathers transactions into relay logs and has the server apply each. Returns how many it applied. */
export async function replay(
  pieces: ReplayStream,
  applier: Applier,
  onProgress: (last: Transaction, count: number) => void,
): Promise<number> {
  let format: Buffer = Buffer.alloc(0);
  /** The format that the replica has seen last. */
  let announced: Buffer = format;
  let batch: Batch | undefined;
  let count = 0;
  /** The current transaction's first events, held until its statement, if any, tells how to apply it. */
  let opening: { transaction: Transaction; bytes: Buffer[] } | undefined;
  let throughClient = false;
  let last: Transaction | undefined;

  const apply = async (): Promise<void> => {
    if (!batch || !last) return;
    const { file, gtids } = batch;
    batch = undefined;
    await file.flush().finally(() => file.close());
    await (throughClient ? applier.applyAsClient(gtids) : applier.applyAsReplica(gtids));
    onProgress(last, count);
  };

  const place = async (alone: boolean): Promise<void> => {
    if (!opening) return;
    const { transaction, bytes } = opening;
    // The parallel applier's logical clock restarts with each of the source's files, so a batch keeps to one.
    const continues =
      batch?.format.equals(format) && (transaction.sequence ?? Number.POSITIVE_INFINITY) > batch.lastSequence;
    if (alone || throughClient || !continues || (batch?.file.size ?? 0) >= BATCH_SIZE) await apply();
    throughClient = alone;
    if (!batch) {
      // A replica drops its temporary tables whenever it reads of a start, so it hears of each only once.
      const head = announced.equals(format) ? withField(format, STARTED_OFFSET, 0, hasChecksums(format)) : format;
      if (!alone) announced = format;
      batch = { file: await BinlogFile.create(applier.relayFile, head), format, gtids: GtidSet.EMPTY, lastSequence: 0 };
      if (transaction.sequence !== undefined) batch.file.append(noPreviousGtids(format));
    }
    for (const held of bytes) batch.file.append(held);
    opening = undefined;
  };

  try {
    for await (const chunk of pieces) {
      for (const piece of chunk) {
        if (piece.kind === "flush") await apply();
        if (piece.kind === "format") format = piece.event;
        if (piece.kind === "begin") opening = { transaction: piece.transaction, bytes: [] };
        if (piece.kind === "statement" && opening) await place(needsClient(piece));
        if (piece.kind === "bytes") {
          // Rows came first, so this is no DDL.
          if (opening && opening.bytes.length >= 4) await place(false);
          if (opening) opening.bytes.push(piece.bytes);
          else batch?.file.append(piece.bytes);
          if (batch?.file.isFull) await batch.file.flush();
        }
        if (piece.kind === "commit") {
          if (opening) await place(false);
          last = piece.transaction;
          count++;
          if (!batch) continue;
          batch.gtids = batch.gtids.with(last.gtid.source, [last.gtid.number, last.gtid.number]);
          batch.lastSequence = last.sequence ?? 0;
          batch.file.commit();
        }
      }
    }
    await apply();
  } finally {
    await batch?.file.close();
  }
  return count;
}

/** A replica switches off every scheduled event that it creates or alters, so these must come through a client. */
function needsClient({ sql, event }: Extract<Piece, { kind: "statement" }>): boolean {
  const change = TRANSACTION_CONTROL.test(sql) ? undefined : readEventChange(readLoggedSql(event));
  return change !== undefined && change.verb !== "DROP";
}
