import { kubeTime } from "../../../shared/format.ts";
import { withCondition } from "../../../shared/kube/conditions.ts";
import { type Drill, type DrillStatus, drillKind } from "../../../shared/resources/operations/drill.ts";
import { type Mode, operation, type Standing } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { checkRequest } from "./check-request.ts";
import { markBackup } from "./mark-backup.ts";
import { type DrillNotes, type DrillRun, type DrillStep, drillNotes } from "./notes.ts";
import { restoreBackup, verifyBackup } from "./try-backup.ts";
import { startImage, startsOnly } from "./try-image.ts";

/** A drill takes no Lease: it neither needs the running database nor blocks other operations. */
export const drill = operation<Drill, DrillNotes>({
  kind: drillKind,
  queue: "drill",
  notes: drillNotes,
  modes: { Restore: trying(restoreBackup), Verify: trying(verifyBackup), image: trying(startImage) },
  modeOf: ({ object, notes }) => notes.request?.mode ?? (startsOnly(object) ? "image" : "Restore"),
  opening: "Checking the request.",
  isFinal: ({ status }) => status?.state === "Succeeded" || status?.state === "Failed",
  status,
  summary: (run) => run.noted("summary"),
});

function trying(step: DrillStep["run"]): Mode<Drill, DrillNotes> {
  const drill = {
    name: "drill",
    state: "Running",
    deadlineSeconds: 48 * 3600,
    followsProgress: true,
    cancellable: true,
    run: step,
  };
  return { steps: [checkRequest, drill], undo: [], close: [markBackup, removeTasks("remove-tasks", "Running")] };
}

function status(run: DrillRun, standing: Standing): DrillStatus {
  const { request, recoverySeconds, marked } = run.notes;
  const backupName = request?.tried.name;
  const complete = (value: "True" | "False", reason: string, message: string): DrillStatus["conditions"] =>
    withCondition(run.object.status?.conditions, { type: "Complete", status: value, reason, message });
  const ended = { backupName, recoverySeconds, completed: kubeTime(new Date()) };
  switch (standing.phase) {
    case "working": {
      const conditions = complete("False", standing.reason, "The drill is under way.");
      return { state: standing.state, backupName, message: standing.message, conditions };
    }
    case "succeeded": {
      const { warning } = run.progress;
      const message = `${run.noted("summary")}${warning ? ` Recording that, or tidying up, failed: ${warning}` : ""}`;
      return {
        ...ended,
        state: "Succeeded",
        reason: "Passed",
        message,
        conditions: complete("True", "Passed", message),
      };
    }
    case "failed": {
      const { reason } = standing;
      const verdict = marked ? "is marked, and no longer counts as good" : "was not marked";
      const message = backupName ? `${standing.message} Backup ${backupName} ${verdict}.` : standing.message;
      const conditions = complete("False", reason, message);
      return { ...ended, state: "Failed", reason, inconclusive: !marked, message, conditions };
    }
  }
}
