import { z } from "zod";
import { isWorkingSchema } from "../../engines/holding.ts";
import { showGtid } from "../../engines/mysql/binlog/event-fields.ts";
import { TRANSACTION_CONTROL } from "../../engines/mysql/binlog/logged-sql.ts";
import { countRows } from "../../engines/mysql/binlog/row-events.ts";
import { scanSegment } from "../../engines/mysql/binlog/scan-segment.ts";
import { classifyStatement } from "../../engines/mysql/binlog/statements.ts";
import { overlaps, parseTablePattern, showTablePattern } from "../../engines/mysql/binlog/table-pattern.ts";
import { transactionEvents } from "../../engines/mysql/binlog/transaction-events.ts";
import { findColumns } from "../../engines/mysql/rows/column-notes.ts";
import { readRows } from "../../engines/mysql/rows/row-images.ts";
import { ShownRows, shownRowSchema } from "../../engines/mysql/rows/shown-rows.ts";
import { Refusal } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import type { GtidSet } from "../../recovery/gtid-set.ts";
import { type History, isInEffect } from "../../recovery/history.ts";
import { locateTransactions, NOT_ARCHIVED } from "../../recovery/locate-transactions.ts";
import type { Archives } from "../../repository/archives.ts";
import { openSegment, readColumnNotes } from "../../repository/segment.ts";
import type { Database } from "../database.ts";
import { serverTimelineOf } from "../lineage.ts";
import { parseUndone, refuseUndo } from "../operations/undos.ts";
import { listRecordsAnywhere, withHistory } from "./load-history.ts";

const count = z.number().int();

export const shownTransactionSchema = z.object({
  gtid: z.string(),
  at: z.iso.datetime(),
  timeline: z.string(),
  undone: z.literal(true).optional().describe("A restore has since left it behind."),
  statements: z.array(z.string()).describe("The start of what it logged as SQL. Never a password."),
  tables: z.array(
    z.object({
      table: z.string(),
      INSERT: count,
      UPDATE: count,
      DELETE: count,
      named: z
        .boolean()
        .describe("The archive knows its columns. Otherwise they go by number, and integers are read as signed."),
    }),
  ),
  rows: z.array(shownRowSchema).describe("The first ones, in their order."),
  more: count.describe("How many further rows the limit has left out."),
});

export type ShownTransaction = z.infer<typeof shownTransactionSchema>;

export interface ShowQuery {
  gtid: string;
  timeline?: string;
  /** Only rows of these tables, as `find` reads it. */
  table?: string;
  limit?: number;
  /** A value is cut to so many characters. */
  longest?: number;
  signal?: AbortSignal;
}

const DEFAULT_LIMIT = 100;
const MOST_STATEMENTS = 100;

/** What one archived transaction did, row by row. */
export async function showTransaction(
  kube: KubeClient,
  database: Database,
  query: ShowQuery,
): Promise<ShownTransaction> {
  refuseUndo(database);
  const gtids = parseUndone(query.gtid, "The GTID");
  if (gtids.size > 1) throw new Refusal("InvalidTarget", `"${gtids}" names ${gtids.size} transactions. Give one.`);
  const options = { search: !serverTimelineOf(database), withKeys: true };
  return withHistory(kube, await listRecordsAnywhere(kube, database), options, ({ history, archives }) =>
    readTransaction(history, archives as Archives, gtids, query),
  );
}

async function readTransaction(
  history: History,
  archives: Archives,
  gtids: GtidSet,
  query: ShowQuery,
): Promise<ShownTransaction> {
  const { limit = DEFAULT_LIMIT, longest } = query;
  const wanted = query.table ? parseTablePattern(query.table) : {};
  const { timeline, segment } = await locateTransactions(history, archives, gtids, query.timeline);
  const store = archives.storeOf(segment);
  const open = await openSegment(store, segment);
  const notes = await readColumnNotes(store, segment, open.header);
  let shown: ShownTransaction | undefined;
  // The segment is read to its end, where its checksum is.
  for await (const some of transactionEvents(scanSegment(store, segment, open), ({ gtid }) => gtids.has(gtid))) {
    query.signal?.throwIfAborted();
    for (const logged of some) {
      if (logged.kind === "begin") {
        const { transaction } = logged;
        const at = new Date(transaction.committedAt).toISOString();
        const undone = !isInEffect(history, timeline.id, transaction.gtid) || undefined;
        shown = {
          gtid: showGtid(transaction),
          at,
          timeline: timeline.id,
          undone,
          statements: [],
          tables: [],
          rows: [],
          more: 0,
        };
      }
      if (
        shown &&
        logged.kind === "statement" &&
        !TRANSACTION_CONTROL.test(logged.sql) &&
        shown.statements.length < MOST_STATEMENTS
      ) {
        const statement = classifyStatement(logged.sql, logged.database);
        shown.statements.push(statement?.text ?? statement?.operation ?? `${/^\s*(\w*)/.exec(logged.sql)?.[1]} …`);
      }
      if (!shown || logged.kind !== "rows" || isWorkingSchema(logged.table.database)) continue;
      const { event, type, table } = logged;
      const columns = findColumns(notes, table, Date.parse(shown.at));
      const name = showTablePattern(table);
      const tally = shown.tables.find((one) => one.table === name) ?? {
        table: name,
        INSERT: 0,
        UPDATE: 0,
        DELETE: 0,
        named: Boolean(columns),
      };
      if (!shown.tables.includes(tally)) shown.tables.push(tally);
      const room = overlaps(wanted, table) ? limit - shown.rows.length : 0;
      const rows = room > 0 ? readRows(event, type, table) : undefined;
      const total = rows?.length ?? countRows(event, type, table);
      const showing = rows && new ShownRows(table, columns);
      for (const row of rows?.slice(0, room) ?? []) shown.rows.push((showing as ShownRows).show(row, type, longest));
      tally[type.operation] += total;
      if (overlaps(wanted, table)) shown.more += Math.max(0, total - room);
    }
  }
  if (shown) return shown;
  throw new Refusal(NOT_ARCHIVED, `No transaction has the number ${gtids}. Take the GTID from \`refloat find\`.`);
}
