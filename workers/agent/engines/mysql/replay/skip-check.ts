import { EVENT, hasChecksums } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { EventReader } from "../../../../../shared/engines/mysql/binlog/event-reader.ts";
import type { LoggedSql } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import {
  isQueryEvent,
  readLoggedSql,
  TRANSACTION_CONTROL,
} from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import type { MappedTable, RowEventType } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import {
  endsStatement,
  ROW_EVENTS,
  readTableMap,
  tableIdOf,
} from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import { classifyStatement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import type { Refusal } from "../../../../../shared/errors.ts";
import { abridged, firstFew } from "../../../../../shared/format.ts";
import { type Gtid, GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { cannotRestore } from "../../../../../shared/recovery/route.ts";
import type { Session } from "../server/session.ts";
import { CopySchema } from "./copy-schema.ts";
import type { Differences } from "./differences.ts";
import type { ReplayPiece, ReplayStream } from "./replay.ts";
import { type Dependency, RowDependencies } from "./skip-rows.ts";
import { StatementDependencies } from "./skip-statements.ts";

/** A row or a statement that is longer counts as unreadable. */
const LONGEST_EVENT = 16 * 1024 * 1024;
/** The search for dependent transactions ends after so many. */
const MOST_DEPENDENT = 1000;
const MOST_REASONS = 3;
const XA_STEP = /^XA (END|COMMIT|ROLLBACK) (\S+)/i;

/**
 * Takes the skipped transactions out of a replay, and refuses it if a later one depends on them.
 * A row event overwrites whole rows by position, so the server would apply most such transactions without complaint.
 */
export class SkipCheck {
  private readonly skip: GtidSet;
  private readonly differences: Differences;
  private readonly session: Session;
  private readonly dependent = new Map<string, { gtids: GtidSet; rows: Set<string> }>();
  private dependentCount = 0;
  /** Missing while the server has yet to apply a change of definitions. */
  private checks?: { rows: RowDependencies; statements: StatementDependencies };
  private readonly skippedXids = new Set<string>();
  private readonly mapped = new Map<number, MappedTable>();
  /** By table, the rows that the current statement has changed or deleted. */
  private readonly counts = new Map<number, number>();
  private changesDefinitions = false;

  constructor(skip: GtidSet, differences: Differences, session: Session) {
    this.skip = skip;
    this.differences = differences;
    this.session = session;
  }

  async *filter(source: ReplayStream): ReplayStream {
    let checksummed = false;
    let current: { gtid: Gtid; skipped: boolean; reader: EventReader } | undefined;
    const events: [Buffer, boolean][] = [];
    try {
      for await (const chunk of source) {
        let passed: ReplayPiece[] = [];
        for (const piece of chunk) {
          if (piece.kind === "format") checksummed = hasChecksums(piece.event);
          if (piece.kind === "begin") {
            const { gtid } = piece.transaction;
            const skipped = this.skip.has(gtid);
            const isWatched = skipped || !this.differences.isEmpty;
            if (isWatched && !this.checks && this.dependent.size === 0) {
              yield [...passed, { kind: "flush" }];
              passed = [];
            }
            const reader = new EventReader({ checksummed, longest: LONGEST_EVENT }, (...event) => events.push(event));
            current = isWatched ? { gtid, skipped, reader } : undefined;
            if (isWatched) this.begin();
          }
          if (piece.kind === "bytes" && current) {
            await current.reader.push(piece.bytes);
            for (const [event, whole] of events.splice(0)) await this.read(event, whole, current);
          }
          if (piece.kind === "statement" && !current && !TRANSACTION_CONTROL.test(piece.sql)) this.checks = undefined;
          if (piece.kind === "commit" && this.changesDefinitions && this.dependent.size === 0) this.checks = undefined;
          if (piece.kind === "format" || !current?.skipped) passed.push(piece);
        }
        if (this.dependentCount >= MOST_DEPENDENT) break;
        if (this.dependent.size === 0) yield passed;
      }
    } finally {
      current?.reader.abandon();
    }
    if (this.dependent.size > 0) throw this.refusal();
  }

  private begin(): void {
    this.mapped.clear();
    this.counts.clear();
    this.changesDefinitions = false;
    if (this.checks) return;
    const schema = new CopySchema(this.session);
    const rows = new RowDependencies(this.differences, schema);
    this.checks = { rows, statements: new StatementDependencies(this.differences, schema, rows) };
  }

  private async read(
    event: Buffer,
    whole: boolean,
    { gtid, skipped }: { gtid: Gtid; skipped: boolean },
  ): Promise<void> {
    const code = event.readUInt8(4);
    const type = ROW_EVENTS.get(code);
    let dependency: Dependency | undefined;
    if (code === EVENT.tableMap) this.mapped.set(tableIdOf(event), readTableMap(event));
    else if (type) dependency = await this.readRows(event, whole, type, skipped);
    else if (code === EVENT.loadData || isQueryEvent(event))
      dependency = await this.readStatement(
        whole && code !== EVENT.loadData ? readLoggedSql(event) : undefined,
        skipped,
      );
    if (!dependency) return;
    const found = this.dependent.get(dependency.why) ?? { gtids: GtidSet.EMPTY, rows: new Set<string>() };
    if (!found.gtids.has(gtid)) this.dependentCount++;
    found.gtids = found.gtids.with(gtid.source, [gtid.number, gtid.number]);
    for (const row of found.rows.size < MOST_DEPENDENT ? (dependency.rows ?? []) : []) found.rows.add(row);
    this.dependent.set(dependency.why, found);
  }

  private async readRows(
    event: Buffer,
    whole: boolean,
    type: RowEventType,
    skipped: boolean,
  ): Promise<Dependency | undefined> {
    const id = tableIdOf(event);
    const table = this.mapped.get(id);
    if (!table || !this.checks) return undefined;
    if (skipped) return void (await this.checks.rows.noteSkipped({ event, whole, type, table }));
    if (this.differences.everything) return { why: "wrote rows, and it cannot be told which tables the skip changes" };
    const earlier = this.counts.get(id) ?? 0;
    const { dependency, count } = await this.checks.rows.checkLater({ event, whole, type, table }, earlier);
    if (endsStatement(event)) this.counts.clear();
    else this.counts.set(id, earlier + count);
    return dependency;
  }

  private async readStatement(logged: LoggedSql | undefined, skipped: boolean): Promise<Dependency | undefined> {
    if (logged && TRANSACTION_CONTROL.test(logged.sql)) return this.readXa(logged.sql, skipped);
    if (skipped) return void (await this.checks?.statements.noteSkipped(logged));
    this.changesDefinitions ||= !logged || classifyStatement(logged.sql, logged.database)?.kind === "ddl";
    return this.checks?.statements.checkLater(logged);
  }

  /** An XA transaction is logged as two, which must both be skipped or both be kept. */
  private readXa(sql: string, skipped: boolean): Dependency | undefined {
    const [, step, xid] = XA_STEP.exec(sql) ?? [];
    if (!xid || sql.endsWith("ONE PHASE")) return undefined;
    if (step?.toUpperCase() === "END") return void (skipped && this.skippedXids.add(xid));
    if (this.skippedXids.delete(xid) === skipped) return undefined;
    return { why: `ended the XA transaction ${xid}, whose two halves must be skipped together` };
  }

  private refusal(): Refusal {
    const reasons = [...this.dependent].slice(0, MOST_REASONS).map(([why, { gtids, rows }]) => {
      const which = rows.size > 0 ? ` (${firstFew([...rows])})` : "";
      return `${abridged(`${gtids}`, 300)} ${why}${which}`;
    });
    const more = this.dependent.size > MOST_REASONS || this.dependentCount >= MOST_DEPENDENT ? "; and more" : "";
    const mend =
      'Skip those too. Or bring the table back beside the live one as it was before: type "transaction" with spec.tables, or `refloat restore --before GTID --table`.';
    const why = `later transactions depend on what is skipped: ${reasons.join("; ")}${more}. ${mend}`;
    return cannotRestore({ type: "skip", gtids: `${this.skip}` }, "SkipUnsafe", why);
  }
}
