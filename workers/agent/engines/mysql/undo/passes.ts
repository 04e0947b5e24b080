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
import type { Step, Steps } from "./steps.ts";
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

/** Judges every step without a lock or a write, and again until no row would be undone in part. */
export async function plan(undoing: Undoing, script?: { lines: Script; opening: string[] }): Promise<UndoCounts> {
  const { live, doomed, report, input, resumed } = undoing;
  const largestPacket = Number(await live.value("SELECT @@max_allowed_packet"));
  for (let passes = 1; passes <= MOST_PLANS; passes++) {
    const before = doomed.size;
    await report.clear();
    await report.addSql(script?.opening ?? []);
    const counts = await walk(undoing, "Comparing the rows with the database", async (batch, judge, _, meanwhile) => {
      const judgement = await during(judge.judge(live, batch, NO_LOCKS), meanwhile);
      judge.assume();
      if (undoing.steps.longestEvent > largestPacket / 2)
        for (const write of judgement.writes) refuseLarge(write, largestPacket);
      if (script) await report.addSql(judgement.writes.flatMap((write) => script.lines.linesOf(write)));
      return judgement;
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
  const counts = await walk(undoing, "Reversing the rows", async (batch, judge, sofar, meanwhile) => {
    const judgement = await withRetries(undoing, judge, (locks) =>
      applyBatch(undoing, batch, judge, sofar, { locks, meanwhile }),
    );
    isRefused = refuses(undoing, batch, judgement);
    return { ...judgement, isLast: isRefused };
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

function refuses({ input }: Undoing, [first]: Step[], { findings }: Judgement): boolean {
  return input.onConflict === "Refuse" && first?.number === 0 && findings.length > 0;
}

async function walk(
  { input, live, steps, journal, resumed, report, doomed, context }: Undoing,
  doing: string,
  take: (
    batch: Step[],
    judge: Judge,
    sofar: UndoCounts,
    meanwhile: () => void,
  ) => Promise<Judgement & { isLast?: boolean }>,
): Promise<UndoCounts> {
  const judge = new Judge(steps, input.onConflict, doomed, context.setting("scratchDir"));
  let counts = resumed?.counts ?? { inserted: 0, deleted: 0, updated: 0, unchanged: 0, conflicts: 0, overwritten: 0 };
  try {
    const batches = steps.batches();
    let ahead: IteratorResult<Step[]> | undefined;
    // The next batch is read while the server works on this one.
    const meanwhile = (): IteratorResult<Step[]> => {
      ahead ??= batches.next();
      return ahead;
    };
    for (let next = meanwhile(); !next.done; next = meanwhile()) {
      const batch = next.value;
      ahead = undefined;
      context.signal.throwIfAborted();
      const first = (batch[0] as Step).number;
      context.report({ message: `${doing}: ${first} of ${steps.count}.` });
      if (first < (resumed?.done ?? 0)) {
        const noted = (await journal.read(first + batch.length))?.findings ?? [];
        const findings = noted.map((finding): Finding => ({ ...finding, step: batch[finding.step - first] as Step }));
        const left = noted.flatMap(({ step, overwritten }) => (overwritten ? [] : step));
        await judge.passOver(live, batch, new Set(left), NO_LOCKS);
        await report.addFindings(findings);
        continue;
      }
      const judgement = await take(batch, judge, counts, meanwhile);
      counts = withJudgement(counts, judgement);
      await report.addFindings(judgement.findings);
      if (judgement.isLast) break;
    }
    return counts;
  } finally {
    judge.close();
  }
}

async function during<T>(asking: Promise<T>, work: () => void): Promise<T> {
  const [answer] = await Promise.all([asking, Promise.resolve().then(work)]);
  return answer;
}

function withJudgement(sofar: UndoCounts, { writes, findings, unchanged }: Judgement): UndoCounts {
  const counts = { ...sofar, unchanged: sofar.unchanged + unchanged };
  for (const { old, set } of writes) counts[old ? (set ? "updated" : "deleted") : "inserted"]++;
  for (const { overwritten } of findings) counts[overwritten ? "overwritten" : "conflicts"]++;
  return counts;
}

/** `attempt` gives nothing to be tried again. Whatever it has not committed is rolled back. */
async function withRetries(
  { live, writer, context }: Undoing,
  judge: Judge,
  attempt: (locks: Locks) => Promise<Judgement | undefined>,
): Promise<Judgement> {
  for (let [attempts, overtaken] = [1, 0]; ; attempts++) {
    const wait = attempts > IMPATIENT_ATTEMPTS ? "" : " NOWAIT";
    const share = writer.mariadb ? "LOCK IN SHARE MODE" : "FOR SHARE";
    let judgement: Judgement | undefined;
    try {
      judgement = await attempt({ update: `FOR UPDATE${wait}`, share: share + wait });
    } catch (error) {
      const errno = isServerError(error) ? error.errno : 0;
      const mayPass = LOCKED.includes(errno) || (OVERTAKEN.includes(errno) && ++overtaken < MOST_OVERTAKEN);
      if (!mayPass || attempts >= MOST_ATTEMPTS) throw error;
      if (!wait)
        context.report({ message: `Waiting for rows that another transaction has locked (${codeOf(error)}).` });
    }
    await live.query("ROLLBACK");
    judge.settle(judgement !== undefined);
    if (judgement) return judgement;
    await sleep(backoffMs(attempts, 5, 500), undefined, { signal: context.signal });
  }
}

async function applyBatch(
  undoing: Undoing,
  batch: Step[],
  judge: Judge,
  sofar: UndoCounts,
  { locks, meanwhile }: { locks: Locks; meanwhile(): void },
): Promise<Judgement | undefined> {
  const { input, live, writer, steps, journal, doomed } = undoing;
  const all: Judgement = { writes: [], findings: [], unchanged: 0 };
  const wereDoomed = doomed.size;
  await live.query("BEGIN");
  for (const round of roundsOf(batch)) {
    const { writes, findings, unchanged } = await judge.judge(live, round, locks);
    all.writes.push(...writes);
    all.findings.push(...findings);
    all.unchanged += unchanged;
    if (refuses(undoing, batch, all)) return all;
    if (doomed.size > wereDoomed) return undefined;
    for (const statement of liveStatements(writes, writer)) await during(live.query(statement), meanwhile);
    judge.sent();
  }
  // The transaction holds its tables by now, so no DDL can come between this and the commit.
  const written = all.writes.map(({ step }) => step);
  for (const table of new Set(written.map((step) => step.table))) {
    if ((await readDefinition(live, table)) !== table.definition)
      throw new Error(`${showTable(table)} was altered during the undo`);
    if (await breaksCheck(live, table, written)) throw rowsRefused(`A row of ${showTable(table)} would break a CHECK.`);
  }
  // The events set the session's clock, and the archive goes by the time of the commit.
  await live.query("SET timestamp = DEFAULT");
  await journal.add(input.gtids, {
    done: (batch.at(-1) as Step).number + 1,
    total: steps.count,
    digest: steps.digest,
    counts: withJudgement(sofar, all),
    findings: all.findings.map(({ step, kind, other, overwritten }) => ({
      step: step.number,
      kind,
      other,
      overwritten,
    })),
  });
  await live.query("COMMIT");
  return all;
}

/** Once the server has carried a key back to other rows, those are read again before they are judged. */
function* roundsOf(batch: Step[]): Generator<Step[]> {
  const carries = ({ onUpdate }: { onUpdate: string }): boolean => onUpdate === "CASCADE";
  let [start, hasCarried] = [0, false];
  for (const [at, { table, changed }] of batch.entries()) {
    if (hasCarried && table.parents.some(carries)) {
      yield batch.slice(start, at);
      [start, hasCarried] = [at, false];
    }
    for (const key of table.children)
      hasCarried ||= carries(key) && placesOf(table, key.parentColumns).some((column) => changed.includes(column));
  }
  yield batch.slice(start);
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
