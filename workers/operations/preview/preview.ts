import { kubeTime } from "../../../shared/format.ts";
import { withCondition } from "../../../shared/kube/conditions.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { type Preview, type PreviewStatus, previewKind } from "../../../shared/resources/operations/preview.ts";
import { operation, type Standing } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { buildCopy } from "./build-copy.ts";
import { checkRequest } from "./check-request.ts";
import { type PreviewNotes, type PreviewRun, type PreviewStep, previewNotes } from "./notes.ts";
import { serveCopy } from "./serve-copy.ts";
import { checkUpgrade, copyUpgraded, serveUpgraded } from "./upgraded-copy.ts";

const close: PreviewStep[] = [removeTasks("remove-tasks", "Closing")];

/** A preview takes no Lease: it changes nothing of the database, and must not hold up the restore that follows it. */
export const preview = operation<Preview, PreviewNotes>({
  kind: previewKind,
  queue: "preview",
  notes: previewNotes,
  modes: {
    copy: { steps: [checkRequest, buildCopy, serveCopy], undo: [], close },
    upgrade: { steps: [checkUpgrade, copyUpgraded, serveUpgraded], undo: [], close },
  },
  modeOf: ({ object, notes }) => (notes.upgrade || (!notes.request && object.spec?.upgradeName) ? "upgrade" : "copy"),
  opening: "Checking the request.",
  isFinal: hasEnded,
  status,
  summary,
});

function summary(run: PreviewRun): string {
  const { idleSeconds } = run.notes.upgrade?.caller ?? run.noted("request").input;
  const closed = {
    Idle: `closed after ${idleSeconds} s without use`,
    Closed: "closed",
    HoldEnded: "closed, since its upgrade is no longer held",
  }[run.noted("ended")];
  const { warning } = run.progress;
  return `The copy was ${closed}${warning ? `. Removing it failed: ${warning}` : ", and removed."}`;
}

function status(run: PreviewRun, standing: Standing): PreviewStatus {
  const { reason, message } =
    standing.phase === "succeeded" ? { reason: run.noted("ended"), message: summary(run) } : standing;
  const isOpen = standing.phase === "working" && standing.state === serveCopy.state;
  const ready = { type: "Ready", status: isOpen ? "True" : "False", reason } as const;
  const common = {
    message,
    backupName: run.notes.request?.backupName,
    conditions: withCondition(run.object.status?.conditions, { ...ready, message }),
  };
  if (standing.phase === "working")
    return { ...common, state: standing.state, endpoint: isOpen ? run.noted("open").endpoint : undefined };
  const state = standing.phase === "succeeded" ? "Succeeded" : "Failed";
  return { ...common, state, reason, completed: kubeTime(new Date()) };
}
