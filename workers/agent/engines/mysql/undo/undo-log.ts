import { setTimeout as sleep } from "node:timers/promises";
import { RouteReader } from "../../../../../shared/database/history/route-reader.ts";
import { isWorkingSchema, JOURNAL_PREFIX } from "../../../../../shared/engines/holding.ts";
import { showGtid, type Transaction } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { type LoggedSql, TRANSACTION_CONTROL } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { classifyStatement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import {
  type Logged,
  type RowEvent,
  transactionEvents,
} from "../../../../../shared/engines/mysql/binlog/transaction-events.ts";
import { type ColumnNotes, findColumns } from "../../../../../shared/engines/mysql/rows/column-notes.ts";
import { readUndoes } from "../../../../../shared/engines/mysql/rows/journal-rows.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { abridged } from "../../../../../shared/format.ts";
import { type Gtid, GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { History } from "../../../../../shared/recovery/history.ts";
import { type Located, locateTransactions, NOT_ARCHIVED } from "../../../../../shared/recovery/locate-transactions.ts";
import { routeTo } from "../../../../../shared/recovery/route.ts";
import type { Archives } from "../../../../../shared/repository/archives.ts";
import { despiteCompaction } from "../../../../../shared/repository/open-segments.ts";
import { readColumnNotes } from "../../../../../shared/repository/segment.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { catchUp } from "../binlog/follow.ts";
import { readPosition, readServerState } from "../server/server-state.ts";
import type { Session } from "../server/session.ts";
import { Departures } from "./departures.ts";

import type { LaterDdl } from "./later-ddl.ts";
import type { UndoInput } from "./request.ts";
import type { Spool } from "./spool.ts";

interface Place {
  timeline: string;
  position: GtidSet;
}

const POLL_MS = 500;

/** The archive from the undone transactions on: their rows, and the DDL and the other undos that came since. */
export class UndoLog {
  readonly gtids: GtidSet;
  readonly ddl: LaterDdl[] = [];
  /** The first of the undone transactions, and the timeline that it lies on. */
  first?: { gtid: Gtid; timeline: string };
  format: Buffer = Buffer.alloc(0);
  /** Transactions that wrote to a journal. */
  readonly #undos: { gtid: Gtid; journal: string; undoes: GtidSet }[] = [];
  readonly #input: UndoInput;
  readonly #archives: Archives;
  readonly #live: Session;
  readonly #context: AgentContext;
  #history?: History;
  #reader?: RouteReader;
  #departures?: Departures;
  #notes?: { of: object; notes: ColumnNotes };
  #start?: Place;
  #end?: Place;
  #seen = GtidSet.EMPTY;

  constructor(input: UndoInput, archives: Archives, live: Session, context: AgentContext) {
    this.gtids = GtidSet.parse(input.gtids);
    this.#input = input;
    this.#archives = archives;
    this.#live = live;
    this.#context = context;
  }

  /** Reads as far as the archive goes, which includes the undone transactions. */
  async open(spool?: Spool, later?: Spool): Promise<void> {
    this.#departures = later && new Departures(later);
    const locate = async (history: History): Promise<Located> => {
      this.#history = history;
      return locateTransactions(history, this.#archives, this.gtids, this.#input.timeline);
    };
    const { timeline, before } = await despiteCompaction(async () => locate(await this.#readHistory())).catch(
      (error) => {
        if (!(error instanceof Refusal && error.reason === NOT_ARCHIVED)) throw error;
        return despiteCompaction(async () => locate(await this.#awaitArchive()));
      },
    );
    this.#start = { timeline: timeline.id, position: before };
    await this.#scan(this.#start, spool);
    const absent = this.gtids.minus(this.#seen);
    if (!absent.isEmpty) throw notInEffect(absent);
  }

  /** Reads on to all that the server has committed by now. For `patienceMs`, storing that is left to the archiver. */
  async readOn(patienceMs = 0): Promise<void> {
    this.#history = await this.#awaitArchive(patienceMs);
    await this.#scan(this.#end as Place);
  }

  /** From the first of the undone transactions to the last, with all between them. */
  async *again(): AsyncGenerator<Logged> {
    let [left, hasBegun] = [this.gtids.size, false];
    const isWanted = ({ gtid }: Transaction): boolean => {
      hasBegun ||= this.gtids.has(gtid);
      return hasBegun;
    };
    for await (const some of this.#read(this.#start as Place, isWanted)) {
      for (const logged of some) {
        yield logged;
        if (logged.kind === "commit" && this.gtids.has(logged.transaction.gtid) && --left === 0) return;
      }
    }
  }

  /** This undo's own transactions. */
  get loggedAs(): GtidSet {
    return setOf(this.#undos.filter(({ journal }) => journal === this.#input.journal));
  }

  /** The transactions of other undos of these transactions, but for those that were taken back. */
  get undoneBy(): GtidSet {
    const stands = (at: number): boolean =>
      !this.#undos.some(
        ({ undoes }, later) => later > at && undoes.has(this.#undos[at]?.gtid as Gtid) && stands(later),
      );
    return setOf(
      this.#undos.filter(
        ({ journal, undoes }, at) =>
          journal !== this.#input.journal && !undoes.intersection(this.gtids).isEmpty && stands(at),
      ),
    );
  }

  async #readHistory(): Promise<History> {
    const { timeline } = await readServerState(this.#live);
    return this.#archives.readHistory({ ...this.#input.lineage, server: { timeline }, backups: [] });
  }

  /** The archiver's next upload may be seconds away, and so may the end of the server's newest file. The first will do. */
  async #awaitArchive(patienceMs = 0): Promise<History> {
    const catchUpAt = performance.now() + patienceMs;
    const position = await readPosition(this.#live, await readServerState(this.#live));
    const stop = new AbortController();
    let catching: Promise<boolean> | undefined;
    try {
      for (let caughtUp = false; ; ) {
        const history = await this.#readHistory();
        if (caughtUp || history.live?.head?.position.contains(position)) return history;
        this.#context.signal.throwIfAborted();
        const signal = AbortSignal.any([stop.signal, this.#context.signal]);
        if (performance.now() >= catchUpAt)
          catching ??= catchUp(this.#input.live, { ...this.#context, signal }).then(() => true);
        catching?.catch(() => {});
        caughtUp = await Promise.race([sleep(POLL_MS, false), ...(catching ? [catching] : [])]);
      }
    } finally {
      stop.abort();
      await catching?.catch(() => {});
    }
  }

  async *#read(from: Place, isWanted?: (transaction: Transaction) => boolean): AsyncGenerator<Logged[]> {
    const { catalog, live, database } = this.#history as History;
    const point = { database, timeline: from.timeline, position: `${from.position}`, consistentAt: "" };
    const route = live && routeTo(catalog, point, live.id);
    if (!route) throw notInEffect(this.gtids);
    const reader = new RouteReader(this.#archives, { type: "latest" }, { crossGaps: false });
    this.#reader = reader;
    try {
      for await (const some of transactionEvents(reader.read(route), isWanted)) {
        this.#context.signal.throwIfAborted();
        yield some;
      }
    } catch (error) {
      if (!(error instanceof Refusal && error.reason === "BinlogGapDetected")) throw error;
      const why =
        "The archive has a gap after these transactions, so it is not known whether their tables were altered since.";
      throw new Refusal(error.reason, `${why} Bring the tables back with \`refloat restore --table\` instead.`);
    }
    this.#end = { timeline: reader.timeline, position: reader.position };
  }

  async #scan(from: Place, spool?: Spool): Promise<void> {
    let current: Transaction | undefined;
    let isUndone = false;
    for await (const some of this.#read(from)) {
      for (const logged of some) {
        if (logged.kind === "begin") {
          current = logged.transaction;
          isUndone = this.gtids.has(current.gtid);
          if (!isUndone) continue;
          this.first ??= { gtid: current.gtid, timeline: from.timeline };
          this.format = logged.format;
          if (spool) await this.#readNotes();
          this.#seen = this.#seen.with(current.gtid.source, [current.gtid.number, current.gtid.number]);
        }
        if (!this.first || !current) continue;
        if (logged.kind === "statement") this.#noteStatement(logged, current, isUndone);
        if (logged.kind === "commit") this.#departures?.commit(this.ddl.length);
        if (logged.kind !== "rows") continue;
        if (logged.table.database.startsWith(JOURNAL_PREFIX)) this.#noteUndo(logged, current.gtid);
        if (isWorkingSchema(logged.table.database)) continue;
        if (!isUndone) this.#departures?.read(logged, this.ddl.length);
        else {
          const noted = findColumns(this.#notes?.notes ?? [], logged.table, current.committedAt);
          spool?.add(logged, this.ddl.length, noted);
          this.#departures?.watch(logged, noted);
        }
      }
    }
  }

  async #readNotes(): Promise<void> {
    const of = this.#reader?.reading;
    if (of && of !== this.#notes?.of)
      this.#notes = { of, notes: await readColumnNotes(this.#archives.storeOf(of.segment), of.segment, of.header) };
  }

  #noteStatement({ sql, database }: LoggedSql, transaction: Transaction, isUndone: boolean): void {
    if (/^(BEGIN|COMMIT|SAVEPOINT)\b/i.test(sql)) return;
    const statement = classifyStatement(sql, database);
    const gtid = showGtid(transaction);
    const tables = statement?.tables ?? [];
    if (tables.length > 0 && tables.every((name) => isWorkingSchema(name.database ?? ""))) return;
    if (statement?.kind === "ddl" && !isUndone) this.ddl.push({ gtid, statement, sql, database });
    if (!isUndone) return;
    const what =
      statement?.kind === "ddl"
        ? `is ${statement.operation}, which logs no rows`
        : TRANSACTION_CONTROL.test(sql)
          ? "is an XA transaction, or was partly rolled back"
          : "was logged as a statement, and not as rows";
    const mend =
      statement?.destructive === false
        ? "Reverse it with DDL of your own."
        : `Bring back its tables with \`refloat restore ${this.#input.live.database.name} --before ${gtid} --table NAME\`.`;
    throw new Refusal("NotUndoable", `Transaction ${gtid} ${what}, so it cannot be undone in place. ${mend}`);
  }

  #noteUndo({ event, type, table }: RowEvent, gtid: Gtid): void {
    this.#departures?.discard();
    const undoes = readUndoes(event, type, table);
    if (undoes) this.#undos.push({ gtid, journal: table.database, undoes: GtidSet.parse(undoes) });
  }
}

function setOf(undos: { gtid: Gtid }[]): GtidSet {
  return GtidSet.of(undos.map(({ gtid }) => [gtid.source, [gtid.number, gtid.number]]));
}

function notInEffect(gtids: GtidSet): Refusal {
  const why = `The database does not go on from ${abridged(`${gtids}`)}: a restore or a reset has come since.`;
  return new Refusal("TransactionNotInEffect", `${why} \`refloat find\` shows what it holds.`);
}
