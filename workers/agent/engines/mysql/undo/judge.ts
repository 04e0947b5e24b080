import type { Conflict } from "../../../../../shared/repository/undo-report.ts";
import type { OnConflict } from "../../../../../shared/resources/operations/undo.ts";
import type { Session } from "../server/session.ts";
import { Constraints, type Effects, type Rule } from "./constraints.ts";
import { LiveCounts } from "./live-counts.ts";
import { type Held, type Locks, type Row, readLiveRows } from "./live-rows.ts";
import { SpillMap } from "./spill-map.ts";
import type { Step, Steps, UndoTable } from "./steps.ts";
import { type Verdict, valueAfter, verdictOn, type Write } from "./verdict.ts";

export type Cause = NonNullable<Verdict["conflict"]>;

export interface Finding extends Cause, Pick<Conflict, "overwritten"> {
  step: Step;
}

/** What becomes of some steps. */
export interface Judgement {
  writes: Write[];
  findings: Finding[];
  unchanged: number;
}

/** A row as the undo's own writes leave it, and the first step that wrote it. */
interface Written extends Held {
  first?: number;
}

/** Entries on top of those that are kept, so that a batch which is tried again leaves no trace. */
class Draft<T> {
  readonly entries = new Map<string, T>();
  readonly #kept: SpillMap<T>;

  constructor(kept: SpillMap<T>) {
    this.#kept = kept;
  }

  get(key: string): T | undefined {
    return (
      (this.entries.size > 0 ? this.entries.get(key) : undefined) ??
      (this.#kept.isEmpty ? undefined : this.#kept.get(key))
    );
  }

  keep(): void {
    this.#kept.setAll(this.entries);
    this.entries.clear();
  }

  close(): void {
    this.#kept.close();
  }
}

/**
 * Goes through an undo's steps in order, and decides on each from the live rows and from what the steps before it
 * would have written. A plan and the undo itself both use it, the one without locks and the other with them.
 */
export class Judge {
  /** Steps to leave, since an earlier change of their row cannot be undone. It outlasts a pass. */
  readonly #doomed: Map<number, Cause>;
  readonly #steps: Steps;
  readonly #overwrites: boolean;
  readonly #constraints: Constraints;
  readonly #needed: Map<UndoTable, number[]>;
  readonly #rows: Draft<Written>;
  /** By the name of a probe, how the writes change its count. */
  readonly #moves: Draft<number>;
  /** The keys of rows that are left, and the names of the probes that those rows would have met. */
  readonly #left: Draft<true>;
  /** For each row that was written in this transaction, the first step that did. */
  readonly #firsts = new Map<string, number>();

  constructor(steps: Steps, onConflict: OnConflict, doomed: Map<number, Cause>, folder: string) {
    this.#steps = steps;
    this.#doomed = doomed;
    this.#overwrites = onConflict === "Overwrite";
    this.#constraints = new Constraints(steps.tables, this.#overwrites);
    this.#needed = new Map(steps.tables.map((table) => [table, this.#neededOf(table)]));
    this.#rows = new Draft(new SpillMap(folder));
    this.#moves = new Draft(new SpillMap(folder));
    this.#left = new Draft(new SpillMap(folder));
  }

  async judge(session: Session, steps: Step[], locks: Locks): Promise<Judgement> {
    const live = new Map<string, Held>();
    for (const [table, needed] of this.#needed) {
      const own = this.#needed.size === 1 ? steps : steps.filter((step) => step.table === table);
      if (own.length > 0) await readLiveRows(session, own, needed, locks, live);
    }
    const under = (key: string): Written | undefined => this.#rows.get(key) ?? live.get(key);
    const counts = new LiveCounts(session, locks);
    if (!this.#constraints.isEmpty) await this.#foresee(steps, under, counts);
    const judgement: Judgement = { writes: [], findings: [], unchanged: 0 };
    for (const step of steps) {
      const subject = (step.from ?? step.to) as string;
      const follows = step.table.key.length > 0 && this.#left.get(subject);
      const doomed = this.#doomed.get(step.number);
      const { write, conflict }: Verdict = follows ? {} : doomed ? { conflict: doomed } : verdictOn(step, under);
      let cause = conflict;
      if (write && (!conflict || this.#overwrites)) {
        const effects = this.#constraints.isEmpty ? undefined : this.#constraints.effectsOf(write);
        if (effects && !isKnown(effects, counts)) await learn([effects], counts);
        const broken = effects && this.#brokenRule(effects, counts);
        if (!broken) {
          this.#record(write, under, this.#rows.entries);
          for (const move of effects?.moves ?? []) {
            const name = counts.nameOf(move) as string;
            this.#moves.entries.set(name, (this.#moves.get(name) ?? 0) + move.by);
          }
          judgement.writes.push(write);
          if (conflict) judgement.findings.push({ ...conflict, step, overwritten: true });
          continue;
        }
        cause = { kind: broken.kind, other: broken.other };
      }
      if (!cause && !follows) {
        judgement.unchanged++;
        continue;
      }
      if (cause) judgement.findings.push({ ...cause, step, overwritten: false });
      const first = under(subject)?.first ?? this.#firsts.get(subject);
      if (cause && first !== undefined && step.table.key.length > 0)
        this.#doomed.set(first, { kind: cause.kind, other: cause.other });
      await this.#leave(step, counts);
    }
    return judgement;
  }

  /** Passes over steps that an earlier attempt has done, but for those that it left. */
  async passOver(session: Session, steps: Step[], left: ReadonlySet<number>, locks: Locks): Promise<void> {
    const counts = new LiveCounts(session, locks);
    for (const step of steps)
      if (left.has(step.number) || this.#left.get((step.from ?? step.to) as string)) await this.#leave(step, counts);
    this.#left.keep();
  }

  /** In a plan: later steps are judged as if the writes had been done. */
  assume(): void {
    for (const draft of [this.#rows, this.#moves, this.#left]) draft.keep();
  }

  /** The writes have been sent, so the live rows show them. */
  sent(): void {
    for (const [key, { first }] of this.#rows.entries) if (first !== undefined) this.#firsts.set(key, first);
    this.#rows.entries.clear();
    this.#moves.entries.clear();
  }

  /** Ends a transaction. */
  settle(committed: boolean): void {
    this.sent();
    this.#firsts.clear();
    if (committed) this.#left.keep();
    else this.#left.entries.clear();
  }

  close(): void {
    for (const draft of [this.#rows, this.#moves, this.#left]) draft.close();
  }

  #neededOf(table: UndoTable): number[] {
    const { inserted, deleted } = table.rows;
    const whole =
      inserted + deleted > 0 || table.hasDepartures || table.identity.some((column) => table.changed.has(column));
    const plain = [...table.columns.keys()].filter((column) => !table.columns[column]?.generated);
    return [
      ...new Set([
        ...table.identity,
        ...(whole ? plain : table.changed),
        ...table.derived.flatMap(({ bases }) => bases),
        ...this.#constraints.columnsOf(table),
      ]),
    ];
  }

  /** Asks in a few queries for the counts that the steps need if none of them breaks a rule. */
  async #foresee(steps: Step[], under: (key: string) => Written | undefined, counts: LiveCounts): Promise<void> {
    const tried = new Map<string, Written>();
    const underTried = (key: string): Written | undefined => tried.get(key) ?? under(key);
    const all: Effects[] = [];
    for (const step of steps) {
      const { write, conflict } = verdictOn(step, underTried);
      if (!write || (conflict && !this.#overwrites)) continue;
      this.#record(write, underTried, tried);
      all.push(this.#constraints.effectsOf(write));
    }
    await learn(all, counts);
  }

  #brokenRule({ rules, moves }: Effects, counts: LiveCounts): Rule | undefined {
    return rules.find((rule) => {
      const name = counts.nameOf(rule) as string;
      let rows = (counts.countOf(name) as number) + (this.#moves.get(name) ?? 0);
      for (const move of moves) if (move.lookup === rule.lookup && counts.nameOf(move) === name) rows += move.by;
      // A row that has taken over the key of the true parent must not be given its children.
      if (rule.kind === "ParentMissing") return rows < 1 || this.#left.get(`#${name}`);
      return rows > (rule.kind === "KeyReused" ? 1 : 0);
    });
  }

  #record(write: Write, under: (key: string) => Written | undefined, into: Map<string, Written>): void {
    const { number, table, from, to } = write.step;
    const subject = (from ?? to) as string;
    const result = write.set ? (to as string) : subject;
    if (!this.#steps.mayRepeat(subject) && (result === subject || !this.#steps.mayRepeat(result))) return;
    const held = under(subject);
    const first = held?.first ?? this.#firsts.get(subject) ?? number;
    if (write.old) {
      const count = (held?.count ?? 1) - 1;
      into.set(subject, { row: count > 0 ? write.old : null, count, first: result === subject ? first : undefined });
    }
    if (!write.set) return;
    const row: Row = write.old ? [...write.old] : new Array(table.columns.length + 1).fill(null);
    for (const column of this.#needed.get(table) ?? []) row[column] = valueAfter(write, column);
    into.set(result, { row, count: (under(result)?.count ?? 0) + 1, first });
  }

  /** The row's earlier changes stay as well, and so do the rows that would have come back under it. */
  async #leave(step: Step, counts: LiveCounts): Promise<void> {
    const { table, before, from, to } = step;
    if (table.key.length > 0) this.#left.entries.set((to ?? from) as string, true);
    if (!before || from === to) return;
    const { moves } = this.#constraints.effectsOf({ step, set: [] });
    await counts.weigh(moves);
    for (const move of moves) this.#left.entries.set(`#${counts.nameOf(move)}`, true);
  }
}

/** The rows that a write takes out of an index are counted only for the sake of their lock. */
function probesOf({ rules, moves }: Effects): Effects["rules" | "moves"][number][] {
  return [...rules, ...moves.filter(({ lookup, by }) => lookup.lock === "update" && by < 0)];
}

function isKnown(effects: Effects, counts: LiveCounts): boolean {
  return (
    effects.moves.every((move) => counts.nameOf(move) !== undefined) &&
    probesOf(effects).every((probe) => counts.countOf(counts.nameOf(probe)) !== undefined)
  );
}

async function learn(all: Effects[], counts: LiveCounts): Promise<void> {
  await counts.weigh(all.flatMap(({ rules, moves }) => [...rules, ...moves]));
  await counts.count(all.flatMap(probesOf));
}
