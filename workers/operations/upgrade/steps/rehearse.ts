import { checkSecrets } from "../../../../shared/database/lookup.ts";
import { REHEARSAL } from "../../../../shared/resources/annotations.ts";
import { type Finding, type Rehearsal, withAcceptance } from "../../../../shared/resources/operations/rehearsal.ts";
import { refusalOf } from "../../../agent/protocol/findings.ts";
import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome } from "../../../runtime/step.ts";
import { steerDatabase } from "../database.ts";
import { LONG_DEADLINE_SECONDS, type UpgradeRun, type UpgradeStep } from "../notes.ts";
import { onlineOptions } from "../online/follower.ts";
import { asFound } from "../task-plan.ts";

export const rehearse: UpgradeStep = {
  name: "rehearse",
  state: "Rehearsing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  async run(run) {
    await beginRehearsal(run);
    return runTask(run, {
      action: "postgres-rehearse",
      doing: "Checking the database.",
      async prepare() {
        const online = onlineOptions(run);
        await checkSecrets(run.services.kube, run.object.metadata.namespace, { online });
        return asFound(run, { snapshotting: !!run.notes.snapshot, online });
      },
      done: (result: Rehearsal) => judge(run, result),
    });
  },
};

export async function beginRehearsal(run: UpgradeRun): Promise<void> {
  await run.note({ reached: "rehearsal" });
  // A dry run has no permission to change the database, not even by an annotation.
  // An online upgrade may last for days, and the annotation would hold backups up.
  const { dryRun, logical } = run.noted("plan");
  if (!dryRun && !logical) await steerDatabase(run, {});
}

/** Publishes what was found, and fails the step if any of it blocks. */
export async function judge(run: UpgradeRun, { findings: found, downtimeSeconds }: Rehearsal): Promise<Outcome> {
  const all: Finding[] = [...(run.notes.storageFinding ? [run.notes.storageFinding] : []), ...found];
  const findings = withAcceptance(run.object, all);
  const record = JSON.stringify({ uid: run.object.metadata.uid, findings, downtimeSeconds });
  await run.patchMetadata({ annotations: { [REHEARSAL]: record } });
  const refusal = refusalOf(findings);
  return refusal ? fail(refusal.reason, refusal.message) : CONTINUE;
}
