import { abridged, firstFew } from "../../../shared/format.ts";
import type { UndoCounts } from "../../../shared/resources/operations/undo.ts";
import type { UndoneRows, UndoRemains } from "../../agent/protocol/tasks.ts";
import type { UndoRun } from "./notes.ts";
import { journalOf } from "./undo-task.ts";

function rows(count: number): string {
  return `${count} row${count === 1 ? "" : "s"}`;
}

function listWrites({ inserted, deleted, updated }: UndoCounts): string {
  const parts = [
    inserted > 0 && `${rows(inserted)} brought back`,
    updated > 0 && `${rows(updated)} set back`,
    deleted > 0 && `${rows(deleted)} removed`,
  ];
  return parts.filter(Boolean).join(", ") || "no row to change";
}

function takeBack(loggedAs: string | undefined): string {
  return loggedAs
    ? `It is logged as ${abridged(loggedAs, 1000)}, which can be undone too.`
    : "`refloat find` lists what it wrote.";
}

export function summary(run: UndoRun): string {
  const { gtids, mode } = run.noted("request");
  const { counts, tables, applied, loggedAs } = run.noted("result");
  const { unchanged, conflicts, overwritten } = counts;
  const isPlan = mode !== "Apply";
  return [
    `${isPlan ? "Plan to undo" : "Undid"} ${abridged(gtids)}${tables.length > 0 ? ` in ${firstFew(tables)}` : ""}: ${listWrites(counts)}.`,
    unchanged > 0 && `As before already: ${rows(unchanged)}.`,
    conflicts > 0 && `In conflict, and left: ${rows(conflicts)}.`,
    overwritten > 0 && `In conflict, and overwritten: ${rows(overwritten)}.`,
    isPlan ? "Nothing was changed." : applied && takeBack(loggedAs),
    leftBehind(run),
  ]
    .filter(Boolean)
    .join(" ");
}

export function conflictsMessage({ counts, applied }: UndoneRows): string {
  const mend = "Undo again, and choose to leave or to overwrite them.";
  if (applied) return `Clients changed ${rows(counts.conflicts)} while the undo ran, so those were left. ${mend}`;
  return `Later writes conflict with the undo of ${rows(counts.conflicts)}. ${mend}`;
}

export function remainsMessage(remains: UndoRemains | undefined): string {
  if (!remains) return "No row was changed.";
  return `It had done ${remains.done} of ${remains.total} changes: ${listWrites(remains.counts)}. ${takeBack(remains.loggedAs)}`;
}

/** What a failed undo has done to the database. */
export function whatWasWritten(run: UndoRun): string {
  const { started, result, remains } = run.notes;
  if (started && !result && remains === undefined)
    return `It is not known whether rows were changed. If so, the table batches in ${journalOf(run)} says how many. Drop that database afterwards.`;
  const written = result?.applied
    ? `The others are undone: ${listWrites(result.counts)}. ${takeBack(result.loggedAs)}`
    : remainsMessage(remains ?? undefined);
  return [written, leftBehind(run)].filter(Boolean).join(" ");
}

function leftBehind(run: UndoRun): string | undefined {
  return run.notes.started && !run.notes.tidied ? `Drop the database ${journalOf(run)} if it is there.` : undefined;
}
