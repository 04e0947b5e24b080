import { REHEARSAL } from "../../../shared/resources/annotations.ts";
import { type Finding, type Rehearsal, withAcceptance } from "../../../shared/resources/operations/rehearsal.ts";
import { refusalOf } from "../../agent/protocol/findings.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome } from "../../runtime/step.ts";
import { steerCluster } from "./cluster.ts";
import { LONG_DEADLINE_SECONDS, type UpgradeRun, type UpgradeStep } from "./notes.ts";
import { asFound } from "./task-plan.ts";

export const rehearse: UpgradeStep = {
  name: "rehearse",
  state: "Rehearsing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  cancellable: true,
  skip: ({ notes }) => !!notes.plan?.undoes,
  foreseen: true,
  async run(run) {
    await beginRehearsal(run);
    return runTask(run, {
      action: "postgres-rehearse",
      doing: "Checking the database.",
      prepare: () => asFound(run, { snapshotting: !!run.notes.snapshot }),
      done: (result: Rehearsal) => judge(run, result),
    });
  },
};

export async function beginRehearsal(run: UpgradeRun): Promise<void> {
  await run.note({ reached: "rehearsal" });
  // A dry run has no permission to change the cluster, not even by a mark.
  if (!run.noted("plan").dryRun) await steerCluster(run, {});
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

/** Every step but these is left out of a dry run, also one that is added later. */
export function dryRunKeeps(kept: readonly UpgradeStep[]): (step: UpgradeStep) => UpgradeStep {
  return (step) => {
    if (kept.includes(step)) return step;
    const skip = (run: UpgradeRun): boolean => !!run.notes.plan?.dryRun || !!step.skip?.(run);
    return { ...step, skip, foreseen: step.foreseen ?? !step.skip };
  };
}
