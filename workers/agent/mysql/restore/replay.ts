import { noPreviousGtids, type Transaction } from "../../../../shared/binlog/event-fields.ts";
import type { Piece } from "../../../../shared/binlog/scanner.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { BinlogFile } from "../binlog/binlog-file.ts";
import type { Applier } from "./applier.ts";

/** Bounds the disk that a replay needs, unless one transaction is larger. */
const BATCH_SIZE = 128 * 1024 * 1024;

/** A replica switches off every scheduled event that it creates or alters, so these must come through a client. */
const SCHEDULED_EVENT_DDL = /\b(CREATE|ALTER)\b.*\bEVENT\b/is;

interface Batch {
  file: BinlogFile;
  gtids: GtidSet;
  lastSequence: number;
}

/** Gathers transactions into relay logs and has the server apply each. Returns how many it applied. */
export async function replay(
  pieces: AsyncIterable<Piece[]>,
  applier: Applier,
  onProgress: (last: Transaction, count: number) => void,
): Promise<number> {
  let format: Buffer = Buffer.alloc(0);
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
      batch?.file.format.equals(format) && (transaction.sequence ?? Number.POSITIVE_INFINITY) > batch.lastSequence;
    if (alone || throughClient || !continues || (batch?.file.size ?? 0) >= BATCH_SIZE) await apply();
    throughClient = alone;
    if (!batch) {
      batch = { file: await BinlogFile.create(applier.relayFile, format), gtids: GtidSet.EMPTY, lastSequence: 0 };
      if (transaction.sequence !== undefined) batch.file.append(noPreviousGtids(format));
    }
    for (const held of bytes) batch.file.append(held);
    opening = undefined;
  };

  try {
    for await (const chunk of pieces) {
      for (const piece of chunk) {
        if (piece.kind === "format") format = piece.event;
        if (piece.kind === "begin") opening = { transaction: piece.transaction, bytes: [] };
        if (piece.kind === "statement" && opening) await place(SCHEDULED_EVENT_DDL.test(piece.sql));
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
