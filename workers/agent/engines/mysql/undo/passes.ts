import { setTimeout as sleep } from "node:timers/promises";
import { showTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import type { UndoCounts } from "../../../../../shared/resources/operations/undo.ts";
import { backoffMs } from "../../../../../shared/time/backoff.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { isServerError, type Session } from "../server/session.ts";
import type { Entry, Journal } from "./journal.ts";
import { type Cause, type Finding, Judge, type Judgement } from "./judge.ts";
import { breaksCheck, type Locks, NO_LOCKS } from "./live-rows.ts";
import { placesOf, readDefinition } from "./live-table.ts";
import type { Report } from "./report.ts";
import type { UndoInput } from "./request.ts";
import type { Writer } from "./row-writer.ts";
import { liveStatements, type Script } from "./statements.ts";
import type { Batch, Step, Steps, UndoTable } from "./steps.ts";
import type { Write } from "./verdict.ts";

export interface Undoing {
  input: Pick<UndoInput, "gtids" | "onConflict">;
  live: Session;
  writer: Writer;
  steps: Steps;
  journal: Journal;
  /** Where an earlier attempt has come to. */
  resumed?: Entry;
  report: Report;
  /** Filled by the passes: steps to leave, since another change of their row cannot be undone. */
  doomed: Map<number, Cause>;
  context: AgentContext;
}

const MOST_PLANS = 10;
/** A transaction that never waits for a lock cannot make a client's the victim of a deadlock, so the first ones do not. */
const IMPATIENT_ATTEMPTS = 8;
const MOST_ATTEMPTS = 20;
/** A lock that is held, or that was lost in a deadlock or to another Galera member. */
const LOCKED = [1180, 1205, 1213, 3572];
/** A key was broken by a write that came after its check. The next attempt sees that write. */
const OVERTAKEN = [1062, 1451, 1452];
const MOST_OVERTAKEN = 3;

/** What a batch has come to. */
interface Tally {
  counts: UndoCounts;
  findings: Finding[];
}

/** Judges every step without a lock or a write, and again until no row would be undone in part. */
export async function plan(undoing: Undoing, script?: { lines: Script; opening: string[] }): Promise<UndoCounts> {
  const { live, steps, doomed, report, input, resumed } = undoing;
  const largestPacket = Number(await live.value("SELECT @@max_allowed_packet"));
  for (let passes = 1; passes <= MOST_PLANS; passes++) {
    const before = doomed.size;
    await report.clear();
    await report.addSql(script?.opening ?? []);
    const counts = await walk(undoing, "Comparing the rows with the database", async (batch, judge, sofar) => {
      const tally: Tally = { counts: { ...sofar }, findings: [] };
      for (const [part, readNext] of readingAhead(batch.parts())) {
        const judgement = await during(judge.judge(live, part, NO_LOCKS), readNext);
        judge.assume();
        if (steps.longestRow > largestPacket / 2)
          for (const write of judgement.writes) refuseLarge(write, largestPacket);
        if (script) await report.addSql(judgement.writes.flatMap((write) => script.lines.linesOf(write)));
        add(tally, judgement);
      }
      return tally;
    });
    await report.addSql(script?.lines.closing() ?? []);
    if (doomed.size === before || (input.onConflict === "Refuse" && !resumed)) return counts;
  }
  const why =
    "Each row that is left makes further rows conflict, so no part of these transactions can be undone alone.";
  throw new Refusal("Conflicts", `${why} Bring their tables back with \`refloat restore --table\` instead.`);
}

/** Writes each batch in a transaction of its own. A conflict in the first still refuses the whole undo. */
export async function apply(undoing: Undoing): Promise<{ counts: UndoCounts; applied: boolean }> {
  await undoing.report.clear();
  let isRefused = false;
  const counts = await walk(undoing, "Reversing the rows", async (batch, judge, sofar) => {
    const tally = await withRetries(undoing, judge, (locks) => applyBatch(undoing, batch, judge, sofar, locks));
    isRefused = refuses(undoing, batch, tally);
    return { ...tally, isLast: isRefused };
  });
  return { counts, applied: !isRefused };
}

export function rowsRefused(why: string): Refusal {
  const mend = "Bring the tables back with `refloat restore --table`, and take the rows from there.";
  return new Refusal(
    "RowsRefused",
    `${why} The old values do not go with later writes, or with a later constraint. ${mend}`,
  );
}

function refuses({ input }: Undoing, { first }: Batch, { findings }: Tally): boolean {
  return input.onConflict === "Refuse" && first === 0 && findings.length > 0;
}

async function walk(
  undoing: Undoing,
  doing: string,
  take: (batch: Batch, judge: Judge, sofar: UndoCounts) => Promise<Tally & { isLast?: boolean }>,
): Promise<UndoCounts> {
  const { input, steps, resumed, report, doomed, context } = undoing;
  const judge = new Judge(steps, input.onConflict, doomed, context.setting("scratchDir"));
  let counts = resumed?.counts ?? { inserted: 0, deleted: 0, updated: 0, unchanged: 0, conflicts: 0, overwritten: 0 };
  try {
    for (const batch of steps.batches) {
      context.signal.throwIfAborted();
      context.report({ message: `${doing}: ${batch.first} of ${steps.count}.` });
      if (batch.first < (resumed?.done ?? 0)) {
        await recall(undoing, batch, judge);
        continue;
      }
      const tally = await take(batch, judge, counts);
      counts = tally.counts;
      await report.addFindings(tally.findings);
      if (tally.isLast) break;
    }
    return counts;
  } finally {
    judge.close();
  }
}

/** Takes the conflicts of a batch that an earlier attempt has written from the journal. */
async function recall({ live, journal, resumed, report }: Undoing, batch: Batch, judge: Judge): Promise<void> {
  if (!resumed?.counts.conflicts && !resumed?.counts.overwritten) return;
  const noted = (await journal.read(batch.first + batch.count))?.findings ?? [];
  const steps = [...batch.parts()].flat();
  await judge.passOver(
    live,
    steps,
    new Set(noted.flatMap(({ step, overwritten }) => (overwritten ? [] : step))),
    NO_LOCKS,
  );
  await report.addFindings(noted.map((finding) => ({ ...finding, step: steps[finding.step - batch.first] as Step })));
}

/** Each item, with a function that reads the next one early: while the server works on this one. */
function* readingAhead<T>(items: Iterator<T>): Generator<[T, () => void]> {
  let ahead: IteratorResult<T> | undefined;
  const readNext = (): IteratorResult<T> => {
    ahead ??= items.next();
    return ahead;
  };
  for (let next = readNext(); !next.done; next = readNext()) {
    ahead = undefined;
    yield [next.value, readNext];
  }
}

async function during<T>(asking: Promise<T>, work: () => void): Promise<T> {
  const [answer] = await Promise.all([asking, Promise.resolve().then(work)]);
  return answer;
}

function add(tally: Tally, { writes, findings, unchanged }: Judgement): void {
  const { counts } = tally;
  counts.unchanged += unchanged;
  for (const { old, set } of writes) counts[old ? (set ? "updated" : "deleted") : "inserted"]++;
  for (const { overwritten } of findings) counts[overwritten ? "overwritten" : "conflicts"]++;
  tally.findings.push(...findings);
}

/** `attempt` gives nothing to be tried again. Whatever it has not committed is rolled back. */
async function withRetries(
  { live, writer, context }: Undoing,
  judge: Judge,
  attempt: (locks: Locks) => Promise<Tally | undefined>,
): Promise<Tally> {
  for (let [attempts, overtaken] = [1, 0]; ; attempts++) {
    const wait = attempts > IMPATIENT_ATTEMPTS ? "" : " NOWAIT";
    const share = writer.mariadb ? "LOCK IN SHARE MODE" : "FOR SHARE";
    let tally: Tally | undefined;
    try {
      tally = await attempt({ update: `FOR UPDATE${wait}`, share: share + wait });
    } catch (error) {
      const errno = isServerError(error) ? error.errno : 0;
      const mayPass = LOCKED.includes(errno) || (OVERTAKEN.includes(errno) && ++overtaken < MOST_OVERTAKEN);
      if (!mayPass || attempts >= MOST_ATTEMPTS) throw error;
      if (!wait)
        context.report({ message: `Waiting for rows that another transaction has locked (${codeOf(error)}).` });
    }
    await live.query("ROLLBACK");
    judge.settle(tally !== undefined);
    if (tally) return tally;
    await sleep(backoffMs(attempts, 5, 500), undefined, { signal: context.signal });
  }
}

async function applyBatch(
  undoing: Undoing,
  batch: Batch,
  judge: Judge,
  sofar: UndoCounts,
  locks: Locks,
): Promise<Tally | undefined> {
  const { input, live, writer, steps, journal, doomed } = undoing;
  const tally: Tally = { counts: { ...sofar }, findings: [] };
  const written = new Set<UndoTable>();
  const wereDoomed = doomed.size;
  await live.query("BEGIN");
  for (const [round, readNext] of readingAhead(roundsOf(batch))) {
    const judgement = await judge.judge(live, round, locks);
    add(tally, judgement);
    if (doomed.size > wereDoomed) return undefined;
    for (const statement of liveStatements(judgement.writes, writer)) await during(live.query(statement), readNext);
    judge.sent();
    const done = judgement.writes.map(({ step }) => step);
    for (const table of new Set(done.map((step) => step.table))) {
      written.add(table);
      if (await breaksCheck(live, table, done)) throw rowsRefused(`A row of ${showTable(table)} would break a CHECK.`);
    }
  }
  if (refuses(undoing, batch, tally)) return tally;
  // The transaction holds its tables by now, so no DDL can come between this and the commit.
  for (const table of written)
    if ((await readDefinition(live, table)) !== table.definition)
      throw new Error(`${showTable(table)} was altered during the undo`);
  // The events set the session's clock, and the archive goes by the time of the commit.
  await live.query("SET timestamp = DEFAULT");
  await journal.add(input.gtids, {
    done: batch.first + batch.count,
    total: steps.count,
    digest: steps.digest,
    counts: tally.counts,
    findings: tally.findings.map(({ step, kind, other, overwritten }) => ({
      step: step.number,
      kind,
      other,
      overwritten,
    })),
  });
  await live.query("COMMIT");
  return tally;
}

/** Once the server has carried a key back to other rows, those are read again before they are judged. */
function* roundsOf(batch: Batch): Generator<Step[]> {
  const carries = ({ onUpdate }: { onUpdate: string }): boolean => onUpdate === "CASCADE";
  for (const part of batch.parts()) {
    let [start, hasCarried] = [0, false];
    for (let at = 0; at < part.length; at++) {
      const { table, changed } = part[at] as Step;
      if (hasCarried && table.parents.some(carries)) {
        yield part.slice(start, at);
        [start, hasCarried] = [at, false];
      }
      for (const key of table.children)
        hasCarried ||= carries(key) && placesOf(table, key.parentColumns).some((column) => changed.includes(column));
    }
    yield part.slice(start);
  }
}

function refuseLarge({ step: { table, before, after }, old, set = [] }: Write, largestPacket: number): void {
  const cells = [
    ...set.map((column) => before?.[column]),
    ...(old ? table.identity : []).map((column) => after?.[column]),
  ];
  const packet = Math.ceil((cells.reduce((sum, cell) => sum + (cell?.length ?? 0), 0) * 4) / 3) + 4096;
  if (packet <= largestPacket) return;
  const why = `A row of ${showTable(table)} takes ${formatBytes(packet)} to send.`;
  throw new Refusal("RowTooLarge", `${why} Raise the database's max_allowed_packet above that, and undo again.`);
}
