import { kubeTime } from "../../../shared/format.ts";
import { withCondition } from "../../../shared/kube/conditions.ts";
import { hasEnded, isOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { type Undo, type UndoStatus, undoKind } from "../../../shared/resources/operations/undo.ts";
import { claimDatabase, releaseDatabase } from "../../runtime/database-lease.ts";
import { operation, type Standing } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { checkRequest } from "./check-request.ts";
import { summary, whatWasWritten } from "./messages.ts";
import { type UndoNotes, type UndoRun, type UndoStep, undoNotes } from "./notes.ts";
import { chooseBackup, dropJournal, examineJournal, reverseFromCopy, reverseRows } from "./reverse.ts";

const claim: UndoStep = {
  name: "claim",
  state: "Starting",
  deadlineSeconds: 48 * 3600,
  cancellable: true,
  run(run) {
    const { kind, into } = run.noted("request");
    const database = { kind, name: into.name };
    return claimDatabase(run, database, (other) => isOf(other, database) && !hasEnded(other) && applies(other.spec));
  },
};

const release: UndoStep = {
  name: "release",
  state: "Running",
  deadlineSeconds: 300,
  async run(run) {
    const { request } = run.notes;
    if (request) await releaseDatabase(run, { kind: request.kind, name: request.into.name });
    return CONTINUE;
  },
};

const reverse = [reverseRows, chooseBackup, reverseFromCopy];
const dropTasks: UndoStep = removeTasks("remove-tasks", "Running");

export const undo = operation<Undo, UndoNotes>({
  kind: undoKind,
  queue: "undo",
  notes: undoNotes,
  modes: {
    apply: {
      steps: [checkRequest, claim, ...reverse],
      undo: [removeTasks("stop-tasks", "Running"), examineJournal],
      close: [dropJournal, dropTasks, release],
    },
    // A plan only reads, so it waits for no other operation.
    plan: { steps: [checkRequest, ...reverse], undo: [], close: [dropTasks] },
  },
  modeOf: ({ object, notes }) => (applies(notes.request ?? object.spec) ? "apply" : "plan"),
  opening: "Checking the request.",
  isFinal: hasEnded,
  status,
  summary,
});

function applies(spec: Undo["spec"]): boolean {
  return (spec?.mode ?? "Apply") === "Apply";
}

function status(run: UndoRun, standing: Standing): UndoStatus {
  const { request, result, remains } = run.notes;
  const complete = (value: "True" | "False", reason: string, message: string): UndoStatus["conditions"] =>
    withCondition(run.object.status?.conditions, { type: "Complete", status: value, reason, message });
  if (standing.phase === "working") {
    const conditions = complete("False", standing.reason, "The undo is under way.");
    return { state: standing.state, message: standing.message, conditions };
  }
  const hasFailed = standing.phase === "failed";
  const reason = hasFailed ? standing.reason : applies(request) ? "Undone" : "Planned";
  const message = hasFailed ? `${standing.message} ${whatWasWritten(run)}` : summary(run);
  return {
    state: hasFailed ? "Failed" : "Succeeded",
    reason,
    message,
    rows: (result ?? remains)?.counts,
    loggedAs: (result ?? remains)?.loggedAs,
    reported: result && (request?.mode === "Sql" || result.counts.conflicts + result.counts.overwritten > 0),
    completed: kubeTime(new Date()),
    conditions: complete(hasFailed ? "False" : "True", reason, message),
  };
}
