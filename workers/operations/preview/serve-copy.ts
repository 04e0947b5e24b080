import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import type { PreviewNotes, PreviewRun, PreviewStep } from "./notes.ts";

/** The task's end and the object's deletion each wake the workflow sooner. */
const RECHECK_MS = 15_000;

/** Not `cancellable`, which would count the object's deletion as a failure: that is how a preview usually ends. */
export const serveCopy: PreviewStep = {
  name: "serve",
  state: "Ready",
  deadlineSeconds: 7 * 24 * 3600,
  skip: (run) => run.notes.ended !== undefined,
  async run(run) {
    const { namespace, deletionTimestamp } = run.object.metadata;
    if (deletionTimestamp) return end(run, "Closed");
    const { task, message } = run.noted("open");
    const status = await run.services.platform.tasks.status({ namespace, name: task });
    if (status.state === "running") return wait("Ready", message, RECHECK_MS);
    if (status.state === "succeeded") return end(run, "Idle");
    // It is not built again: its client has lost the session, and `latest` would now be another point.
    const cause = "message" in status ? status.message : `Task ${task} was deleted.`;
    return fail("CopyLost", `The copy was lost while it was open. ${cause} Open another.`);
  },
};

async function end(run: PreviewRun, ended: PreviewNotes["ended"]): Promise<Outcome> {
  await run.note({ ended });
  return CONTINUE;
}
